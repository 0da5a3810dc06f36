// Package scan streams a CRD's live objects through the API server's own pruning,
// defaulting and validation, to see what a change would do to them and their clients.
//
// Run picks the versions to list through (views.go), and inspects each object (inspect.go).
// It can also watch the objects until the new CRD is in effect (follow.go).
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// ErrNothingServed means that the objects cannot be listed through any version.
var ErrNothingServed = errors.New("the CRD serves no version, so its objects cannot be listed")

// Change is an update of a live CRD to the next one.
type Change struct {
	Live, Next *crdspec.CRD
	Server     crschema.Server
	// Rewrites says that a migration writes every object first, and ConvertsFirst
	// that it does so through a webhook which the next CRD lacks.
	Rewrites, ConvertsFirst bool
	// ReleaseMoved reports whether a Helm release, as NAMESPACE/NAME, is known to no longer use a version.
	ReleaseMoved func(ctx context.Context, release, version string) bool
	// AllObjects has each Tally keep every object, with its paths and managers.
	AllObjects bool
	// Observe, if set, is shown each object that is inspected whole, from several goroutines.
	Observe func(Sighting)
}

// Sighting is an object as a list or a watch has shown it.
type Sighting struct {
	Object *unstructured.Unstructured
	// Loses says that the change would lose a value of the object. Dropped are those that it would prune.
	Loses   bool
	Dropped []*crschema.Node
	// Watched says that it comes from a watch, and AfterCutover that the new CRD may have been written by then.
	Watched, AfterCutover bool
	// Deleted says that this is the last state of an object that is gone.
	Deleted bool
}

// ServerOf returns the release of the API server that a client talks to.
func ServerOf(ctx context.Context, client *cluster.Client) (crschema.Server, error) {
	info, err := client.ServerInfo(ctx)
	if err != nil {
		return crschema.Server{}, err
	}
	return crschema.NewServer(info)
}

// Scan is a list of the objects and, if it follows them, what has been written since.
type Scan struct {
	client             *cluster.Client
	change             Change
	withdrawn, removed []string
	// streams are the lists to make. The first also counts the objects, and finds who writes them.
	streams      []stream
	readsWriters bool
	listed       *Result

	stop     context.CancelFunc
	watchers sync.WaitGroup
	mu       sync.Mutex
	// watched has the notes on each object that was written or deleted since the list, by stream.
	watched map[watchedObject][]note
	// gap says why some writes may have been missed.
	gap error
	// skipped are the versions that were not listed, since no manager writes through them.
	skipped []string
	cutover time.Time
}

type stream struct {
	listing cluster.Listing
	// view is nil if the metadata is all that matters.
	view *view
}

// Following says whether a Scan goes on to watch the objects, until its context is done or it is closed.
type Following int

const (
	// ListOnly watches nothing.
	ListOnly Following = iota
	// Follow misses no write.
	Follow
	// FollowIfAny watches only a kind that has objects. A server takes a second to start a watch on one that nobody uses.
	FollowIfAny
)

// NeedsList reports whether a change could affect any object. It makes no request.
func NeedsList(change Change) bool {
	s, _, _ := prepare(change)
	return s.listed.Listed
}

// prepare returns a Scan that has yet to list, the views to list through, and what keeps objects from being seen.
func prepare(change Change) (s *Scan, views []*view, visibilityErr error) {
	live, next := change.Live, change.Next
	s = &Scan{change: change, withdrawn: crdspec.Withdrawn(live, next), removed: crdspec.Removed(live, next), listed: &Result{allObjects: change.AllObjects}, stop: func() {}}
	var set crschema.Set
	views = slices.DeleteFunc(viewsOf(change, &set), func(v *view) bool { return !v.affected })
	visibilityErr = checkVisibility(change, &set)
	s.readsWriters = len(s.withdrawn)+len(s.removed)+len(LostEndpoints(live, next)) > 0 ||
		slices.ContainsFunc(views, func(v *view) bool { return v.onlyWriters })
	s.listed.Listed = len(views) > 0 || visibilityErr != nil || s.readsWriters || change.Rewrites || ChangesConversion(live, next)
	return s, views, visibilityErr
}

// Run lists the objects, if and only if the change could affect any.
func Run(ctx context.Context, client *cluster.Client, change Change, following Following) *Scan {
	s, views, visibilityErr := prepare(change)
	if !s.listed.Listed {
		return s
	}
	s.client = client
	live := change.Live
	if ReadableVersion(live) == "" {
		s.listed.Err = ErrNothingServed
		return s
	}

	resource := crdspec.GroupResource(live.Name)
	if following == FollowIfAny {
		if object, err := client.FirstObject(ctx, resource.WithVersion(ReadableVersion(live))); object == nil {
			s.listed.Err, s.listed.FailedVersion, s.listed.Unwatched = err, ReadableVersion(live), errNoneToWatch
			return s
		}
	}
	follow := following != ListOnly
	if len(views) == 0 || views[0].onlyWriters {
		s.streams = append(s.streams, stream{listing: cluster.Listing{Resource: resource.WithVersion(ReadableVersion(live)), MetadataOnly: true}})
	}
	for _, v := range views {
		s.streams = append(s.streams, stream{listing: cluster.Listing{Resource: resource.WithVersion(v.version)}, view: v})
	}
	s.listed.mayRepeat = follow || len(s.streams) > 1
	watching := ctx
	if follow {
		watching, s.stop = context.WithCancel(ctx)
		s.watched = map[watchedObject][]note{}
	}
	for i, stream := range s.streams {
		if s.listed.Err != nil || s.skipIfUnused(stream.view) {
			continue
		}
		if follow {
			s.watch(watching, i)
		}
		if s.listed.Err = s.list(ctx, i, s.listed.add); s.listed.Err != nil {
			s.listed.FailedVersion = stream.listing.Resource.Version
		}
	}
	if s.listed.Err == nil && s.listed.Of(Exists).Count > 0 {
		s.listed.Err = visibilityErr
	}
	return s
}

