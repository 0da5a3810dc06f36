package scan

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/report"
)

// These bound the memory of a tally, since free-form fields can differ in every object.
const (
	maxDetails = 200
	maxPaths   = 100
)

var nameSeed = maphash.MakeSeed()

// Tally counts objects, and keeps a sample of their names.
type Tally struct {
	Count  int
	Sample []string

	details map[string]time.Time
	paths   sets.Set[string]
	last    string
	seen    sets.Set[uint64]
	// objects is nil unless every object is to be kept.
	objects map[string]affected
}

// affected has an object's paths and managers, a line each. Most objects of a kind have the same, and share them.
type affected struct {
	paths, managers unique.Handle[string]
}

func newTally(allObjects bool) *Tally {
	t := &Tally{details: map[string]time.Time{}, paths: sets.New[string](), seen: sets.New[uint64]()}
	if allObjects {
		t.objects = map[string]affected{}
	}
	return t
}

func (t *Tally) clone() Tally {
	return Tally{Count: t.Count, Sample: slices.Clone(t.Sample), details: maps.Clone(t.details), paths: t.paths.Clone(), seen: t.seen.Clone(), objects: maps.Clone(t.objects)}
}

func (t *Tally) add(object string, n note, mayRepeat bool) {
	last, known := t.details[n.detail]
	if n.detail != "" && (known && n.time.After(last) || !known && len(t.details) < maxDetails) {
		t.details[n.detail] = n.time
	}
	path := t.addPath(n.path)
	if t.objects != nil {
		t.objects[object] = affected{withLines(t.objects[object].paths, path), withLines(t.objects[object].managers, linesOf(n.managers)...)}
	}
	if object == t.last {
		return
	}
	t.last = object
	if mayRepeat {
		hash := maphash.String(nameSeed, object)
		if t.seen.Has(hash) {
			return
		}
		t.seen.Insert(hash)
	}
	t.Count++
	if len(t.Sample) < report.MaxObjects {
		t.Sample = append(t.Sample, object)
	}
}

// addPath returns the path as it is kept. An allow list is held against the paths, so none
// may go missing: past maxPaths a glob stands for a field and its siblings, and at last for all.
func (t *Tally) addPath(path string) string {
	if path == "" || t.paths.Has(path) {
		return path
	}
	if len(t.paths) >= maxPaths {
		if path = path[:strings.LastIndex(path, ".")+1] + "*"; !t.paths.Has(path) && len(t.paths) >= 2*maxPaths {
			path = "*"
		}
	}
	t.paths.Insert(path)
	return path
}

func linesOf(text unique.Handle[string]) []string {
	if text == (unique.Handle[string]{}) || text.Value() == "" {
		return nil
	}
	return strings.Split(text.Value(), "\n")
}

func withLines(text unique.Handle[string], more ...string) unique.Handle[string] {
	return unique.Make(strings.Join(sets.List(sets.New(linesOf(text)...).Insert(more...).Delete("")), "\n"))
}

// Details returns the details in order.
func (t *Tally) Details() []string {
	return slices.Sorted(maps.Keys(t.details))
}

// Paths returns the field paths in order. One that ends in * stands for more than could be kept.
func (t *Tally) Paths() []string {
	paths := slices.Sorted(maps.Keys(t.paths))
	for glob := range t.paths {
		if prefix, isGlob := strings.CutSuffix(glob, "*"); isGlob {
			paths = slices.DeleteFunc(paths, func(path string) bool { return path != glob && strings.HasPrefix(path, prefix) })
		}
	}
	return paths
}

// Affected returns every object by namespace and name, if Change.AllObjects is set.
func (t *Tally) Affected() []report.Affected {
	lists := map[unique.Handle[string]][]string{}
	shared := func(text unique.Handle[string]) []string {
		if lists[text] == nil {
			lists[text] = linesOf(text)
		}
		return lists[text]
	}
	var all []report.Affected
	for name, object := range t.objects {
		all = append(all, report.Affected{Object: name, Paths: shared(object.paths), Managers: shared(object.managers)})
	}
	slices.SortFunc(all, func(a, b report.Affected) int {
		first, _, _ := strings.Cut(a.Object, "/")
		second, _, _ := strings.Cut(b.Object, "/")
		return cmp.Or(strings.Compare(first, second), strings.Compare(a.Object, b.Object))
	})
	return all
}

// LastWrite returns the time of a manager's latest write.
func (t *Tally) LastWrite(manager string) time.Time {
	return t.details[manager]
}
