package e2e

import (
	"fmt"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestAFormerVersionsViewOfAnObjectIsNotTheObject(t *testing.T) {
	e := harness.New(t)
	v1 := fixture.Version{Name: "v1"}
	v2 := fixture.Version{Name: "v2", Storage: true, Spec: "{type: object, required: [colour], properties: {size: {type: string}, colour: {type: string}}}"}
	widget := e.Widget()
	syncCRDs(e, widget.With(v1))
	syncCRDs(e, widget.With(v1, v2))
	e.Create("user", widget.Object("v2", "whole", "{size: a, colour: red}"))
	e.Create("user", widget.Object("v1", "lacking", "{size: a}"))
	args := []string{"plan", ship(e, widget.With(v2)), "--migrate", "--allow", "VersionInUse"}
	wantEqual(t, "objects", finding(e, wantBlocked(e, args...), report.InvalidObjects, "spec.colour").Objects, []string{e.Namespace + "/lacking"})

	e.Patch("user", widget.Resource("v2"), e.Namespace, "lacking", "spec: {colour: red}")
	e.Source(done, args...)
}

func TestAVersionMayPinItsOwnAPIVersion(t *testing.T) {
	e := harness.New(t)
	pinned := func(name string) fixture.Version {
		return fixture.Version{Name: name, Root: []string{fmt.Sprintf("apiVersion: {type: string, enum: [%s/%s]}", e.Group, name)}}
	}
	syncCRDs(e, e.Widget().With(pinned("v1")))
	e.Create("user", e.Widget().Object("v1", "one", "{size: a}"))
	wantNoFindings(e, syncCRDs(e, e.Widget().With(pinned("v2"), pinned("v1"))))
}

func TestAStoredVersionThatIsNotServedCountsForItsOwnChange(t *testing.T) {
	t.Parallel()
	unserved := func(fields ...string) fixture.Version {
		return fixture.Version{Name: "v1", Spec: fixture.Fields(fields...), Unserved: true}
	}
	for name, tc := range map[string]struct {
		v2Fields  []string
		hooked    bool
		stoppedBy report.Code
	}{
		"without a webhook": {[]string{"size", "length"}, false, report.DataLoss},
		"behind a webhook":  {[]string{"length"}, true, report.Unverifiable},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget, v2 := e.Widget(), fixture.Version{Name: "v2", Spec: fixture.Fields(tc.v2Fields...), Storage: true}
			if tc.hooked {
				widget.Conversion = newRenamingWebhook(t).Conversion
			}
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "old", "{size: long}"))
			e.Source(done, "sync", ship(e, widget.With(unserved("size"), v2)), "--allow", "VersionInUse")
			e.Create("user", widget.Object("v2", "new", "{length: long}"))

			wantNoFindings(e, syncCRDs(e, widget.With(unserved("size: {type: string, maxLength: 2}"), v2)))
			finding(e, wantBlocked(e, "sync", ship(e, widget.With(unserved("other"), v2))), tc.stoppedBy)
		})
	}
}

func TestDroppingAWebhookThatAClientWritesThrough(t *testing.T) {
	e := harness.New(t)
	hook := newRenamingWebhook(t)
	plain := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2beta1", Spec: fixture.Fields("length")})
	hooked := plain
	hooked.Conversion = hook.Conversion
	syncCRDs(e, hooked)
	e.Apply("user", hooked.Object("v1", "direct", "{size: long}"))
	e.Apply("user", hooked.Object("v2beta1", "converted", "{length: long}"))
	file := ship(e, plain)
	wantEqual(t, "objects", finding(e, wantBlocked(e, "sync", file), report.DataLoss, "spec.length").Objects, []string{e.Namespace + "/converted"})

	e.Apply("user", hooked.Object("v1", "converted", "{size: long}"))
	hook.Down.Store(true)
	e.Source(done, "sync", file)
}
