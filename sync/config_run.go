package sync

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

const (
	pollsAtOnce = 8
	// Most of these are waiting for the server; crdsAtOnce bounds the work.
	syncsAtOnce = 32
	// A source that was not asked for is polled only to learn what it ships.
	bystanderTimeout = 30 * time.Second
)

// Plan reports what Sync would do, for every wave, and changes nothing.
// names, if any, narrow it to those sources.
func (s *Syncer) Plan(ctx context.Context, sources []config.Source, names ...string) report.Report {
	return s.runConfig(ctx, sources, names, true)
}

// Sync syncs the sources wave by wave, and waits until their CRDs are usable.
// names, if any, narrow it to those sources.
func (s *Syncer) Sync(ctx context.Context, sources []config.Source, names ...string) report.Report {
	return s.runConfig(ctx, sources, names, false)
}

func (s *Syncer) runConfig(ctx context.Context, sources []config.Source, names []string, planOnly bool) report.Report {
	selected := func(m source.Member) bool { return len(names) == 0 || m.IsNamed(names) }
	timeout := config.Default().Timeout
	if len(sources) > 0 {
		timeout = slices.MaxFunc(sources, func(a, b config.Source) int { return cmp.Compare(a.Timeout, b.Timeout) }).Timeout
	}
	now, err := s.look(ctx, timeout)
	if err != nil {
		return report.Report{Error: err.Error()}
	}
	members := s.opts.Loader.ExpandWith(ctx, sources, s.store)
	if err := source.CheckNames(sources, members, names); err != nil {
		return report.Report{Error: err.Error()}
	}
	targets := s.pollAll(ctx, members, selected, now)

	var runs []*run
	for i, t := range targets {
		if selected(members[i]) {
			runs = append(runs, &run{Syncer: s, src: t.src, target: t, peers: targets, planOnly: planOnly})
		}
	}
	if err := s.runWaves(ctx, runs, now.crds); err != nil {
		return report.Report{Error: err.Error()}
	}
	var result report.Report
	for _, r := range runs {
		if !r.target.IsHidden() {
			result.Sources = append(result.Sources, r.result)
		}
	}
	return result
}

// pollAll polls the selected sources. The others matter only if a CRD may change hands.
func (s *Syncer) pollAll(ctx context.Context, sources []source.Member, selected func(source.Member) bool, now *snapshot) []*Target {
	targets := make([]*Target, len(sources))
	fill := func(wanted bool, poll func(config.Source) *Target) {
		var indexes []int
		for i, src := range sources {
			if selected(src) == wanted {
				indexes = append(indexes, i)
			}
		}
		err := each(indexes, pollsAtOnce, func(i int) error {
			targets[i] = poll(sources[i].Source).As(sources[i])
			return nil
		})
		for _, i := range indexes {
			if targets[i] == nil {
				targets[i] = &Target{src: sources[i].Source, err: err}
			}
		}
	}
	fill(true, func(src config.Source) *Target { return s.poll(ctx, src, now) })
	contested := slices.ContainsFunc(targets, func(t *Target) bool { return t != nil && (t.isNew || t.src.Prune) })
	fill(false, func(src config.Source) *Target {
		if !contested {
			t, _ := s.recall(ctx, src, now.crds)
			return t
		}
		src.Timeout = min(src.Timeout, bystanderTimeout)
		return s.poll(ctx, src, now)
	})
	return targets
}

func (s *Syncer) runWaves(ctx context.Context, runs []*run, live map[string]*cluster.Metadata) error {
	var err error
	plannedWriters := sets.New[string]()
	// A new list after each write, so that no source judges by a state that another has changed.
	step := func(runs []*run, work func(*run)) {
		if err != nil || len(runs) == 0 {
			return
		}
		err = each(runs, syncsAtOnce, func(r *run) error {
			r.live, r.plannedWriters = live, plannedWriters
			work(r)
			return nil
		})
		for _, r := range runs {
			if r.wouldWrite {
				plannedWriters.Insert(r.src.Name)
			}
		}
		if err == nil && slices.ContainsFunc(runs, func(r *run) bool { return r.wrote }) {
			if fresh, err := s.liveCRDs(ctx); err == nil {
				live = fresh
			}
		}
	}

	held := false
	for _, wave := range byWave(runs, func(r *run) int { return r.src.Wave }) {
		step(wave, func(r *run) {
			r.held = held
			r.converge(ctx)
		})
		// One that waited for another source's CRD may be able to finish now.
		waiting := slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.awaitsOwner })
		step(waiting, func(r *run) { r.convergeAgain(ctx) })
		held = held || slices.ContainsFunc(wave, func(r *run) bool { return r.target.HoldsLaterWaves(r.result.State) })
	}
	// CRDs that left are settled last, when those that moved have been taken.
	step(slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return r.finished }), func(r *run) { r.finish(ctx) })
	return err
}

func byWave[T any](items []T, wave func(T) int) [][]T {
	groups := map[int][]T{}
	for _, item := range items {
		groups[wave(item)] = append(groups[wave(item)], item)
	}
	var waves [][]T
	for _, number := range slices.Sorted(maps.Keys(groups)) {
		waves = append(waves, groups[number])
	}
	return waves
}
