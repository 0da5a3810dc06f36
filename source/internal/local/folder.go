package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/fetch"
)

// selection is the part of a folder that a render may read: what the locator
// names, and whatever that refers to. The rest of a work tree costs nothing.
type selection struct {
	root    string
	entries map[string]entry // by path from root, with slashes
	walked  map[string]bool
	budget  *archive.Budget
	// cache is the cache folder. It is left out, because it changes with every render.
	cache fs.FileInfo
}

type entry struct {
	kind   fs.FileMode
	target string // of a link
}

func resolveFolder(ctx context.Context, env fetch.Env, dir, inner string, also []string) (*fetch.Revision, error) {
	if _, err := os.Stat(filepath.Join(dir, inner)); err != nil {
		return nil, fetch.PathError(os.DirFS(dir), inner)
	}
	root, _ := workTree(dir)
	s := &selection{root: root, entries: map[string]entry{}, walked: map[string]bool{}, budget: archive.NewBudget(env.Limits)}
	s.cache, _ = os.Stat(env.Cache.Dir())
	start, _ := s.relative(filepath.Join(dir, inner))
	for _, name := range append([]string{start}, also...) {
		if err := s.include(ctx, fetch.Clean(name)); err != nil {
			return nil, err
		}
	}
	digest, err := s.hash(start, func(string, entry, io.Reader) error { return context.Cause(ctx) })
	if err != nil {
		return nil, err
	}
	return &fetch.Revision{Digest: digest, Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
		if err := into.Write(func(w *archive.Writer) error { return s.copy(ctx, w, start, digest) }); err != nil {
			return fetch.Tree{}, fmt.Errorf("%s: %w", dir, err)
		}
		return fetch.Find(ctx, into.Dir, start, into)
	}}, nil
}

func (s *selection) absolute(name string) string {
	return filepath.Join(s.root, filepath.FromSlash(name))
}

func (s *selection) relative(absolute string) (name string, inside bool) {
	name, err := filepath.Rel(s.root, absolute)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

// include adds a path, the links on the way to it, and all below it. What is
// missing or outside the root is left out: the render says so if it matters.
func (s *selection) include(ctx context.Context, name string) error {
	if !filepath.IsLocal(name) || s.walked[name] {
		return nil
	}
	s.walked[name] = true
	reached := "."
	for part := range strings.SplitSeq(name, "/") {
		reached = path.Join(reached, part)
		info, err := os.Lstat(s.absolute(reached))
		if err != nil || part == ".git" {
			return nil
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		var inside bool
		if reached, inside, err = s.addLink(reached); err != nil || !inside {
			return err
		}
	}
	return s.walk(ctx, reached)
}

func (s *selection) walk(ctx context.Context, top string) error {
	return filepath.WalkDir(s.absolute(top), func(absolute string, d fs.DirEntry, err error) error {
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		name, _ := s.relative(absolute)
		info, err := d.Info()
		if err != nil {
			return err
		}
		_, seen := s.entries[name]
		switch skipped := seen || d.Name() == ".git" || os.SameFile(info, s.cache); {
		case d.Type()&fs.ModeSymlink != 0:
			return s.include(ctx, name)
		case skipped && d.IsDir():
			return fs.SkipDir
		case skipped, !d.IsDir() && !d.Type().IsRegular():
			return nil
		}
		s.entries[name] = entry{kind: d.Type()}
		if d.IsDir() {
			return s.budget.Spend(0)
		}
		if err := s.budget.Spend(info.Size()); err != nil {
			return err
		}
		for _, reference := range references(absolute) {
			if err := s.include(ctx, path.Join(path.Dir(name), reference)); err != nil {
				return err
			}
		}
		return nil
	})
}

// addLink adds a link and returns where it ends. In the copy it goes straight
// there, by a relative path, so that it cannot lead back to the original.
func (s *selection) addLink(name string) (end string, inside bool, err error) {
	absolute := s.absolute(name)
	target, err := os.Readlink(absolute)
	if err != nil {
		return "", false, err
	}
	if final, err := filepath.EvalSymlinks(absolute); err == nil {
		if end, inside = s.relative(final); inside {
			target, _ = filepath.Rel(filepath.Dir(absolute), final) // Both are under the root.
		}
	}
	s.entries[name] = entry{fs.ModeSymlink, filepath.ToSlash(target)}
	return end, inside, s.budget.Spend(0)
}

// hash returns the digest of the names, and of the content that it hands to visit.
func (s *selection) hash(start string, visit func(name string, e entry, content io.Reader) error) (string, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", start)
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		var digest string
		var err error
		e := s.entries[name]
		if e.kind.IsRegular() {
			digest, err = cache.DigestFile(s.absolute(name), func(content io.Reader) error { return visit(name, e, content) })
		} else {
			err = visit(name, e, strings.NewReader(e.target))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return "", errChanged
		} else if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%q %q %s\n", name, e.target, digest)
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), nil
}

func (s *selection) copy(ctx context.Context, w *archive.Writer, start, digest string) error {
	got, err := s.hash(start, func(name string, e entry, content io.Reader) error {
		switch {
		case e.kind.IsDir():
			return w.Dir(name)
		case e.kind.IsRegular():
			return w.File(ctx, name, archive.UnknownSize, content)
		}
		return w.Link(name, content)
	})
	if err == nil && got != digest {
		return errChanged
	}
	return err
}
