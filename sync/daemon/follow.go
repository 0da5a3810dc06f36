package daemon

import (
	"context"
	"reflect"
	"slices"
	gosync "sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/target"
)

const (
	// Each expansion lists the releases, so a burst of new ones shares a few.
	expansionPace  = time.Second
	expansionBurst = 3
	// A glob that could not be listed is tried again after this, at the latest.
	relistAfter = 10 * time.Second
)

// follower keeps the controller's sources in step with the releases that they follow.
type follower struct {
	log        *zap.Logger
	poller     *target.Poller
	controller *controller.Controller
	watches    *followWatches
	// stale receives when the sources have to be expanded again.
	stale chan struct{}
	timer *time.Timer
	pace  *rate.Limiter

	mu gosync.Mutex
	// globs are the config's, by name.
	globs   map[string]config.Source
	members []source.Member
	// read holds, by source, the objects that its latest poll asked for.
	read map[string]sets.Set[objectKey]
}

type objectKey struct {
	resource        schema.GroupResource
	namespace, name string
}

func newFollower(d *daemon, poller *target.Poller, c *controller.Controller) *follower {
	f := &follower{
		log: d.Log, poller: poller, controller: c,
		stale: make(chan struct{}, 1), pace: rate.NewLimiter(rate.Every(expansionPace), expansionBurst), read: map[string]sets.Set[objectKey]{},
	}
	reader := kube.NewReader(func() (*rest.Config, error) { return d.restConfig, nil })
	f.watches = &followWatches{daemon: d, reader: reader, changed: f.objectChanged, stale: f.markStale, running: map[scope]context.CancelFunc{}}
	f.timer = time.AfterFunc(time.Hour, f.markStale) // Each expansion sets or stops it.
	return f
}

func (f *follower) markStale() {
	signalOnce(f.stale)
}

// stop returns when every watch has ended with its context.
func (f *follower) stop() {
	f.timer.Stop()
	f.watches.workers.Wait()
}

// expand returns what the sources stand for now, and watches what they follow.
func (f *follower) expand(ctx context.Context, sources []config.Source) []source.Member {
	f.watches.cover(ctx, sources)
	globs, intervals := map[string]config.Source{}, []time.Duration{}
	for _, src := range sources {
		if source.IsGlob(src) {
			globs[src.Name], intervals = src, append(intervals, src.Interval)
		}
	}
	if len(globs) > 0 {
		_ = f.pace.Wait(ctx) // It fails only when the list is about to.
	}
	expanded := f.poller.Expand(ctx, sources)

	f.mu.Lock()
	defer f.mu.Unlock()
	var members []source.Member
	for _, member := range expanded {
		if member.Err == nil || ctx.Err() != nil {
			members = append(members, member)
			continue
		}
		f.log.Warn("the releases could not be listed", zap.String("source", member.Name), zap.Error(member.Err))
		members, intervals = append(members, f.earlierMembers(member, expanded)...), append(intervals, relistAfter)
	}
	f.globs, f.members = globs, members
	for name := range f.read {
		if !slices.ContainsFunc(members, named(name)) {
			delete(f.read, name)
		}
	}
	// Files have no watch, and a cluster's may be forbidden.
	if f.timer.Stop(); len(intervals) > 0 {
		f.timer.Reset(slices.Min(intervals))
	}
	return members
}

func named(name string) func(source.Member) bool {
	return func(m source.Member) bool { return m.Name == name }
}

// earlierMembers stands in for a glob that could not be listed: the matches that
// it had, with the settings that it has now.
func (f *follower) earlierMembers(failed source.Member, others []source.Member) []source.Member {
	var members []source.Member
	if before, known := f.globs[failed.Name]; known && reflect.DeepEqual(before.Follow, failed.Follow) {
		for _, member := range f.members {
			if member.Pattern == failed.Name && !slices.ContainsFunc(others, named(member.Name)) {
				if src := failed.Source; member.NotFollowed == "" {
					src.Name, src.Follow = member.Name, member.Follow
					member.Source = src
				}
				members = append(members, member)
			}
		}
	}
	if len(members) == 0 {
		return []source.Member{failed}
	}
	return members
}

// trace returns the context for a poll. It notes each object before the poll
// reads it, so that no change falls between the two.
func (f *follower) trace(ctx context.Context, member source.Member) context.Context {
	if member.Follow == nil {
		return ctx
	}
	read := sets.New[objectKey]()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.read[member.Name] = read
	return source.WithReadTrace(ctx, func(r source.Read) {
		f.mu.Lock()
		defer f.mu.Unlock()
		read.Insert(objectKey{r.Resource, r.Namespace, r.Name})
	})
}

func (f *follower) objectChanged(c change) {
	var concerned []string
	f.mu.Lock()
	if c.affectsMatches && isRelease(c.key.resource) {
		f.markStale()
	}
	for _, member := range f.members {
		if f.read[member.Name].Has(c.key) {
			concerned = append(concerned, member.Name)
		}
	}
	f.mu.Unlock()
	for _, name := range concerned {
		f.controller.Trigger(name)
	}
}

func (f *follower) current() []source.Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members
}

// expect has the globs listed again if another replica has seen a match that this one has not.
func (f *follower) expect(name string) {
	if !slices.ContainsFunc(f.current(), named(name)) {
		f.markStale()
	}
}

// trigger is the controller's Trigger, for a name that may be a glob's.
func (f *follower) trigger(name string) bool {
	f.mu.Lock()
	_, isGlob := f.globs[name]
	members := f.members
	f.mu.Unlock()
	if !isGlob {
		return f.controller.Trigger(name)
	}
	f.markStale()
	for _, member := range members {
		if member.Pattern == name {
			f.controller.Trigger(member.Name)
		}
	}
	return true
}