func (s *Scan) list(ctx context.Context, stream int, visit func(object string, notes []note)) error {
	return s.client.EachObject(ctx, s.streams[stream].listing, func(object *unstructured.Unstructured) error {
		notes, err := s.inspect(ctx, stream, Sighting{Object: object})
		visit(cluster.ObjectName(object), notes)
		return err
	})
}

func (s *Scan) inspect(ctx context.Context, stream int, seen Sighting) (notes []note, err error) {
	object := seen.Object
	// This runs the server's code on users' data, also in goroutines whose panic would end the daemon.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error at %s: %T; please report it", cluster.ObjectName(object), p)
		}
	}()
	entries := managedEntriesOf(object.Object)
	release := s.resolveHelmRelease(ctx, object, entries)
	if v := s.streams[stream].view; v != nil {
		found, err := v.inspect(ctx, object.Object, entries)
		if err != nil {
			return nil, err
		}
		if notes = found.notes; s.change.Observe != nil {
			seen.Loses = slices.ContainsFunc(notes, func(n note) bool { return n.effect < Lost })
			seen.Dropped, seen.AfterCutover = found.dropped, !s.cutoverTime().IsZero()
			s.change.Observe(seen)
		}
	}
	if stream == 0 {
		notes = append(notes, note{effect: Exists})
		if s.readsWriters {
			notes = append(notes, s.usage(entries)...)
		}
		if release != "" {
			notes = append(notes, note{effect: InRelease, detail: release})
		}
	}
	return s.withManagers(notes, entries), nil
}

func (s *Scan) withManagers(notes []note, entries managedEntries) []note {
	if notes = sortNotes(notes); s.change.AllObjects {
		for i := range notes {
			notes[i].managers = entries.concerned(notes[i])
		}
	}
	return notes
}

// checkVisibility returns an error if the change may harm objects that no served version shows as they are stored.
func checkVisibility(change Change, set *crschema.Set) error {
	live, next := change.Live, change.Next
	if len(crdspec.Served(live)) == 0 {
		before, after := set.Versions(live), set.Versions(next)
		for _, version := range live.Status.StoredVersions {
			for _, target := range []string{version, crdspec.Storage(next)} {
				if after[target] != nil && set.Affects(before[version], after[target]) {
					return ErrNothingServed
				}
			}
		}
	}
	if !crdspec.HasWebhook(live) || change.ConvertsFirst {
		return nil
	}
	for _, version := range live.Status.StoredVersions {
		switch {
		case crdspec.Serves(live, version):
		case !crdspec.HasWebhook(next):
			return fmt.Errorf("they may be stored as %s, which is not served, and the webhook that converts from there goes; "+
				"keep the webhook until that version is migrated away", version)
		case crdspec.Version(next, version) != nil && schemadiff.DropsValues(schemadiff.Versions(live, version, next, version)):
			return fmt.Errorf("they may be stored as %s, which is not served, and whose new schema drops fields; "+
				"serve that version first, or keep its schema until it is migrated away", version)
		}
	}
	return nil
}

// LostEndpoints returns the subresources and selectable fields that change under the clients of a version that stays.
func LostEndpoints(live, next *crdspec.CRD) []schemadiff.Change {
	var changes []schemadiff.Change
	compare := func(from, to string) {
		if crdspec.Serves(live, from) && crdspec.Serves(next, to) {
			changes = append(changes, schemadiff.Endpoints(crdspec.Version(live, from), crdspec.Version(next, to))...)
		}
	}
	for _, version := range crdspec.Served(live) {
		compare(version, version)
	}
	if was, is := crdspec.Preferred(live), crdspec.Preferred(next); was != is {
		compare(was, is)
	}
	return slices.DeleteFunc(changes, func(c schemadiff.Change) bool { return !c.Breaking })
}

// ChangesConversion reports whether a webhook comes or goes between served versions that differ.
func ChangesConversion(live, next *crdspec.CRD) bool {
	if crdspec.HasWebhook(live) == crdspec.HasWebhook(next) {
		return false
	}
	storage := crdspec.Storage(next)
	return slices.ContainsFunc(crdspec.Served(live), func(version string) bool {
		return crdspec.Serves(next, version) && len(schemadiff.Versions(next, storage, next, version)) > 0
	})
}
