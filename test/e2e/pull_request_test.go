//go:build tools

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// workflowScript returns the commands of the recipe's steps that have a name. The others set the runner up.
func workflowScript(e *harness.Env) string {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	e.Must(yaml.Unmarshal([]byte(recipeFile(e, "pull-request/workflow.yaml")), &workflow))
	script := `KUBECONFIG_CONTENT=$(cat "$KUBECONFIG"); export KUBECONFIG=$PWD/kubeconfig BASE=main GITHUB_STEP_SUMMARY=summary.md` + "\n"
	for _, step := range workflow.Jobs["crds"].Steps {
		if step.Name != "" {
			script += step.Run + "\n"
		}
	}
	return script
}

func TestThePullRequestRecipe(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	widget := n.Widget().WithFields("size", "colour")
	const installed, harmless, harmful = "1.0.0", "1.1.0", "2.0.0"
	for version, crd := range map[string]fixture.CRD{installed: widget, harmless: widget.WithFields("size", "colour", "shape"), harmful: widget.WithFields("size")} {
		n.charts.Add(server.Chart(t, "widgets", version, map[string]string{
			"values.yaml": "crds: {install: true}", "templates/crds.yaml": "{{ if .Values.crds.install }}\n" + fixture.YAML(crd) + "{{ end }}",
		}))
	}
	n.charts.Add(server.Chart(t, "plain", "1.0.0", map[string]string{}))
	apps := func(name, source, more string) string {
		return fmt.Sprintf("{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system}, "+
			"spec: {path: ./apps/production, sourceRef: {kind: %s, name: flux-system}, %s}}", name, source, more)
	}
	release := func(version, more string) string {
		return strings.Replace(n.declaredRelease("widgets", version), "spec: {chart:", "spec: {values: {size: ours"+more+"}, chart:", 1)
	}
	base := map[string]string{
		"crdsync.yaml":                       recipeFile(t, "pull-request/crdsync.yaml"),
		"clusters/production/apps.yaml":      apps("apps", "GitRepository", ""),
		"apps/base/kustomization.yaml":       "resources: [others.yaml, release.yaml]",
		"apps/base/others.yaml":              n.declaredRepository() + n.declaredRelease("plain", "1.0.0"),
		"apps/base/release.yaml":             release(installed, ""),
		"apps/production/kustomization.yaml": "resources: [../base]",
	}
	const jsonPatch = "patches: [{target: {group: helm.toolkit.fluxcd.io, name: widgets}, patch: '- {op: replace, path: /spec/chart/spec/version, value: VERSION}'}]"
	ways := map[string]map[string]string{
		"in a base": {"apps/base/release.yaml": release("VERSION", "")},
		"in an overlay's patch": {
			"apps/production/kustomization.yaml": "{resources: [../base], patches: [{path: patch.yaml}]}", "apps/production/patch.yaml": n.declaredRelease("widgets", "VERSION"),
		},
		"in a JSON patch":                  {"apps/production/kustomization.yaml": "{resources: [../base], " + jsonPatch + "}"},
		"in a Flux Kustomization's patch":  {"clusters/production/apps.yaml": apps("apps", "GitRepository", jsonPatch)},
		"in a variable":                    {"apps/base/release.yaml": release("${WIDGETS}", ""), "clusters/production/apps.yaml": apps("apps", "GitRepository", "postBuild: {substitute: {WIDGETS: VERSION}}")},
		"of a release that is handed over": {"apps/base/release.yaml": release("VERSION", ", crds: {install: false}")},
	}

	terminal, script := n.Terminal("helm"), workflowScript(n.Env)
	checkOut := func(dir, version string, changes map[string]string) {
		n.Must(os.RemoveAll(filepath.Join(n.Dir, dir)))
		all := maps.Clone(base)
		maps.Copy(all, changes)
		for name, text := range all {
			n.WriteFile(filepath.Join(dir, name), strings.ReplaceAll(text, "VERSION", version))
		}
		terminal.Type(done, "git init --quiet "+dir)
	}
	review := func(exit int, version string, changes map[string]string) string {
		checkOut("new", version, changes)
		terminal.Type(exit, "rm -f summary.md\n"+script)
		return terminal.Type(done, "cat summary.md").Stdout
	}
	checkOut("old", installed, nil)
	synced := n.Report(done, "sync", "-c", "old/crdsync.yaml")
	wantEqual(t, "the releases", synced.Releases, report.Releases{Found: 2, Checked: 1, WithoutCRDs: 1})
	paint(n.Env)
	n.WriteConfig("sources: [{name: forgetful, follow: {helmRelease: '*/*'}}]")
	wantText(t, n.Expect(blocked, "plan", "--strict").Stderr, "no release was found")
	admin := *n.Env
	n.Apply("admin", n.Expect(done, "rbac", "--read-only", "--inventory-namespace", n.Namespace).Stdout+"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: crdsync}}")
	n.BecomeServiceAccount("crdsync")
	n.AwaitAuthorized("list", widget.Name())
	n.AwaitAuthorized("list", "configmaps")

	for name, changes := range ways {
		t.Log("a version", name)
		wantText(t, review(blocked, harmful, changes), "DataLoss", "spec.colour", "2 found, 1 checked, 1 without CRDs, 0 not followed")
		wantText(t, review(done, harmless, changes), "spec.shape", "1 to update")
	}

	t.Log("what is not looked at is not green")
	foreign := strings.Replace(apps("other", "OCIRepository", ""), "name: flux-system}, }", "name: other}}", 1)
	wantText(t, review(blocked, installed, map[string]string{"clusters/production/other.yaml": foreign}), "Kustomization flux-system/other", "1 not followed")
	terminal.Type(done, "crdsync plan -c new/crdsync.yaml")
	review(done, installed, map[string]string{"clusters/production/other.yaml": strings.Replace(foreign, "metadata: {", "metadata: {annotations: {crdsync.dev/follow: disabled}, ", 1)})
	checkOut("new", installed, map[string]string{"clusters/production/apps.yaml": ""})
	wantText(t, terminal.Type(failed, script).Stderr, "matches HelmRelease */*")
	wantPainted(&admin)

	t.Log("a release may switch its CRDs off only once Helm would keep them")
	admin.PatchCRD("helm", widget.Name(), fmt.Sprintf("metadata: {annotations: {helm.sh/resource-policy: null, meta.helm.sh/release-name: widgets, "+
		"meta.helm.sh/release-namespace: %s}, labels: {app.kubernetes.io/managed-by: Helm}}", n.Namespace))
	review(done, installed, nil)
	handedOver := ways["of a release that is handed over"]
	n.Must(shell(&admin, suggested(n, `first run: (.*)`, review(blocked, installed, handedOver))))
	review(done, installed, handedOver)
}
