package local

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/config"
)

// Checkout is a Git work tree, or else a folder by itself.
type Checkout struct {
	Root  string
	IsGit bool
	// Branch is empty if HEAD is detached.
	Branch  string
	Remotes []string
}

// workTree returns the top of the Git work tree that dir is in, or else dir.
func workTree(dir string) (root string, isGit bool) {
	for top := dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top, true
		}
		if top == filepath.Dir(top) {
			return dir, false
		}
	}
}

// CheckoutOf returns the one that dir is in. What cannot be read of it is left empty.
// go-git's own way to open one refuses the extensions that a sparse checkout has.
func CheckoutOf(dir string) (c Checkout) {
	c.Root, c.IsGit = workTree(dir)
	text := func(name ...string) string {
		data, _ := os.ReadFile(filepath.Join(name...))
		return strings.TrimSpace(string(data))
	}
	from := func(base, name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(base, name)
	}
	own := filepath.Join(c.Root, ".git")
	if linked, isLinked := strings.CutPrefix(text(own), "gitdir: "); isLinked {
		own = from(c.Root, linked)
	}
	if branch, isOnBranch := strings.CutPrefix(text(own, "HEAD"), "ref: refs/heads/"); isOnBranch {
		c.Branch = branch
	}
	settings := gitconfig.NewConfig()
	_ = settings.Unmarshal([]byte(text(from(own, text(own, "commondir")), "config")))
	for _, name := range slices.Sorted(maps.Keys(settings.Remotes)) {
		c.Remotes = append(c.Remotes, settings.Remotes[name].URLs...)
	}
	return c
}
