// Package fetch holds what the transports take and what they return.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// Env is what a transport works with, beside its locator.
type Env struct {
	Cache       *cache.Cache
	Limits      config.Limits
	UserAgent   string
	Credentials credentials.Credentials
	Redactor    *credentials.Redactor
	Keys        verify.Keys
	// Insecure allows plain HTTP to a registry.
	Insecure bool
	// IndexFile, if set, is read in place of a chart repository's index.
	IndexFile string
}

// VerifiedKey names the record of content that has passed verification. Other
// keys, or another build of crdsync, have to verify it again.
func (e Env) VerifiedKey(content ...any) string {
	return fmt.Sprintf("verified %q %q %q", content, e.Keys.Digests, e.UserAgent)
}

// Revision is one state of a source.
type Revision struct {
	// Version is as published, or empty.
	Version string
	// Digest identifies the content, as ALGORITHM:HEX.
	Digest string
	// Locator is fit to show, and equal for every version.
	Locator string
	// Fetch verifies the content that has Digest and writes it out.
	Fetch func(ctx context.Context, into archive.Folder) (Tree, error)
	// Published lists the versions in the same repository. It is nil for a source that has none.
	Published func(context.Context) ([]string, error)
}

// ParseURL parses a URL that has a host. Its error does not quote the URL,
// which may hold a credential.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return nil, errors.New("the URL is not of the form SCHEME://HOST/PATH")
	}
	return u, nil
}

// Tree is a revision's files on disk.
type Tree struct {
	// Root bounds what may be read.
	Root string
	// Path is the file or folder to render, relative to Root and with slashes.
	Path string
	// Packaged says that Path is the one folder of an archive, as a packaged chart is.
	Packaged bool
}

// Unpack writes out a downloaded file and finds inner in it. An archive that
// wraps everything in one folder, as charts and release tarballs do, is entered.
func Unpack(ctx context.Context, file *os.File, name, inner string, into archive.Folder) (Tree, error) {
	single, err := archive.Unpack(ctx, file, name, into)
	if err != nil {
		return Tree{}, err
	}
	inner = Clean(inner)
	if single != "" {
		if inner != "." {
			return Tree{}, fmt.Errorf("%s is not a tar or zip archive, so it has no path %q; remove path", name, inner)
		}
		return Tree{Root: into.Dir, Path: single}, nil
	}
	root := into.Dir
	if top, _ := os.ReadDir(root); len(top) == 1 && top[0].IsDir() {
		wrapper := filepath.Join(root, top[0].Name())
		if inner == "." {
			return Tree{Root: wrapper, Path: inner, Packaged: true}, nil
		}
		first, _, _ := strings.Cut(inner, "/")
		if _, err := os.Lstat(filepath.Join(wrapper, inner)); err == nil || first != top[0].Name() {
			root = wrapper
		}
	}
	return Find(ctx, root, inner, into)
}

// Find checks that root has inner, and unpacks it if it is an archive, such as
// a packaged chart in a repository.
func Find(ctx context.Context, root, inner string, into archive.Folder) (Tree, error) {
	inner = Clean(inner)
	confined, err := os.OpenRoot(root)
	if err != nil {
		return Tree{}, err
	}
	defer confined.Close()
	file, err := confined.Open(inner)
	if err != nil {
		return Tree{}, PathError(confined.FS(), inner)
	}
	defer file.Close()
	if !archive.Is(file) {
		return Tree{Root: root, Path: inner}, nil
	}
	into.Dir += "-" // It is unpacked beside the first folder, in the same workspace.
	return Unpack(ctx, file, inner, "", into)
}

// Clean returns the path of a locator relative to the source's root, which a
// leading slash stands for.
func Clean(inner string) string {
	return path.Clean(strings.TrimLeft(strings.ReplaceAll(inner, `\`, "/"), "/"))
}

// PathError says why name cannot be opened, with the nearest name that can.
func PathError(files fs.FS, name string) error {
	nearest := "."
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := fs.ReadDir(files, nearest)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		nearest = path.Join(nearest, suggest.Nearest(part, names))
	}
	switch nearest {
	case name:
		_, err := fs.Stat(files, name)
		return fmt.Errorf("the path %q cannot be read, or is a link that dangles or leads out of the source: %w", name, errors.Unwrap(err))
	case ".":
		return fmt.Errorf("the source is empty, so it has no path %q", name)
	}
	return fmt.Errorf("the source has no path %q; did you mean %q?", name, nearest)
}
