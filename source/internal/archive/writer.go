package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/crdsync/crdsync/config"
)

const (
	// UnknownSize makes Writer.File count the bytes as they come.
	UnknownSize = -1
	// MaxPath bounds the length of a name and of a link's target, as Linux does.
	MaxPath = 4096
)

// Folder is where a revision's files go, and what they may cost.
type Folder struct {
	Dir    string
	Budget *Budget
}

// Writer adds entries to a Folder. No name and no link makes it write outside.
type Writer struct {
	root   *os.Root
	budget *Budget
	dirs   map[string]bool
	links  []link
}

type link struct{ name, target string }

// Write calls fill to add the folder's entries.
func (f Folder) Write(fill func(*Writer) error) error {
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	w := &Writer{root: root, budget: f.Budget, dirs: map[string]bool{".": true}}
	if err := fill(w); err != nil {
		return err
	}
	// Links come last, so that nothing is written through one. Whoever reads the
	// folder judges where they lead: a stray link that nothing uses is harmless.
	for _, l := range w.links {
		if err := root.Symlink(filepath.FromSlash(l.target), l.name); err != nil {
			return err
		}
	}
	return nil
}

func cleanName(name string) (string, error) {
	// Archives made on Windows may separate with backslashes.
	clean := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if len(clean) > MaxPath || !filepath.IsLocal(clean) {
		return "", fmt.Errorf("its entry %.200q leads out of it; only relative paths are unpacked", name)
	}
	return clean, nil
}

// Dir adds a folder.
func (w *Writer) Dir(name string) error {
	name, err := cleanName(name)
	if err != nil {
		return err
	}
	if w.dirs[name] {
		return w.budget.Spend(0) // A repeat counts too, or an archive could list one entry without end.
	}
	return w.mkdir(name)
}

func (w *Writer) mkdir(name string) error {
	if w.dirs[name] {
		return nil
	}
	if err := w.reserve(name, 0); err != nil {
		return err
	}
	w.dirs[name] = true
	if err := w.root.Mkdir(name, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// reserve counts an entry against the budget, and makes its parent folders.
func (w *Writer) reserve(name string, size int64) error {
	if err := w.budget.Spend(size); err != nil {
		return err
	}
	return w.mkdir(path.Dir(name))
}

// File adds a file. Content has to end after size bytes.
func (w *Writer) File(ctx context.Context, name string, size int64, content io.Reader) error {
	name, err := cleanName(name)
	if err != nil {
		return err
	}
	if size == UnknownSize {
		size, content = 0, io.TeeReader(content, w.budget)
	}
	if err := w.reserve(name, size); err != nil {
		return err
	}
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, readerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return content.Read(p)
	}))
	return errors.Join(err, file.Close())
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// Link adds a symbolic link to the path that target holds.
func (w *Writer) Link(name string, target io.Reader) error {
	name, err := cleanName(name)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(target, MaxPath))
	if err != nil {
		return err
	}
	w.links = append(w.links, link{name, string(text)})
	// Links are held in memory until the end, so their bytes count for more than bytes on disk.
	const weight = 16
	return w.reserve(name, int64(weight*(len(name)+len(text))))
}

// copyOf adds a file with the content of an earlier one.
func (w *Writer) copyOf(ctx context.Context, name, earlier string) error {
	earlier, err := cleanName(earlier)
	if err != nil {
		return err
	}
	file, err := w.root.Open(earlier)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.File(ctx, name, UnknownSize, file)
}

// Budget counts what one revision unpacks, its dependencies included.
type Budget struct {
	limits       config.Limits
	files, bytes atomic.Int64
}

// NewBudget returns a budget of limits.Files and limits.Unpacked.
func NewBudget(limits config.Limits) *Budget {
	return &Budget{limits: limits}
}

// Spend counts one file, folder or link of the given size.
func (b *Budget) Spend(size int64) error {
	if b.files.Add(1) > int64(b.limits.Files) {
		return b.tooManyFiles()
	}
	return b.spendBytes(size)
}

func (b *Budget) tooManyFiles() error {
	return fmt.Errorf("it holds more than %d files; raise limits.files if that is expected", b.limits.Files)
}

func (b *Budget) spendBytes(size int64) error {
	if limit := int64(b.limits.Unpacked); size < 0 || size > limit || b.bytes.Add(size) > limit {
		return fmt.Errorf("it unpacks to more than %s; raise limits.unpacked if that is expected", b.limits.Unpacked)
	}
	return nil
}

// Write counts bytes whose number was not known beforehand.
func (b *Budget) Write(p []byte) (int, error) {
	return len(p), b.spendBytes(int64(len(p)))
}
