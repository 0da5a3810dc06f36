// Package e2e tests the crdsync binary against a real API server.
package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestMain(m *testing.M) {
	source.ServeRenderChild()
	harness.Main(m)
}

const crdResource = "customresourcedefinitions"

// The exit statuses that users rely on.
const (
	done    = 0
	failed  = 1
	changes = 2
	blocked = 3
)

// ship makes the CRDs the content of the source "crds", and returns the arguments that name it.
func ship(e *harness.Env, crds ...fixture.CRD) string {
	e.Helper()
	return e.WriteFile("crds.yaml", fixture.YAML(crds...))
}

// syncCRDs ships the CRDs and syncs them.
func syncCRDs(e *harness.Env, crds ...fixture.CRD) report.Source {
	e.Helper()
	return e.Source(done, "sync", ship(e, crds...))
}

// finding returns the one finding of a code, whose message has to hold each phrase.
func finding(e *harness.Env, src report.Source, code report.Code, phrases ...string) report.Finding {
	e.Helper()
	found := findings(src, code)
	if len(found) != 1 {
		e.Fatalf("want one %s, got %+v (error %q)", code, src.Findings, src.Error)
	}
	wantText(e, found[0].Message, phrases...)
	return found[0]
}

func findings(src report.Source, code report.Code) []report.Finding {
	return slices.DeleteFunc(slices.Clone(src.Findings), func(f report.Finding) bool { return f.Code != code })
}

func wantNoFindings(e *harness.Env, src report.Source) {
	e.Helper()
	if len(src.Findings) > 0 {
		e.Errorf("want no findings, got %+v", src.Findings)
	}
}

func wantText(tb testing.TB, text string, phrases ...string) {
	tb.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			tb.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantBlocked runs a command that has to exit 3 and write nothing but its inventory.
func wantBlocked(e *harness.Env, args ...string) (src report.Source) {
	e.Helper()
	for _, write := range harness.Writes(e.Audit(func() { src = e.Source(blocked, args...) })) {
		if write.Resource != "configmaps" {
			e.Errorf("a blocked sync wrote: %s", write)
		}
	}
	return src
}

func actions(src report.Source) map[string]report.Action {
	byName := map[string]report.Action{}
	for _, crd := range src.CRDs {
		byName[crd.Name] = crd.Action
	}
	return byName
}

func states(r report.Report) []report.State {
	var all []report.State
	for _, src := range r.Sources {
		all = append(all, src.State)
	}
	return all
}

// specFields returns the fields that a live CRD's storage version has under spec.
func specFields(e *harness.Env, name string) []string {
	e.Helper()
	crd := e.CRD(name)
	if crd == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(crdspec.Schema(crd, crdspec.Storage(crd)).Properties["spec"].Properties))
}
