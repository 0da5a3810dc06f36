package backup

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/gzip"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// A header is an annotation, and free-form fields can differ in every object.
const mostPaths = 20

var uidSeed = maphash.MakeSeed()

// Draft is a snapshot in the making. It takes in the objects as they are checked, so that they are listed only once.
type Draft struct {
	store *Store
	entry ledgerEntry
	// early is false if only the values that arrive too late to block the write are wanted.
	early bool

	mu      sync.Mutex
	zip     *gzip.Writer
	unsaved parts
	size    int
	objects sets.Set[uint64]
	paths   sets.Set[string]
	hasNews bool
	err     error

	rightsChecked bool
	// forbidden is set if crdsync may not save it.
	forbidden error
}

// NewDraft returns an empty snapshot of a CRD's objects. It makes no request.
func (s *Store) NewDraft(live *crdspec.CRD, early bool) *Draft {
	return &Draft{
		store: s, early: early, objects: sets.New[uint64](), paths: sets.New[string](),
		entry: ledgerEntry{Snapshot: rand.String(10), CRD: live.Name, UID: live.UID, Generation: live.Generation, Time: time.Now().UTC()},
	}
}

// Observe is for scan.Change.
func (d *Draft) Observe(seen scan.Sighting) {
	loses := seen.Loses && !seen.Deleted
	if voids := seen.Watched && !seen.AfterCutover; !loses && !voids || !d.early && !seen.AfterCutover {
		return
	}
	record := Record{sighting: sighting{
		UID: string(seen.Object.GetUID()), APIVersion: seen.Object.GetAPIVersion(), ResourceVersion: seen.Object.GetResourceVersion(), Late: seen.AfterCutover,
	}}
	if loses {
		record.Object = seen.Object.Object
		for _, value := range seen.Dropped {
			record.Dropped = append(record.Dropped, Dropped{Path: value.Path(), Place: value.Place()})
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.isOverLimit() && d.forbidden == nil {
		d.add(record)
	}
}

func (d *Draft) add(record Record) {
	if d.zip == nil {
		d.zip, _ = gzip.NewWriterLevel(&d.unsaved, gzip.BestSpeed) // It fails only for an unknown level.
	}
	errRecord := json.MarshalWrite(d.zip, record)
	_, errLine := d.zip.Write([]byte{'\n'})
	if cmp.Or(errRecord, errLine) != nil {
		// The encoder's message can quote a value.
		d.err = fmt.Errorf("the object with the UID %s has no form in JSON; please report it", record.UID)
	}
	if uid := maphash.String(uidSeed, record.UID); record.Object != nil {
		d.objects.Insert(uid)
	} else {
		d.objects.Delete(uid)
	}
	for _, dropped := range record.Dropped {
		if d.paths.Len() < mostPaths {
			d.paths.Insert(dropped.Path)
		}
	}
	d.hasNews = d.objects.Len() > 0 || d.size > 0
}

// HasNews reports whether Save has anything to do. The Draft may be nil.
func (d *Draft) HasNews() bool {
	if d == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.hasNews && d.forbidden == nil
}

// IsTooLarge reports whether objects were left out, because the snapshot is past its Limit.
func (d *Draft) IsTooLarge() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.isOverLimit()
}

func (d *Draft) isOverLimit() bool { return d.size+d.unsaved.size() > int(Limit) }

// CheckRights returns the error that Save would meet. A Draft that is forbidden lets go of its objects, and has no news from then on.
func (d *Draft) CheckRights(ctx context.Context) error {
	var err error
	if !d.rightsChecked {
		err = d.store.dryRun(ctx)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if cluster.IsUnauthorized(err) {
		d.forbidden, d.unsaved = err, nil
	}
	d.rightsChecked = err == nil || d.forbidden != nil
	return cmp.Or(d.forbidden, err)
}

// Save writes what has been observed since the last time, and returns once all of that can be read again.
// rewrites says that a migration is to follow, which may erase values that a later snapshot would then lack.
func (d *Draft) Save(ctx context.Context, occasion Occasion, rewrites bool) error {
	if d.IsTooLarge() {
		return fmt.Errorf("the backup is larger than its limit of %s", Limit)
	}
	d.mu.Lock()
	err := cmp.Or(d.err, d.zip.Close())
	unsaved := d.unsaved
	head := header{
		CRD: d.entry.CRD, Snapshot: d.entry.Snapshot, Time: d.entry.Time, Part: d.entry.Parts, LastPart: d.entry.Parts + len(unsaved) - 1,
		Version: occasion.Version, FormerVersion: occasion.FormerVersion, FormerRevision: occasion.FormerRevision,
		Objects: d.objects.Len(), Paths: sets.List(d.paths),
	}
	d.zip, d.unsaved, d.size, d.hasNews = nil, nil, d.size+unsaved.size(), false
	d.mu.Unlock()

	d.entry.Backup, d.entry.Parts, d.entry.Rewrites = occasion.ID(), head.LastPart+1, d.entry.Rewrites || rewrites
	if err == nil {
		err = d.store.save(ctx, occasion, d.entry, head, unsaved)
	}
	if err != nil {
		return fmt.Errorf("saving its objects in Secrets in the namespace %s: %w", d.store.namespace, err)
	}
	return nil
}

// parts are bytes, in pieces that each fit a Secret.
type parts [][]byte

func (p *parts) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if len(*p) == 0 || len((*p)[len(*p)-1]) == partSize {
			*p = append(*p, make([]byte, 0, min(len(*p)*partSize, partSize))) // Most snapshots are far smaller than one part.
		}
		last := &(*p)[len(*p)-1]
		n := min(len(rest), partSize-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	return len(data), nil
}

func (p *parts) size() int {
	if len(*p) == 0 {
		return 0
	}
	return (len(*p)-1)*partSize + len((*p)[len(*p)-1])
}
