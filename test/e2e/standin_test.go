package e2e

import (
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestWhatIsLeftOfALinkIsNoRemoval(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	e.WriteFile("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	e.WriteFile("shop/crds/gadgets.yaml", fixture.YAML(e.Kind("Gadget")))
	sync := func(exit int, widgets string) report.Source {
		e.WriteFile("shop/crds/widgets.yaml", widgets)
		return e.Source(exit, "sync", "./shop", "--prune", "--prune-after", "0s")
	}
	sync(done, fixture.YAML(widget))
	uid := e.CRD(widget.Name()).UID

	wantText(t, sync(failed, "../../config/crd/widgets.yaml").Error, "crds/widgets.yaml", "only a path")
	wantText(t, sync(failed, "\x1f\x8b\x08\x00").Error, "crds/widgets.yaml", "is binary data")
	wantEqual(t, "the CRD's UID", e.CRD(widget.Name()).UID, uid)

	wantEqual(t, "the action on a real removal", actions(sync(done, "# Widgets are gone.\n"))[widget.Name()], report.Prune)
}
