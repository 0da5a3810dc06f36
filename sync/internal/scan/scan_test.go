package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/test/fixture"
)

func change(live, next *crdspec.CRD) Change {
	return Change{Live: live, Next: next, Server: release("v1.34.3")}
}

func removesColour() Change { return change(crd(v1("size", "colour")), crd(v1("size"))) }

func red(name string) crschema.Object { return object(name, "spec: {colour: red}") }

func plain(name string) crschema.Object { return object(name, "spec: {size: a}") }

func TestObjectsAreListedOnlyAsFarAsNeeded(t *testing.T) {
	migrates := change(crd(v1("a")), crd(v1("a")))
	migrates.Rewrites = true
	for name, tc := range map[string]struct {
		change Change
		want   []string
	}{
		"a new field needs no list":              {change(crd(v1("a")), crd(v1("a", "b"))), nil},
		"a loosened rule needs no list":          {change(crd(v1("a: {type: string, maxLength: 1}")), crd(v1("a"))), nil},
		"a new, identical version needs no list": {change(crd(v1("a")), crd(v1("a"), v2("a"))), nil},
		"identical versions are listed once, through the storage version": {
			change(crd(beta("a", "b"), v1("a", "b")), crd(beta("a"), v1("a"))), []string{"list v1beta1"},
		},
		"the version that shows all that is stored is listed": {
			change(storedIn(crd(v1("a"), beta("a", "b")), "v1beta1", "v1"), crd(v1("a"), beta("a"))), []string{"list v1beta1"},
		},
		"if none shows all, each that shows something of its own is listed": {
			change(storedIn(crd(v2("a"), v1("a", "b"), beta("a", "c")), "v1beta1", "v1", "v2"), crd(v2("a"), v1("a"), beta("a"))), []string{"list v1", "list v1beta1"},
		},
		"behind a webhook, only the version that changes is listed": {
			change(withWebhook(crd(v1("a"), v2("b", "c"))), withWebhook(crd(v1("a"), v2("b")))), []string{"list v2"},
		},
		"a version that goes needs only the managers": {change(crd(v1("a"), beta("a")), crd(v1("a"))), []string{"list v1 metadata"}},
		"a subresource that goes needs the managers": {
			change(crd(fixture.Version{Name: "v1", Scale: ".spec.size"}), crd(v1("size"))), []string{"list v1 metadata"},
		},
		"a migration needs the count":                       {migrates, []string{"list v1 metadata"}},
		"a new webhook between different versions needs it": {change(crd(v1("a"), v2("b")), withWebhook(crd(v1("a"), v2("b")))), []string{"list v1 metadata"}},
		"a new webhook between identical versions does not": {change(crd(v1("a"), v2("a")), withWebhook(crd(v1("a"), v2("a")))), nil},
		"a version that nobody writes is not listed through a webhook that goes": {
			change(withWebhook(crd(v1("a"), beta("b"))), crd(v1("a"), beta("b"))), []string{"list v1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, object("a", "spec: {}"))
			result := Run(t.Context(), f.client, tc.change, ListOnly).Result()
			f.wantRequests(t, tc.want...)
			if listed := tc.want != nil; result.Err != nil || result.Listed != listed || (result.Of(Exists).Count == 1) != listed {
				t.Errorf("got listed %t, %d objects and the error %v", result.Listed, result.Of(Exists).Count, result.Err)
			}
		})
	}
}

