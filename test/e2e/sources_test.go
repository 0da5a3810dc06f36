package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestNoCredentialLeaks(t *testing.T) {
	const password, wrongPassword = "c0rrect-h0rse", "wr0ng-h0rse"
	e := harness.New(t)
	repo, git, registry := server.NewChartRepo(t), server.NewGit(t), server.NewRegistry(t)
	repo.Add(server.Chart(t, "alfa", "1.0.0", map[string]string{"crds/crds.yaml": fixture.YAML(e.Kind("Alfa"))}))
	git.Commit(map[string]string{"crds.yaml": fixture.YAML(e.Kind("Bravo"))})
	pushWidgets(registry, e, "1.0.0", e.Widget())
	for _, s := range []*server.Server{repo.Server, git.Server, registry.Server} {
		s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if _, given, _ := r.BasicAuth(); given != password {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				http.Error(w, "refused "+given+" in "+r.Header.Get("Authorization"), http.StatusUnauthorized) // As careless servers do.
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	rotate := func(to string) {
		e.Apply("test", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: me, password: "+to+"}}")
	}
	rotate(wrongPassword)
	e.WriteConfig(`interval: 300ms
defaults: {auth: {secret: login}}
sources:
  - {name: helm, helm: {url: %s, chart: alfa}}
  - {name: git, git: {url: %s}}
  - {name: oci, oci: {url: %s}}`, repo.URL, git.URL, registry.URL("widgets"))

	d := e.Start("--ui", "127.0.0.1:0", "--log-level", "debug")
	var seen strings.Builder
	collect := func(state report.State) {
		for _, name := range []string{"helm", "git", "oci"} {
			e.AwaitState(name, state)
			awaitEvent(e, string(state), name)
			fmt.Fprintf(&seen, "%+v %v", *e.Inventory(name), e.Get(configMaps, "crdsync-"+name))
		}
		events, err := e.Core.CoreV1().Events(e.Namespace).List(t.Context(), metav1.ListOptions{})
		e.Must(err)
		_, metrics := d.Request(http.MethodGet, d.URL+"/metrics", "")
		_, page := d.Request(http.MethodGet, d.Address("ui"), "")
		fmt.Fprint(&seen, events, metrics, page, d.Log(), e.Run("plan"), e.Run("plan", "-o", "json"), e.Run("render"), e.Run("status", "-c", "crdsync.yaml"))
	}
	collect(report.Failed)
	rotate(password)
	collect(report.Ready)

	wantText(t, seen.String(), "login")
	for _, credential := range []string{password, wrongPassword} {
		for _, form := range []string{credential, base64.StdEncoding.EncodeToString([]byte("me:" + credential))} {
			if at := strings.Index(seen.String(), form); at >= 0 {
				t.Errorf("a credential was printed after: %s", seen.String()[max(at-200, 0):at])
			}
		}
	}
}

func TestSecretThatMayNotBeReadGivesTheRule(t *testing.T) {
	e := harness.New(t)
	becomeBlind(e)
	refused := e.Source(failed, "sync", server.NewRegistry(t).URL("widgets"), "--auth-secret", "login")
	wantText(t, refused.Error, "secrets", "resourceNames", "login")
}

func TestOversizedSourcesLeaveTheOthersAlone(t *testing.T) {
	e := harness.New(t)
	chart := func(name, template string) {
		e.WriteFile(name+"/Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}")
		e.WriteFile(name+"/templates/crd.yaml", template+"\n"+fixture.YAML(e.Kind("Never")))
	}
	chart("endless", "{{ range until 100000 }}{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}{{ end }}")
	chart("greedy", `{{ repeat 2000000000 "x" | len }}`)
	aliases := fixture.YAML(e.Kind("Never")) + "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	e.WriteFile("aliases.yaml", aliases)
	e.WriteFile("bomb.tgz", string(server.TarGz(t, map[string]string{"crds.yaml": strings.Repeat("\n", 32<<20)})))
	ship(e, e.Widget())
	e.WriteConfig(`limits: {renderTime: 15s, unpacked: 16Mi}
sources:
  - {name: endless, local: {path: endless}}
  - {name: greedy, local: {path: greedy}}
  - {name: aliases, local: {path: aliases.yaml}}
  - {name: bomb, local: {path: bomb.tgz}}
  - {name: crds, local: {path: crds.yaml}}`)

	e.Start()
	e.AwaitState("crds", report.Ready)
	for name, limit := range map[string]string{"endless": "renderTime", "greedy": "renderMemory", "aliases": "alias", "bomb": "unpacked"} {
		wantText(t, e.AwaitState(name, report.Failed).Error, limit)
	}
	drift(e, e.Widget())
}
