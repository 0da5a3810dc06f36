package scan

import (
	"hash/maphash"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/report"
)

// Free-form fields can differ in every object, and a message has room for few.
const maxPaths = 200

var nameSeed = maphash.MakeSeed()

// Tally counts objects, and keeps a sample of their names.
type Tally struct {
	Count  int
	Sample []string
	Paths  Paths

	last string
	seen sets.Set[uint64]
}

// subject is the object being inspected.
type subject struct {
	name string
	// recurs is true if the object will be listed again, through another version.
	// Only then does memory have to grow with the count.
	recurs bool
}

func (s subject) once() subject {
	return subject{name: s.name}
}

func (t *Tally) add(s subject) {
	if s.name == t.last {
		return
	}
	t.last = s.name
	if s.recurs {
		hash := maphash.String(nameSeed, s.name)
		if t.seen.Has(hash) {
			return
		}
		if t.seen == nil {
			t.seen = sets.New[uint64]()
		}
		t.seen.Insert(hash)
	}
	t.Count++
	if len(t.Sample) < report.MaxObjects {
		t.Sample = append(t.Sample, s.name)
	}
}

func (t *Tally) addPaths(s subject, paths []string) {
	if len(paths) > 0 {
		t.add(s)
		t.Paths.add(paths)
	}
}

// Paths is a bounded set of field paths.
type Paths struct {
	set sets.Set[string]
}

func (p *Paths) add(paths []string) {
	if p.set == nil {
		p.set = sets.New[string]()
	}
	// Sorted, so that the same objects give the same message at the cap too.
	slices.Sort(paths)
	p.set.Insert(paths[:min(len(paths), maxPaths-p.set.Len())]...)
}

// List returns the paths in order.
func (p *Paths) List() []string {
	return sets.List(p.set)
}