func TestObjectsThatCannotBeSeenAreAnError(t *testing.T) {
	behindWebhook := storedIn(withWebhook(crd(v1("a"), unserved(beta("a", "b")))), "v1beta1", "v1")
	convertsFirst := change(behindWebhook, crd(v1("a")))
	convertsFirst.Rewrites, convertsFirst.ConvertsFirst = true, true
	for name, tc := range map[string]struct {
		change    Change
		forbidden string
		empty     bool
		want      string
	}{
		"the list is forbidden":                   {change: removesColour(), forbidden: "list", want: "forbidden by the test"},
		"no version is served, and a field goes":  {change: change(crd(unserved(v1("a", "b"))), crd(v1("a"))), want: ErrNothingServed.Error()},
		"no version is served, and a field comes": {change: change(crd(unserved(v1("a"))), crd(v1("a", "b")))},
		"an unserved stored version loses its webhook": {
			change: change(behindWebhook, crd(v1("a"), unserved(beta("a", "b")))), want: "keep the webhook until that version is migrated away",
		},
		"it loses its webhook, and there are no objects": {change: change(behindWebhook, crd(v1("a"), unserved(beta("a", "b")))), empty: true},
		"it loses its webhook after a migration":         {change: convertsFirst},
		"it loses a field behind the webhook":            {change: change(behindWebhook, withWebhook(crd(v1("a"), unserved(beta("a"))))), want: "whose new schema drops fields"},
		"it gains a field behind the webhook":            {change: change(behindWebhook, withWebhook(crd(v1("a"), unserved(beta("a", "b", "c")))))},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, object("a", "spec: {}"))
			if f.forbidden = tc.forbidden; tc.empty {
				f.setObjects()
			}
			err := Run(t.Context(), f.client, tc.change, ListOnly).Result().Err
			if (err != nil) != (tc.want != "") || !strings.Contains(fmt.Sprint(err), tc.want) {
				t.Errorf("got the error %v, want %q", err, tc.want)
			}
		})
	}
}

func TestEveryPageIsCountedAndTheReportStaysSmall(t *testing.T) {
	objects := []crschema.Object{plain("plain")}
	for i := range report.MaxObjects + 2 {
		var fields []string
		for j := range maxDetails / 2 {
			fields = append(fields, fmt.Sprintf("field%d-%d: x", i, j))
		}
		objects = append(objects, withMetadata(object(fmt.Sprint("o", i), "spec: {"+strings.Join(fields, ", ")+"}"), "namespace", "ns"))
	}
	closes := change(crd(withSpec("x-kubernetes-preserve-unknown-fields: true", v1("size"))), crd(v1("size")))
	result := Run(t.Context(), newFeed(t, objects...).client, closes, ListOnly).Result()
	if lost := result.Of(Lost); lost.Count != len(objects)-1 || len(lost.Sample) != report.MaxObjects || lost.Sample[0] != "ns/o0" {
		t.Errorf("got %d objects that lose a value, with the sample %v", lost.Count, lost.Sample)
	}
	if count, details := result.Of(Exists).Count, len(result.Of(Dropped).Details()); count != len(objects) || details != maxDetails {
		t.Errorf("got %d objects and %d paths", count, details)
	}
}

func TestWhoUsesAVersionThatGoes(t *testing.T) {
	helm := entry("helm", "v1beta1", 0, fmt.Sprintf(`operation: Update, fieldsV1: {"f:metadata": {"f:annotations": {"f:%s": {}}}}`, marks.HelmReleaseName))
	for name, tc := range map[string]struct {
		managers []string
		// releaseMoved is what the release's stored manifest says.
		releaseMoved, namesRemoved       bool
		writers, statusWriters, releases []string
	}{
		"every manager writes the version that stays": {managers: []string{applies("flux", "v1", 0, "")}},
		"a manager last wrote through it": {
			managers: []string{applies("flux", "v1beta1", 0, ""), updates("operator", "v1", 9, "")}, writers: []string{"flux"}, namesRemoved: true,
		},
		"a manager moved on, and left its old entry behind": {
			managers: []string{updates("operator", "v1beta1", 0, ""), updates("operator", "v1", 9, "")}, namesRemoved: true,
		},
		"a manager moved back to it": {
			managers: []string{updates("operator", "v1beta1", 9, ""), updates("operator", "v1", 0, "")}, writers: []string{"operator"}, namesRemoved: true,
		},
		"a controller writes its status": {
			managers: []string{entry("operator", "v1beta1", 0, "subresource: status")}, writers: []string{"operator"}, statusWriters: []string{"operator"}, namesRemoved: true,
		},
		"a Helm release still has it":                {managers: []string{helm}, writers: []string{"helm"}, releases: []string{"ns/shop"}, namesRemoved: true},
		"a Helm release changed only the apiVersion": {managers: []string{helm}, releaseMoved: true, namesRemoved: true},
		"the release moved, and an operator has not": {
			managers: []string{helm, updates("operator", "v1beta1", 0, "")}, releaseMoved: true, writers: []string{"operator"}, namesRemoved: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := change(crd(v1("size"), beta("size")), crd(v1("size")))
			c.ReleaseMoved = func(_ context.Context, release, version string) bool {
				return tc.releaseMoved && release == "ns/shop" && version == "v1beta1"
			}
			annotations := map[string]string{marks.HelmReleaseName: "shop", marks.HelmReleaseNamespace: "ns"}
			result := Run(t.Context(), newFeed(t, withMetadata(object("a", "spec: {}", tc.managers...), "annotations", annotations)).client, c, ListOnly).Result()
			got := [][]string{result.WrittenThrough("v1beta1").Details(), result.WrittenThrough("v1beta1/status").Details(), result.Of(InRelease).Details()}
			if want := [][]string{tc.writers, tc.statusWriters, tc.releases}; !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("got the writers, status writers and releases %q, want %q", got, want)
			}
			if got := result.Of(NamesRemoved).Count > 0; got != tc.namesRemoved {
				t.Errorf("whether managedFields name the version: got %t", got)
			}
		})
	}
}

