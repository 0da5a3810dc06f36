package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source/internal/archive"
)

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
