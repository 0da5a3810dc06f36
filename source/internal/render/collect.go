package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/gitops"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/standin"
)

// Each worker holds a whole CRD's nodes, so their number bounds memory.
const maxWorkers = 4

// More than etcd stores.
const largestObject = 2 << 20

// origin is where documents come from.
type origin struct {
	file string
	// static is a file in crds/, and generated the output of a program.
	static, generated bool
	// named says that the user asked for this very file, so it has to parse.
	named bool
	// resource says that a kustomization lists the file.
	resource bool
	// advice, if set, adds to the error of a file that does not parse.
	advice func(file string) string
}

// A task is a document, or the text of one, and what became of it.
type task struct {
	origin
	part     yamldoc.Part
	inFile   func() bool // whether the part's file holds a CRD
	document any

	found    []found
	filtered []string
	patched  []int // indexes of the patches that matched
	skipped  int
	// hasReleases says that one of the skipped objects deploys more.
	hasReleases bool
	err         error
}

type found struct {
	CRD
	// unconfirmed is a caBundle that a second render has to repeat. The CRD is not written yet.
	unconfirmed string
}

// collector turns documents into files in OutDir as they come, in parallel.
type collector struct {
	job *job
	// confirmed holds the caBundles of the first render; it is nil during that one.
	confirmed map[string]bool

	tasks   []*task
	queue   chan *task
	workers sync.WaitGroup
	failed  atomic.Bool

	chartName, chartVersion string
	explainNone             func() error
}

func newCollector(j *job, confirmed map[string]bool) *collector {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	c := &collector{job: j, confirmed: confirmed, queue: make(chan *task, 2*workers)}
	c.explainNone = func() error {
		if !slices.ContainsFunc(c.tasks, func(t *task) bool { return t.skipped > 0 }) {
			return noCRDs(0, "no CRDs are in %s, which holds no manifests at all; %s", cmp.Or(j.Path, "the source"), j.advisePath())
		}
		return noCRDs(c.hidden(), "no CRDs are in %s; %s", cmp.Or(j.Path, "the source"), j.advisePath())
	}
	for range workers {
		c.workers.Go(func() {
			w := worker{collector: c}
			for t := range c.queue {
				if t.err = w.do(t); t.err != nil {
					c.failed.Store(true)
				}
				t.part, t.inFile, t.document = yamldoc.Part{}, nil, nil
			}
		})
	}
	return c
}

func (c *collector) addFile(from origin, data []byte) {
	text := charset.ToUTF8(data)
	inFile := sync.OnceValue(func() bool { return crd.InText(text) })
	// Where a CRD can be made out, the parser's error is better: it has the line.
	if err := standin.CheckText(from.file, text); err != nil && !inFile() {
		c.add(&task{origin: from, err: err})
		return
	}
	for part := range yamldoc.Split(text) {
		c.add(&task{origin: from, part: part, inFile: inFile})
	}
}

func (c *collector) add(t *task) {
	if !c.failed.Load() {
		c.tasks = append(c.tasks, t)
		c.queue <- t
	}
}

// finish waits for the workers, and returns the error that comes first in the source.
func (c *collector) finish(producerErr error) error {
	close(c.queue)
	c.workers.Wait()
	if i := slices.IndexFunc(c.tasks, func(t *task) bool { return t.err != nil }); i >= 0 {
		return c.tasks[i].err
	}
	return producerErr
}

func (c *collector) hidden() Hidden {
	if slices.ContainsFunc(c.tasks, func(t *task) bool { return t.hasReleases }) {
		return InOtherReleases
	}
	return 0
}

func (c *collector) unconfirmedBundles() map[string]bool {
	bundles := map[string]bool{}
	for _, t := range c.tasks {
		for _, f := range t.found {
			if f.unconfirmed != "" {
				bundles[f.unconfirmed] = true
			}
		}
	}
	return bundles
}

type worker struct {
	*collector
	buffer []byte
}

func (w *worker) do(t *task) error {
	if t.err != nil {
		return t.err
	}
	if t.document == nil {
		if len(t.part.Text) > largestObject && !t.named && !t.inFile() {
			return nil // It is data, and parsing it could cost the whole of the memory limit.
		}
		documents, err := t.part.Parse()
		if err != nil {
			return t.judge(err)
		}
		if err := standin.CheckDocuments(t.file, documents, t.static || t.resource); err != nil {
			return err
		}
		t.document = documents
	}
	for object := range crd.Objects(t.document) {
		if !object.IsCRD() || t.resource && object.IsLocalConfig() {
			t.skipped, t.hasReleases = t.skipped+1, t.hasReleases || gitops.DeploysMore(object)
		} else if err := w.take(t, object); err != nil {
			return fmt.Errorf("%s: %s: %w", t.file, cmp.Or(object.Name(), "a CRD"), err)
		}
	}
	return nil
}

// judge lets a file that does not parse pass if it has nothing to do with CRDs.
func (t *task) judge(err error) error {
	switch {
	case !t.named && !yamldoc.IsOverLimit(err) && !t.inFile():
		return nil
	case t.generated:
		return fmt.Errorf("the output of %s: %w", t.file, err)
	case t.advice != nil:
		return fmt.Errorf("%s: %w%s", t.file, err, t.advice(t.file))
	default:
		return fmt.Errorf("%s: %w", t.file, err)
	}
}

func (w *worker) take(t *task, object crd.Object) (err error) {
	name := object.Name()
	filter := config.Source{Include: w.job.Include, Exclude: w.job.Exclude}
	selected := name == "" || filter.Selects(name)
	for i, patch := range w.job.patches {
		if !patch.Matches(name) {
			continue
		}
		if t.patched = append(t.patched, i); selected {
			if object, err = patch.Apply(object); err != nil {
				return err
			}
			selected = object != nil
		}
	}
	if !selected {
		t.filtered = append(t.filtered, name)
		return nil
	}
	f, err := w.write(t.origin, object)
	t.found = append(t.found, f)
	return err
}

func (w *worker) write(from origin, object crd.Object) (f found, err error) {
	if f.UnknownFields, err = object.Normalize(); err != nil {
		return f, err
	}
	if bundle := object.CABundle(); bundle != "" && from.generated && !w.confirmed[bundle] {
		if w.confirmed == nil {
			return found{unconfirmed: bundle}, nil
		}
		object.DropCABundle()
	}
	if f.Names, err = object.Names(); err != nil {
		return f, err
	}
	w.buffer = object.AppendJSON(w.buffer[:0])
	digest := fmt.Sprintf("%x", sha256.Sum256(w.buffer))
	f.Name, f.File, f.Digest = object.Name(), from.file, "sha256:"+digest
	return f, os.WriteFile(filepath.Join(w.job.OutDir, digest), w.buffer, 0o600)
}
