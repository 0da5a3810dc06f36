package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// Entry is a file or folder met on a walk.
type Entry struct {
	Name string
	// Info is of what a link leads to or, if Err is set, of the link itself.
	Info fs.FileInfo
	// Err says why a link cannot be followed.
	Err error
}

// Walk visits everything under dir in lexical order, through links. visit may
// return fs.SkipDir for a folder. Links can multiply what a folder holds, so a
// walk stops at maxFiles files or folders.
func (t *Tree) Walk(dir string, maxFiles int, visit func(Entry) error) error {
	resolved, _, err := t.Resolve(dir)
	if err != nil {
		return err
	}
	w := walker{tree: t, visit: visit, maxFiles: maxFiles}
	return w.folder(dir, []string{resolved})
}

type walker struct {
	tree           *Tree
	visit          func(Entry) error
	maxFiles       int
	files, folders int
}

// folder walks dir, whose resolved name is the last of the open folders.
func (w *walker) folder(dir string, open []string) error {
	names, err := w.tree.List(dir)
	if err != nil {
		return err
	}
	for _, base := range names {
		entry, resolved, err := w.entry(path.Join(dir, base), open)
		if err != nil {
			return err
		}
		if err = w.visit(entry); err == nil && entry.Info.IsDir() {
			err = w.folder(entry.Name, append(open, resolved))
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func (w *walker) entry(name string, open []string) (entry Entry, resolved string, err error) {
	entry.Name, resolved = name, path.Join(open[len(open)-1], path.Base(name))
	if entry.Info, err = w.tree.root.Lstat(resolved); err != nil {
		return entry, "", err
	}
	if entry.Info.Mode()&fs.ModeSymlink != 0 {
		target, info, err := w.tree.Resolve(name)
		switch {
		case err != nil:
			entry.Err = err
		case slices.Contains(open, target):
			entry.Err = fmt.Errorf("%s is a link to a folder that holds it; remove it", w.tree.Show(name))
		default:
			entry.Info, resolved = info, target
		}
	}
	if entry.Info.IsDir() {
		w.folders++
	} else {
		w.files++
	}
	if max(w.files, w.folders) > w.maxFiles {
		return entry, "", TooManyFiles(w.maxFiles)
	}
	return entry, resolved, nil
}

// TooManyFiles returns the error for a source that is over limits.files.
func TooManyFiles(limit int) error {
	return fmt.Errorf("the source holds more than %d files; narrow its path, or raise limits.files", limit)
}
