package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestStatusPageOfLeaderAndStandby(t *testing.T) {
	e := harness.New(t)
	e.Source(done, "sync", e.WriteFile("old.yaml", fixture.YAML(e.Kind("Gadget"))))
	// The finding about a stray key quotes the key.
	e.WriteFile("crds.yaml", strings.Replace(fixture.YAML(e.Widget()), "spec:", "<script>: true\nspec:", 1))
	e.WriteConfig("sources: [{name: crds, wave: 3, local: {path: crds.yaml}}]")
	awaitPage := func(daemon *harness.Daemon, phrase string) (page string) {
		t.Helper()
		e.Eventually("the page says "+phrase, func() bool {
			_, page = daemon.Request(http.MethodGet, daemon.Address("ui"), "")
			return strings.Contains(page, phrase)
		})
		return page
	}

	leader := e.Start("--leader-elect", "--ui", "127.0.0.1:0")
	led := awaitPage(leader, "Last Ready")
	recorded := awaitPage(e.Start("--leader-elect", "--ui", "127.0.0.1:0"), "stands by")
	for _, page := range []string{led, recorded} {
		wantText(t, page, "Wave 3", e.Widget().Name(), "UnknownField", "&lt;script&gt;")
		if strings.Contains(page, "<script") {
			t.Errorf("markup reached the page:\n%s", page)
		}
	}
	wantText(t, recorded, "No longer in the config", "crdsync disown old")
	status, _ := leader.Request(http.MethodGet, leader.URL, "")
	wantEqual(t, "the page on the port for metrics", status, http.StatusNotFound)

	e.WriteConfig("sauces: []")
	wantText(t, awaitPage(leader, "The config is broken"), "sauces", e.Widget().Name())
}
