//go:build tools

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// helmUser has run "helm repo add shop".
type helmUser struct {
	harness.Terminal
	charts *server.ChartRepo
}

func newHelmUser(e *harness.Env, program string) helmUser {
	e.Environ = append(e.Environ, "HELM_NAMESPACE="+e.Namespace)
	return helmUser{e.Terminal(program), server.NewChartRepo(e.TB)}
}

func withEachHelm(t *testing.T, test func(helmUser)) {
	t.Parallel()
	for name, program := range harness.HelmPrograms {
		t.Run(name, func(t *testing.T) { test(newHelmUser(harness.New(t), program)) })
	}
}

// publish returns the path of the chart "widgets", whose ConfigMap tells what Helm has deployed.
func (u helmUser) publish(version string, files map[string]string) string {
	u.Helper()
	files["templates/running.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {version: '{{ .Chart.Version }}', size: '{{ .Values.size }}'}}"
	packed := server.Chart(u.TB, "widgets", version, files)
	u.charts.Add(packed)
	return u.WriteFile("widgets-"+version+".tgz", string(packed))
}

func (u helmUser) updateRepository() {
	u.Helper()
	u.Type(done, "helm repo add --force-update shop "+u.charts.URL+" && helm repo update")
}

// wantRunning also wants the release to have kept its own value.
func (u helmUser) wantRunning(version string) {
	u.Helper()
	wantEqual(u, "what Helm has deployed", u.Get(corev1.SchemeGroupVersion.WithResource("configmaps"), "widgets").Object["data"], any(map[string]any{"version": version, "size": "ours"}))
}

func (u helmUser) wantNoCRDWritten(exit int, script string) (result harness.Result) {
	u.Helper()
	wantEqual(u, "the writes of CRDs", len(harness.Writes(u.Audit(func() { result = u.Type(exit, script) }), crdResource)), 0)
	return result
}

func TestHelmUpgradeDoesTheCRDs(t *testing.T) {
	withEachHelm(t, func(u helmUser) {
		widget, gadget := u.Widget().WithFields("size", "colour"), u.Kind("Gadget")
		grown := widget.WithFields("size", "colour", "shape")
		objects := grown.Object("v1", "round", "{shape: round}") + "\n---\n" + gadget.Object("v1", "new", "{}")
		u.publish("1.0.0", map[string]string{"crds/crds.yaml": fixture.YAML(widget)})
		u.publish("2.0.0", map[string]string{"crds/crds.yaml": fixture.YAML(grown, gadget), "templates/objects.yaml": objects})
		u.updateRepository()
		u.Type(done, "helm install widgets shop/widgets --version 1.0.0 --set size=ours")
		paint(u.Env)
		wantText(u, u.Type(failed, "helm upgrade widgets shop/widgets").Stderr, "no matches for kind")

		u.Log("a dry run plans, and what Helm would refuse writes nothing")
		wantText(u, u.Try("crdsync helm upgrade widgets shop/widgets --dry-run").Stderr, "Plan: 1 to create, 1 to update")
		for arguments, phrase := range map[string]string{
			"upgrade widgets shop/widgets --wiat": "unknown flag", "upgrade widget shop/widgets": "--install", "install widgets shop/widgets": "exists already",
			"upgrade widgets shop/widgets --adopt": "goes before upgrade", "upgrade widgets shop/widgets -f absent.yaml": "absent.yaml",
			"upgrade widgets shop/widgets --timeout 300": "missing unit", "upgrade widgets shop/widgets -o jsno": "jsno",
			"upgrade widgets shop/widgets --dry-run server": "--dry-run=server", "upgrade widgets shp/widgets": `did you mean "shop/widgets"`,
			"upgrade --install widgets shop/widgets -n absent": "--create-namespace",
		} {
			wantText(u, u.wantNoCRDWritten(failed, "crdsync helm "+arguments).Stderr, phrase)
		}
		wantEqual(u, "the fields", specFields(u.Env, widget.Name()), []string{"colour", "size"})

		u.Log("both get the newest version of Helm's copy of the index")
		u.publish("3.0.0", map[string]string{"templates/crds.yaml": fixture.YAML(grown, gadget), "templates/objects.yaml": objects})
		upgraded := u.Type(done, "crdsync helm upgrade widgets shop/widgets -o json")
		wantText(u, upgraded.Stderr, "--version 2.0.0 added")
		wantEqual(u, "whether Helm's output is left alone", json.Valid([]byte(upgraded.Stdout)), true)
		u.wantRunning("2.0.0")
		wantSpec(u.Env, grown, "v1", "round", "{shape: round}")
		u.wantNoCRDWritten(done, "crdsync helm upgrade widgets shop/widgets")

		u.Log("the CRDs move into the templates, and stay the release's")
		u.publish("4.0.0", map[string]string{"templates/crds.yaml": fixture.YAML(grown.WithFields("size", "colour", "shape", "tone"), gadget)})
		u.publish("5.0.0", map[string]string{"templates/crds.yaml": fixture.YAML(grown.WithFields("size"), gadget)})
		u.updateRepository()
		u.Type(done, "crdsync helm upgrade widgets shop/widgets --version 3.0.0")
		wantEqual(u, "whether there is a note", strings.Contains(u.Type(done, "crdsync helm upgrade widgets shop/widgets --version 4.x").Stderr, "Note"), false)
		u.Type(done, "helm rollback widgets")
		u.wantRunning("3.0.0")

		wantText(u, u.wantNoCRDWritten(failed, "crdsync helm install second shop/widgets --version 4.0.0").Stderr, "belongs to the Helm release "+u.Namespace+"/widgets")
		wantText(u, u.Type(done, "crdsync diff helm://$NS/widgets shop/widgets --version 4.0.0").Stdout, "spec.tone")

		u.Log("Helm does not run if a value would be lost, forward or back")
		wantText(u, u.Type(blocked, "crdsync helm upgrade widgets shop/widgets").Stderr, "DataLoss", "spec.colour", "Helm did not run")
		u.wantRunning("3.0.0")
		u.Type(done, "crdsync helm upgrade widgets shop/widgets --version 4.0.0")
		u.Create("shop", grown.Object("v1", "dark", "{tone: dark}"))
		wantText(u, u.Type(blocked, "crdsync helm upgrade widgets shop/widgets --version 3.0.0").Stderr, "spec.tone")
		wantSpec(u.Env, grown, "v1", "dark", "{tone: dark}")
		wantPainted(u.Env)
		wantText(u, u.Type(blocked, "crdsync diff shop/widgets --old-version 4.0.0 --new-version 5.0.0").Stdout, "FieldRemoved spec.colour")
	})
}

func TestTheCRDsAreRenderedWithHelmsValues(t *testing.T) {
	withEachHelm(t, func(u helmUser) {
		described := u.Widget().WithFields("size: {type: string, description: VALUES}")
		template := strings.Replace(fixture.YAML(described), "VALUES", `{{ dict "values" .Values "upgrade" .Release.IsUpgrade "api" (.Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1/FlowSchema") | toJson | quote }}`, 1)
		first := u.publish("1.0.0", map[string]string{"values.yaml": "{size: small, old: 1, nested: {a: 1, b: 2}}", "templates/crd.yaml": template})
		u.publish("2.0.0-rc.1", map[string]string{"values.yaml": "{size: medium, new: 2, nested: {a: 3, c: 4}}", "templates/crd.yaml": template})
		u.updateRepository()
		u.WriteFile("a.yaml", "size: a\nlist: [1, 2]\nnested: {b: null}")
		u.WriteFile("b.yaml", "size: b\r\nratio: 1.10\r\n")
		for _, command := range []string{
			"install widgets " + first + " -f a.yaml,b.yaml --set list[1]=3 --set-string ratio=2 --set-json 'json={\"k\":[null]}' --set-file file=a.yaml --set-literal 'literal=a,b=c'",
			"upgrade widgets shop/widgets",
			"upgrade widgets shop/widgets --devel --reuse-values --set nested.d=5",
			"upgrade widgets widgets --repo " + u.charts.URL + " --version 2.0.0-rc.1 --reset-then-reuse-values --set size=null",
			"upgrade widgets shop/widgets --devel -f - -f <(echo 'piped: 1') --values=<(echo 'piped: 2') -f " + u.charts.Put("values.yaml", []byte("fetched: true")) + " <<<'stdin: yes'",
			"upgrade widgets shop/widgets --devel --reset-values",
		} {
			u.Type(done, "crdsync helm "+command)
			// Helm writes the CRD after crdsync has, and any difference would be one more generation.
			live := u.CRD(described.Name())
			wantEqual(u, "the generation after "+command, live.Generation, u.Inventory("widgets").CRDs[live.Name].Generation)
			stored, err := u.Helm().Manifest("widgets")
			u.Must(err)
			wantText(u, stored, strconv.Quote(crdspec.Schema(live, "v1").Properties["spec"].Properties["size"].Description))
			if strings.Contains(command, "stdin") {
				wantText(u, stored, `\"piped\":2`, `\"stdin\":true`, `\"fetched\":true`)
			}
		}
	})
}

func TestHelmUpgradeAdoptsOnlyWhatIsTheReleases(t *testing.T) {
	u := newHelmUser(harness.New(t), "helm3")
	inSubchart := func(crds ...fixture.CRD) map[string]string {
		return map[string]string{"charts/crds/Chart.yaml": "{apiVersion: v2, name: crds, version: 1.0.0}", "charts/crds/crds/crds.yaml": fixture.YAML(crds...)}
	}
	publish := func(version string, crds ...fixture.CRD) string {
		files := inSubchart(crds...)
		files["Chart.yaml"] = "{apiVersion: v2, name: widgets, version: " + version + ", dependencies: [{name: crds, version: 1.0.0}]}"
		return u.publish(version, files)
	}
	widget, foreign, equal := u.Widget(), u.Kind("Foreign"), u.Kind("Equal")
	u.Create("kubectl", fixture.YAML(foreign.WithFields("theirs"), equal))
	first, second := publish("1.0.0", widget, foreign), publish("2.0.0", widget.WithFields("size", "added"), foreign, equal)
	u.Type(done, "helm install widgets "+first)

	refusal := u.wantNoCRDWritten(blocked, "crdsync helm upgrade widgets "+second).Stderr
	wantText(t, refusal, "Blocked: NotAdopted\n    "+foreign.Name()+"\n    The CRD exists")
	u.Type(done, "crdsync helm --exclude 'foreigns.*' upgrade widgets "+second)
	wantEqual(t, "the fields", [][]string{specFields(u.Env, widget.Name()), specFields(u.Env, foreign.Name())}, [][]string{{"added", "size"}, {"theirs"}})
	wantEqual(t, "the labels of a CRD that needed no write", len(u.CRD(equal.Name()).Labels), 0)

	t.Log("another release of the chart shares its CRDs, and keeps the newer ones, wherever the chart lies")
	older := u.Type(done, "tar -xzf "+first+" && crdsync helm --exclude 'foreigns.*' install older ./widgets --post-renderer cat")
	wantText(t, older.Stderr, "KeptNewer", "warning: --post-renderer may change the CRDs")
	wantText(t, u.Type(done, "crdsync init").Stdout, "synced from a local chart")
	wantEqual(t, "the fields", specFields(u.Env, widget.Name()), []string{"added", "size"})
}

func TestAnUpgradeThatWouldDeleteACRDWithObjectsIsStopped(t *testing.T) {
	withEachHelm(t, func(u helmUser) {
		widget, unused := u.Widget().WithFields("size", "colour"), u.Kind("Unused")
		chart := u.publish("1.0.0", map[string]string{"templates/crds.yaml": "{{ if not .Values.off }}\n" + fixture.YAML(widget, unused) + "{{ end }}"})
		u.Type(done, "helm install widgets "+chart+" --set size=ours")
		paint(u.Env)
		upgrade := "crdsync helm upgrade widgets " + chart + ` --reuse-values --set off=true`
		refusal := u.Type(blocked, upgrade).Stderr
		wantEqual(u, "whether the CRD without objects is named", strings.Contains(refusal, unused.Name()), false)
		u.Type(done, suggested(u, `first run: (.*)`, refusal)+"\n"+upgrade)
		wantPainted(u.Env)
		u.wantRunning("1.0.0")
	})
}

func TestHelmsFlagsChooseTheClusterAndTheLogin(t *testing.T) {
	e := harness.New(t)
	u := helmUser{Terminal: e.Terminal("helm")}
	registry := server.NewRegistry(t)
	pushWidgets(registry, e, "1.0.0", e.Widget())
	u.charts = server.NewChartRepo(t)
	u.charts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, password, _ := r.BasicAuth(); password != secretValue {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
	u.publish("1.0.0", map[string]string{})
	u.publish("2.0.0", map[string]string{"crds/crds.yaml": fixture.YAML(e.Kind("Gadget"))})
	const elsewhere = `kubeconfig=$KUBECONFIG; export KUBECONFIG=absent; `

	wantText(t, u.Type(done, elsewhere+`crdsync --kubeconfig $kubeconfig helm -n $NS upgrade -i pulled `+registry.URL("widgets")+" --plain-http").Stderr, "--version 1.0.0", "1 created")
	login := ` widgets --repo ` + u.charts.URL + ` --kubeconfig=$kubeconfig -n $NS --username me --password ` + secretValue
	plain := u.Type(done, elsewhere+`crdsync helm install --version 1.0.0 -g`+login)
	wantEqual(t, "whether a chart without CRDs is reported on", strings.Contains(plain.Stderr, "Ready"), false)
	printed := u.Try(elsewhere + `crdsync helm install private --labels owner=reserved` + login)
	wantText(t, printed.Stderr, "1 created", "reserved label")
	wantEqual(t, "whether the password was printed", strings.Contains(printed.String()+plain.String(), secretValue), false)
	wantEqual(t, "the exit status, which is Helm's", printed.Exit, failed)
}

func TestThePluginInstallsFromItsPackage(t *testing.T) {
	t.Parallel()
	e := harness.Shared(t)
	archive := filepath.Join(e.Dir, "helm-crdsync-1.2.3-linux-amd64.tgz")
	pack := exec.CommandContext(t.Context(), filepath.Join(repositoryRoot, "deploy/helm-plugin/package.sh"), e.Command().Path, "1.2.3", archive)
	pack.Env = append(os.Environ(), "GZIP=-1")
	if output, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	_, section, _ := strings.Cut(readFromRepository(e, "docs/helm.md"), "## The plugin")
	install := suggested(e, "(?s)```sh\n(.*?)```", section)
	for name, program := range harness.HelmPrograms {
		t.Run(name, func(t *testing.T) {
			u := newHelmUser(harness.Shared(t), program)
			wantText(t, u.Type(done, "ln -s "+archive+" .\n"+install+"helm plugin list").Stdout, "crdsync", "1.2.3")
			chart := u.publish("1.0.0", map[string]string{"templates/crds.yaml": fixture.YAML(u.Widget()), "templates/one.yaml": u.Widget().Object("v1", "one", "{}")})
			u.Type(done, "unset HELM_NAMESPACE; helm crdsync --inventory-namespace $NS upgrade --install widgets "+chart+" -n $NS --set size=ours")
			u.wantRunning("1.0.0")
		})
	}
}

func TestTheGettingStartedPage(t *testing.T) {
	e := corpusEnv(t)
	u := helmUser{e.Terminal("helm3"), server.NewChartRepo(t)}
	for _, version := range []string{"2.0.0", "2.2.0", "2.20.2"} {
		u.charts.Add(readEntry(e, "keda", version))
	}
	// A block of commands may be followed by one with what they print, in which … stands for any text.
	page := strings.ReplaceAll(readFromRepository(e, "docs/getting-started.md"), "https://kedacore.github.io/charts", u.charts.URL)
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n\n(?:```\n(.*?)```)?").FindAllStringSubmatch(page, -1)
	if len(steps) < 4 {
		t.Fatalf("found %d steps", len(steps))
	}
	for _, step := range steps {
		printed := strings.Join(strings.Fields(u.Type(done, "exec 2>&1\n"+step[1]).Stdout), " ")
		for part := range strings.SplitSeq(strings.Join(strings.Fields(step[2]), " "), "…") {
			wantText(t, printed, strings.TrimSpace(part))
		}
	}
}
