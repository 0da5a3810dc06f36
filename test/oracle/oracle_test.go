// Package oracle holds crdsync's findings against a real API server, on generated
// changes. Each trial makes twin CRDs with the same objects, changes one of them by
// force, and replays the same clients on both. Any difference in a value, an owner or
// an outcome needs a finding, and any blocking finding needs a difference.
package oracle

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var (
	changes   = flag.Int("changes", 51, "how many changes to try")
	firstSeed = flag.Int("first-seed", 0, "the seed of the first change")
	seeds     = flag.String("seeds", "", "the seeds to try in place of those, as a JSON list")
)

// A control plane slows down with the number of CRDs, so each batch gets a new one.
const batchSize = 60

// These seeds reach cases that a small sample misses.
var regressions = []int{333, 388, 628, 927, 1292, 1389, 1476, 1491, 1778}

func TestMain(m *testing.M) {
	harness.Main(m)
}

func TestFindingsAgreeWithTheServer(t *testing.T) {
	all := slices.Clone(regressions)
	for seed := *firstSeed; seed < *firstSeed+*changes; seed++ {
		all = append(all, seed)
	}
	if *seeds != "" {
		if err := json.Unmarshal([]byte(*seeds), &all); err != nil {
			t.Fatalf("-seeds: %v", err)
		}
	}
	slices.Sort(all)
	tally := map[string]int{}
	for batch := range slices.Chunk(slices.Compact(all), batchSize) {
		t.Run(fmt.Sprint("from ", batch[0]), func(t *testing.T) { runBatch(harness.Isolated(t), batch, tally) })
	}
	for _, key := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%5d %s", tally[key], key)
	}
	for _, verdict := range []string{"blocks", "informs", "is silent"} {
		if *seeds == "" && tally["verdict: "+verdict] < *changes/10 {
			t.Errorf("the seeds no longer cover the verdict %q", verdict)
		}
	}
}

func runBatch(e *harness.Env, seeds []int, tally map[string]int) {
	var trials []*trial
	for _, seed := range seeds {
		trials = append(trials, newTrial(e, seed))
	}
	webhook := harness.NewConverter(e, convert).Conversion
	// sync takes the control of each trial to one revision and its twin to another, whatever the harm.
	sync := func(revisions func(*trial) (control, changed *revision)) []report.Source {
		var sources []string
		for _, tr := range trials {
			control, changed := revisions(tr)
			file := e.WriteFile(fmt.Sprint(tr.seed, ".yaml"), fixture.YAML(control.fixture(tr.control.crd, webhook), changed.fixture(tr.changed.crd, webhook)))
			sources = append(sources, fmt.Sprintf("{name: seed-%d, local: {path: %s}}", tr.seed, file))
		}
		e.WriteConfig(`defaults: {migrate: true, allow: [{code: DataLoss, crd: "*"}, InvalidObjects, VersionInUse, Unverifiable]}`+"\nsources: [%s]", strings.Join(sources, ", "))
		var synced report.Report
		if result := e.Run("sync", "-o", "json"); json.Unmarshal([]byte(result.Stdout), &synced) != nil || len(synced.Sources) != len(trials) {
			e.Fatal(result)
		}
		return synced.Sources
	}
	wantReady := func(sources []report.Source) {
		for _, src := range sources {
			if src.State != report.Ready {
				e.Fatalf("setting up: %+v", src)
			}
		}
	}
	each := func(work func(int, *trial) error) {
		var group errgroup.Group
		for i, tr := range trials {
			group.Go(func() error {
				if err := work(i, tr); err != nil {
					e.Errorf("seed %d: %v", tr.seed, err)
				}
				return nil
			})
		}
		_ = group.Wait()
	}

	wantReady(sync(func(tr *trial) (_, _ *revision) { return tr.first, tr.first }))
	each(func(_ int, tr *trial) error { return tr.populate() })
	wantReady(sync(func(tr *trial) (_, _ *revision) { return tr.before, tr.before }))
	synced := sync(func(tr *trial) (_, _ *revision) { return tr.before, tr.after })
	each(func(i int, tr *trial) error {
		if synced[i].State != report.Ready {
			return nil
		}
		return tr.replay()
	})
	for i, tr := range trials {
		tally["verdict: "+judge(e, tr, synced[i])]++
		for _, c := range slices.Concat(slices.Collect(maps.Values(tr.clients))...) {
			tally[strings.TrimSpace("client: "+c.verb+" "+c.subresource)]++
		}
		for _, change := range tr.changes {
			tally["change: "+change]++
		}
	}
}

func judge(e *harness.Env, tr *trial, synced report.Source) (verdict string) {
	blocks := slices.ContainsFunc(synced.Findings, func(f report.Finding) bool { return f.Allowed })
	wrong := tr.disagreements(synced.Findings)
	switch {
	case synced.State == report.Failed && blocks && strings.Contains(synced.Error, "nothing was trimmed"):
		// The server itself refuses to rewrite an object that was found to be harmed.
		verdict, wrong = "blocks, and the forced migration stops", nil
	case synced.State != report.Ready:
		verdict, wrong = "does not get through", []string{fmt.Sprintf("the source is %s: %s", synced.State, synced.Error)}
	case blocks:
		verdict = "blocks"
	case len(synced.Findings) > 0:
		verdict = "informs"
	default:
		verdict = "is silent"
	}
	if len(wrong) > 0 {
		e.Errorf("seed %d, %v:\n  %s\n%s", tr.seed, tr.changes, strings.Join(wrong[:min(len(wrong), 3)], "\n  "), tr.describe(synced.Findings))
	}
	return verdict
}

func (tr *trial) describe(findings []report.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "finding %s %v: %s\n", f.Code, f.Objects, f.Message)
	}
	numbers := map[string]int{}
	for i, rev := range []*revision{tr.first, tr.before, tr.after} {
		fmt.Fprintf(&text, "%s, webhook %t:", []string{"first", "before", "after"}[i], rev.webhook)
		var added []string
		for _, v := range rev.fixture(fixture.CRD{}, nil).Versions {
			schema := fmt.Sprintf("spec: %s status: %s%v scale: %s", v.Spec, v.Status, v.Root, v.Scale)
			if numbers[schema] == 0 {
				numbers[schema] = len(numbers) + 1
				added = append(added, fmt.Sprintf("  schema %d: %s\n", numbers[schema], schema))
			}
			fmt.Fprintf(&text, " %s (schema %d, storage %t, served %t)", v.Name, numbers[schema], v.Storage, !v.Unserved)
		}
		fmt.Fprintf(&text, "\n%s", strings.Join(added, ""))
	}
	for _, name := range objectNames {
		fmt.Fprintf(&text, "clients of %s: %v\n", name, tr.clients[name])
	}
	return text.String()
}
