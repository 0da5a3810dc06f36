package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func owner(e *harness.Env, crd fixture.CRD) string {
	return e.CRD(crd.Name()).Labels["crdsync.dev/source"]
}

// twoSources configures a and b, which prune at once, with b in a wave of its own.
func twoSources(e *harness.Env, waveOfB int, a, b []fixture.CRD) {
	e.WriteFile("a.yaml", fixture.YAML(append(a, e.Kind("Alfa"))...))
	e.WriteFile("b.yaml", fixture.YAML(append(b, e.Kind("Bravo"))...))
	e.WriteConfig(`defaults: {prune: true, pruneAfter: 0}
sources: [{name: a, local: {path: a.yaml}}, {name: b, wave: %d, local: {path: b.yaml}}]`, waveOfB)
}

func TestCRDMovesBetweenSourcesEitherWay(t *testing.T) {
	t.Parallel()
	for wave := range 2 {
		t.Run(fmt.Sprint("b in wave ", wave), func(t *testing.T) {
			e := harness.New(t)
			widget := []fixture.CRD{e.Widget()}
			twoSources(e, wave, widget, nil)
			e.Report(done, "sync")
			uid := e.CRD(widget[0].Name()).UID

			for _, move := range []struct {
				from, to string
				a, b     []fixture.CRD
			}{{"a", "b", nil, widget}, {"b", "a", widget, nil}} {
				twoSources(e, wave, move.a, move.b)
				for _, src := range e.Report(done, "plan").Sources {
					if actions(src)[widget[0].Name()] == report.Prune {
						t.Errorf("%s plans to prune a CRD that moves", src.Name)
					}
				}
				e.Report(done, "sync")
				wantEqual(t, "owner and UID", []any{owner(e, widget[0]), e.CRD(widget[0].Name()).UID}, []any{move.to, uid})
				wantEqual(t, "CRDs in the old inventory", len(e.Inventory(move.from).CRDs), 1)
				wantEqual(t, "writes of the next sync", len(harness.Writes(e.Audit(func() { e.Report(done, "sync") }))), 0)
			}
		})
	}
}

func TestCRDShippedByTwoSources(t *testing.T) {
	e := harness.New(t)
	widget, labelled, wider := e.Widget(), e.Widget(), e.Widget().WithFields("size", "colour")
	labelled.Labels = map[string]string{"from": "b"}
	labelled.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: "None"}

	twoSources(e, 0, []fixture.CRD{widget}, []fixture.CRD{labelled})
	wantEqual(t, "states", states(e.Report(done, "sync")), []report.State{report.Ready, report.Ready})
	wantEqual(t, "owner", owner(e, widget), "a")
	wantEqual(t, "writes of the next sync", len(harness.Writes(e.Audit(func() { e.Report(done, "sync") }))), 0)

	twoSources(e, 0, []fixture.CRD{wider}, []fixture.CRD{labelled})
	diverged := e.Report(blocked, "sync")
	wantEqual(t, "states once they differ", states(diverged), []report.State{report.Ready, report.Blocked})
	finding(e, diverged.Sources[1], report.DuplicateCRD, `"a"`, "exclude")

	twoSources(e, 0, nil, []fixture.CRD{wider})
	e.Report(done, "sync")
	wantEqual(t, "owner once the first lets go", owner(e, widget), "b")

	twoSources(e, 0, []fixture.CRD{wider}, []fixture.CRD{wider})
	e.Report(done, "sync")
	wantEqual(t, "the present owner, not the first in the file", owner(e, widget), "b")
}

func TestSourceThatCannotBeRenderedKeepsItsCRDs(t *testing.T) {
	e := harness.New(t)
	widget := []fixture.CRD{e.Widget()}
	twoSources(e, 0, widget, nil)
	e.Report(done, "sync")

	twoSources(e, 0, nil, []fixture.CRD{e.Widget().WithFields("size", "colour")})
	e.Must(os.Remove(filepath.Join(e.Dir, "a.yaml")))
	finding(e, e.Report(failed, "sync").Sources[1], report.DuplicateCRD)
	wantEqual(t, "owner", owner(e, widget[0]), "a")
}

func TestSourceRemovedFromTheConfigKeepsItsCRDs(t *testing.T) {
	e := harness.New(t)
	twoSources(e, 0, nil, []fixture.CRD{e.Widget()})
	e.Report(done, "sync")

	e.WriteConfig("sources: [{name: a, prune: true, pruneAfter: 0, local: {path: a.yaml}}]")
	wantEqual(t, "writes", len(harness.Writes(e.Audit(func() { e.Report(done, "sync") }))), 0)

	e.WriteFile("a.yaml", fixture.YAML(e.Kind("Alfa"), e.Widget()))
	finding(e, wantBlocked(e, "sync"), report.NotAdopted, `the source "b"`)
}

func TestSharerIsReadyOnlyOnceTheOwnerHasWritten(t *testing.T) {
	e := harness.New(t)
	widget := []fixture.CRD{e.Widget()}
	twoSources(e, -1, widget, widget)

	wantEqual(t, "planned state without the owner", e.Source(failed, "plan", "--source", "b").State, report.Waiting)
	waiting := e.Source(failed, "sync", "--source", "b")
	wantEqual(t, "state without the owner", waiting.State, report.Waiting)
	wantText(t, waiting.Error, `"a" owns `+widget[0].Name())
	wantEqual(t, "states", states(e.Report(done, "sync")), []report.State{report.Ready, report.Ready})

	t.Log("once both let go, plan and sync agree to prune it")
	twoSources(e, -1, nil, nil)
	wantEqual(t, "planned", actions(e.Report(done, "plan").Sources[0])[widget[0].Name()], report.Prune)
	wantPruned(e, e.Report(done, "sync").Sources[0], widget[0])
}