func TestAManagersLastWriteIsItsLatestToAnyObject(t *testing.T) {
	at := func(name string, second int) crschema.Object {
		return object(name, "spec: {}", applies("flux", "v1beta1", second, ""))
	}
	f := newFeed(t, at("a", 10), at("b", 30), at("c", 20))
	result := Run(t.Context(), f.client, change(crd(v1("size"), beta("size")), crd(v1("size"))), ListOnly).Result()
	if got := result.WrittenThrough("v1beta1").LastWrite("flux"); !got.Equal(specChanged.Add(30 * time.Second)) {
		t.Errorf("got %s", got)
	}
}

func TestAPanicNamesTheObjectAndNoValue(t *testing.T) {
	c := change(crd(v1("size"), beta("size")), crd(v1("size")))
	c.ReleaseMoved = func(context.Context, string, string) bool { panic("a secret") }
	helm := entry("helm", "v1beta1", 0, fmt.Sprintf(`fieldsV1: {"f:metadata": {"f:annotations": {"f:%s": {}}}}`, marks.HelmReleaseName))
	got := fmt.Sprint(Run(t.Context(), newFeed(t, object("culprit", "spec: {}", helm)).client, c, ListOnly).Result().Err)
	if !strings.Contains(got, "culprit") || strings.Contains(got, "secret") {
		t.Errorf("got the error %s", got)
	}
}

func TestLostEndpoints(t *testing.T) {
	bare, scales := v1("size"), fixture.Version{Name: "v1", Scale: ".spec.size"}
	for name, tc := range map[string]struct {
		live, next *crdspec.CRD
		lost       bool
	}{
		"the scale subresource goes":          {crd(scales), crd(bare), true},
		"the scale subresource stays":         {crd(scales), crd(scales), false},
		"a selectable field goes":             {crd(fixture.Version{Name: "v1", Selectable: []string{".spec.size"}}), crd(bare), true},
		"a selectable field comes":            {crd(bare), crd(fixture.Version{Name: "v1", Selectable: []string{".spec.size"}}), false},
		"a new preferred version lacks it":    {crd(scales), crd(scales, v2("size")), true},
		"a new version of less rank lacks it": {crd(scales), crd(scales, beta("size")), false},
	} {
		if got := LostEndpoints(tc.live, tc.next); (len(got) > 0) != tc.lost {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestSuccessor(t *testing.T) {
	for name, tc := range map[string]struct {
		next *crdspec.CRD
		want string
	}{
		"the storage version, if it is served": {crd(v1(), v2()), "v1"},
		"else the preferred version":           {crd(unserved(v1()), beta(), v2()), "v2"},
		"the storage version if none is":       {crd(unserved(v1()), unserved(v2())), "v1"},
	} {
		if got := Successor(tc.next); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
