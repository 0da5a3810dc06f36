package follow

import (
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/source/internal/git"
)

// WorkTree is the checkout that follow.path is in. It stands in for the branch that the cluster tracks.
type WorkTree struct {
	Root string
	// Repositories are what it is a checkout of, as RepositoryOf names them.
	Repositories []string
	// Branch is the one that it stands in for. If it is empty, that is the default branch.
	Branch string
}

// RepositoryOf returns the same name for a repository's URLs over HTTPS and SSH, or "" for what is no URL.
func RepositoryOf(address string) string {
	u, err := git.ParseURL(address)
	if err != nil {
		return ""
	}
	host := u.Host
	if u.Scheme == "ssh" {
		host = u.Hostname()
	}
	return strings.ToLower(host + "/" + strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"))
}

// BranchOf returns "" for the default branch, and false for a tag or a range.
func BranchOf(locator *config.Git) (branch string, isBranch bool) {
	if branch = strings.TrimPrefix(locator.Ref, "refs/heads/"); slices.Contains([]string{"HEAD", "main", "master"}, branch) {
		branch = ""
	}
	return branch, locator.Version == "" && !strings.HasPrefix(branch, "refs/") && !semtag.IsVersion(branch) && !commitHash.MatchString(branch)
}

// IsOf reports whether the work tree is of a locator's repository.
func (w WorkTree) IsOf(locator *config.Git) bool {
	return locator != nil && slices.Contains(w.Repositories, RepositoryOf(locator.URL))
}

// Holds reports whether the work tree is what a locator is going to name once its changes are merged.
func (w WorkTree) Holds(locator *config.Git) bool {
	if !w.IsOf(locator) {
		return false
	}
	branch, isBranch := BranchOf(locator)
	return isBranch && branch == w.Branch
}

// inWorkTree has an origin read from the work tree if that holds it.
func (r Reader) inWorkTree(origin Origin) Origin {
	if r.Folder != nil && r.Folder.WorkTree.Holds(origin.Git) {
		origin.WorkTree = r.Folder.WorkTree.Root
	}
	return origin
}