func TestACRDThatItsOwnerLetsGoIsTheFirstHeirs(t *testing.T) {
	e := harness.New(t)
	write := func(source string, crds ...fixture.CRD) { e.WriteFile(source+".yaml", fixture.YAML(crds...)) }
	e.WriteConfig("sources: [{name: a, local: {path: a.yaml}}, {name: b, local: {path: b.yaml}}, {name: c, local: {path: c.yaml}}]")
	write("a", e.Kind("Alfa"), e.Widget())
	e.Report(done, "sync", "--source", "a")

	write("a", e.Kind("Alfa"))
	write("b", e.Widget().WithFields("size", "b"))
	write("c", e.Kind("Charlie"), e.Widget().WithFields("size", "c"))
	for _, command := range []string{"plan", "sync"} {
		finding(e, e.Report(blocked, command).Sources[2], report.DuplicateCRD, `"b"`)
	}
	wantEqual(t, "fields", specFields(e, e.Widget().Name()), []string{"b", "size"})
	wantEqual(t, "the blocked source's other CRD", e.CRD(e.Kind("Charlie").Name()), nil)
}

func TestSharerWritesNothingUntilTheOwnerHas(t *testing.T) {
	e := harness.New(t)
	widget, bravo, later := e.Widget().WithFields("size", "colour"), e.Kind("Bravo"), e.Kind("Later")
	configure := func(settingsOfA string) {
		e.WriteConfig("sources: [{name: a, local: {path: a.yaml}, %s}, {name: b, local: {path: b.yaml}}, {name: c, wave: 1, local: {path: c.yaml}}]", settingsOfA)
	}
	publish := func(widget, bravo, later fixture.CRD) {
		e.WriteFile("a.yaml", fixture.YAML(widget))
		e.WriteFile("b.yaml", fixture.YAML(widget, bravo))
		e.WriteFile("c.yaml", fixture.YAML(widget, later))
	}
	configure("")
	publish(widget, bravo, later)
	e.Report(done, "sync")
	e.Create("user", widget.Object("v1", "one", "{colour: red}"))
	publish(e.Widget(), bravo.WithFields("size", "added"), later.WithFields("size", "added"))

	const allow = "allow: [{code: DataLoss, crd: '*'}]"
	for settings, want := range map[string]struct {
		exit  int
		owner report.State
	}{
		"":                        {blocked, report.Blocked},
		"observe: true, " + allow: {failed, report.OutOfSync},
	} {
		configure(settings)
		for _, command := range []string{"plan", "sync"} {
			wantEqual(t, "writes", writtenCRDs(e, func() {
				wantEqual(t, command+" with "+settings, states(e.Report(want.exit, command)), []report.State{want.owner, report.Waiting, report.Waiting})
			}), nil)
		}
	}

	configure(allow)
	wantEqual(t, "planned states", states(e.Report(done, "plan")), []report.State{report.OutOfSync, report.OutOfSync, report.OutOfSync})
	wantEqual(t, "writes", writtenCRDs(e, func() { e.Report(done, "sync") }), []string{widget.Name(), bravo.Name(), later.Name()})

	t.Log("the daemon keeps the same order")
	publish(e.Widget().WithFields("size", "new"), bravo.WithFields("size", "added", "new"), later.WithFields("size", "added", "new"))
	wantEqual(t, "writes", writtenCRDs(e, func() {
		awaitSyncs(e, e.Start(), "c", report.Ready, 1)
	}), []string{widget.Name(), bravo.Name(), later.Name()})
}

func TestSourcesThatShareEachOthersCRDsBothGoOn(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	twoSources(e, 0, []fixture.CRD{widget}, []fixture.CRD{gadget})
	e.Report(done, "sync")

	both := []fixture.CRD{widget.WithFields("size", "added"), gadget.WithFields("size", "added")}
	twoSources(e, 0, both, both)
	wantEqual(t, "planned states", states(e.Report(done, "plan")), []report.State{report.OutOfSync, report.OutOfSync})
	wantEqual(t, "states", states(e.Report(done, "sync")), []report.State{report.Ready, report.Ready})
}

func TestGlobThatCannotBeListedKeepsItsMatchesCRDs(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	n.publish("widgets", "1.0.0", n.Widget())
	releases := n.WriteFile("releases.yaml", n.declaredRepository()+n.declaredRelease("widgets", "1.0.0"))
	n.WriteFile("b.yaml", fixture.YAML(n.Widget().WithFields("size", "colour")))
	n.WriteConfig("sources: [{name: all, follow: {helmRelease: '*/*', path: releases.yaml}}, {name: b, adopt: true, local: {path: b.yaml}}]")
	n.Report(blocked, "sync")
	for _, command := range []string{"sync", "render"} {
		wantText(t, n.Expect(failed, command, "--source", n.member("absent")).Stderr, "no release that a glob matches")
	}

	n.Must(os.Remove(releases))
	finding(n.Env, n.Report(failed, "sync").Sources[1], report.DuplicateCRD)
	wantEqual(t, "owner", owner(n.Env, n.Widget()), n.member("widgets"))
	wantText(t, n.Source(failed, "sync", "--source", n.member("widgets")).Error, "releases.yaml")
}
