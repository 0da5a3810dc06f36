// Package local reads a file, folder or archive on disk.
//
// Resolving hashes the files in place. Fetching copies them and hashes the
// copy, so what is rendered is what was hashed, whatever happens to the original.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/fetch"
)

var errChanged = errors.New("it changed while it was being read; try again")

// Resolve hashes what a render of the locator may read. also names more files, from the top of a folder's work tree.
func Resolve(ctx context.Context, env fetch.Env, locator config.Local, also ...string) (*fetch.Revision, error) {
	const attempts = 5
	for range attempts {
		current, err := Follow(locator.Path)
		if err != nil {
			return nil, err
		}
		rev, err := resolve(ctx, env, current, locator, also)
		// Once a link is swapped, its old target may be deleted while it is being hashed.
		if after, _ := Follow(locator.Path); after != current {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", locator.Path, err)
		}
		rev.Locator = "local:" + filepath.ToSlash(locator.Path)
		if name := ChartName(current); name != "" && strings.HasSuffix(locator.Path, ".tgz") {
			// A packaged chart's file name changes with its version, so the locator has its folder and the chart's name.
			rev.Locator = "local:" + filepath.ToSlash(filepath.Dir(locator.Path)) + "#" + name
		}
		return rev, nil
	}
	return nil, fmt.Errorf("%s: %w", locator.Path, errChanged)
}

// Follow returns where a path leads now. git-sync swaps a link in the path, and
// a mounted ConfigMap swaps the link ..data inside it.
func Follow(path string) (string, error) {
	current, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", notFound(path)
	}
	if err != nil {
		return "", err
	}
	// Readlink takes one step. EvalSymlinks would fail if the target went in between.
	if data, err := os.Readlink(filepath.Join(current, "..data")); err == nil && filepath.IsLocal(data) {
		current = filepath.Join(current, data)
	}
	return filepath.Abs(current)
}

func notFound(path string) error {
	missing := path
	entries, err := os.ReadDir(filepath.Dir(missing))
	for err != nil && missing != filepath.Dir(missing) {
		missing = filepath.Dir(missing)
		entries, err = os.ReadDir(filepath.Dir(missing))
	}
	var names []string
	for _, entry := range entries {
		if entry.Name() == filepath.Base(missing) {
			return fmt.Errorf("%s is a link that leads nowhere", missing)
		}
		names = append(names, entry.Name())
	}
	if len(names) == 0 {
		return fmt.Errorf("%s does not exist", path)
	}
	nearest := filepath.Join(filepath.Dir(missing), suggest.Nearest(filepath.Base(missing), names))
	return fmt.Errorf("%s does not exist; did you mean %s?", path, nearest)
}

func resolve(ctx context.Context, env fetch.Env, current string, locator config.Local, also []string) (*fetch.Revision, error) {
	info, err := os.Stat(current)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return resolveFolder(ctx, env, current, fetch.Clean(locator.Inner), also)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is a pipe or a device, which cannot be read twice; save it to a file")
	}
	if err := archive.NewBudget(env.Limits).Spend(info.Size()); err != nil {
		return nil, err
	}
	digest, err := cache.DigestFile(current, nil)
	if err != nil {
		return nil, err
	}
	return &fetch.Revision{Digest: digest, Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
		copied, err := os.Create(into.Dir + ".copy")
		if err != nil {
			return fetch.Tree{}, err
		}
		defer copied.Close()
		got, err := cache.DigestFile(current, func(content io.Reader) error {
			_, err := io.Copy(copied, content)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) || err == nil && got != digest {
			err = errChanged
		}
		if err != nil {
			return fetch.Tree{}, fmt.Errorf("%s: %w", locator.Path, err)
		}
		return fetch.Unpack(ctx, copied, filepath.Base(locator.Path), locator.Inner, into)
	}}, nil
}
