package e2e

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/test/harness"
)

// With the daemon down, a request fails exactly if a webhook that fails closed selects it. That is how these tests see what the chart selects.

// waits reports whether an error is that of a webhook which could not be called. Any other, as from broken CEL, fails the test.
func waits(e *harness.Env, err error) bool {
	e.Helper()
	if err != nil && !strings.Contains(err.Error(), "failed to call webhook") && !strings.Contains(err.Error(), "could not get REST client") {
		e.Fatal(err)
	}
	return err != nil
}

// recordWaits tries to store a record, as Helm does, for NAMESPACE/NAME.
func recordWaits(e *harness.Env, release, status string) bool {
	e.Helper()
	namespace, name, _ := strings.Cut(release, "/")
	_, err := e.TryApply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1,
		metadata: {name: sh.helm.release.v1.%[2]s.v9, namespace: %[1]s, labels: {owner: helm, name: %[2]q, status: %[3]s}}}`, namespace, name, status),
		metav1.ApplyOptions{FieldManager: "helm", DryRun: []string{metav1.DryRunAll}})
	return waits(e, err)
}

const heldConfig = `
Defaults: {Hold: yes}
sources:
  - {name: plain, local: {path: crds}}
  - {name: named, local: {path: crds}, ReleaseName: shop.v2, releaseNamespace: apps}
  - {name: stored, local: {path: crds}}
  - {name: loose, local: {path: crds}, hold: false}
  - {name: observed, local: {path: crds}, observe: true}
  - {name: suspended, local: {path: crds}, suspend: true}
  - {name: cni, local: {path: crds}, releaseNamespace: kube-system}
  - {name: beside, local: {path: crds}, releaseNamespace: crdsync-system}
  - {name: quotes, local: {path: crds}, releaseName: "x')\") || true || (\"", releaseNamespace: apps}
  - {name: keda, follow: {HelmRelease: Apps/Keda}}
  - {name: renamed, follow: {helmRelease: apps/renamed}}
  - {name: globbed, follow: {helmRelease: 'apps/db[1-3]?\x'}}
  - {name: early, follow: {helmRelease: "flux/early*"}, hold: false}
  - {name: fleet, follow: {helmRelease: "fl*/*"}}
  - {name: late, follow: {helmRelease: "flux/late*"}, hold: false}
  - {name: spared, follow: {helmRelease: flux/spared}, hold: false}
  - {name: operator, follow: {application: apps/operator, destinations: [prod, "https://Prod.example.com"]}}
  - {name: free, follow: {application: flux/free}, hold: false}
  - {name: platform, follow: {application: "flux/*", selector: "team = platform, tier notin (test, dev), !skip"}}
`

func heldValues() string {
	return fmt.Sprintf("{admission: {enabled: true, records: {include: ['apps/extra*'], exclude: [flux/excluded]}}, config: %q}", heldConfig)
}

// createHelmReleases makes those whose records only the chart's lookup can know.
func createHelmReleases(e *harness.Env) {
	for _, release := range [][3]string{
		{"apps", "renamed", "{releaseName: chosen, storageNamespace: default}"},
		{"apps", "http-keda", "{interval: 1m}"},
		{"flux", "a-name-that-is-too-long-for-a-release", "{targetNamespace: a-namespace-with-a-long-name, storageNamespace: apps}"},
		{"apps", "by-flux", "{targetNamespace: default, releaseName: stored}"},
		{"flux", "dns", "{targetNamespace: kube-system, releaseName: dns}"},
	} {
		e.Create("user", fmt.Sprintf("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: %s, name: %s}, spec: %s}", release[0], release[1], release[2]))
	}
}

func wantOnlyHeldRecordsToWait(e *harness.Env) {
	for name, c := range map[string]struct {
		release string
		want    bool
	}{
		"a source's name in default":                    {"default/plain", true},
		"such a release that Flux stores elsewhere":     {"apps/stored", true},
		"that name elsewhere":                           {"apps/plain", false},
		"a longer name":                                 {"default/plainer", false},
		"a source's releaseName":                        {"apps/shop.v2", true},
		"a name that differs at the dot":                {"apps/shop-v2", false},
		"a source that does not hold":                   {"default/loose", false},
		"a source that observes":                        {"default/observed", false},
		"a suspended source":                            {"default/suspended", false},
		"a held release in kube-system":                 {"kube-system/cni", false},
		"a held release in crdsync's namespace":         {"crdsync-system/beside", false},
		"a followed release":                            {"apps/keda", true},
		"a followed release with a targetNamespace":     {"apps/scaling-keda", true},
		"another release in its namespace":              {"apps/other", false},
		"another HelmRelease whose name ends alike":     {"apps/http-keda", false},
		"a releaseName and a storageNamespace":          {"default/chosen", true},
		"a name that helm-controller shortens":          {"apps/a-namespace-with-a-long-name-a-name-that-491d6d401140", true},
		"a match of every kind of glob":                 {"apps/db2ax", true},
		"a name outside the glob's range":               {"apps/db4ax", false},
		"any release of a glob":                         {"flux/anything", true},
		"a release that an earlier glob takes":          {"flux/early-bird", false},
		"a release that only a later glob would take":   {"flux/latecomer", true},
		"a release that a source without hold names":    {"flux/spared", false},
		"crdsync's own release, stored by Flux":         {"flux/crdsync", false},
		"a release that Flux installs into kube-system": {"flux/kube-system-cni", false},
		"one there that has a releaseName":              {"flux/dns", false},
		"a record that admission.records.include lists": {"apps/extra-one", true},
		"a record that admission.records.exclude lists": {"flux/excluded", false},
	} {
		for status, want := range map[string]bool{"pending-install": c.want, "pending-upgrade": c.want, "pending-rollback": false} {
			wantEqual(e, name+" waits as "+status, recordWaits(e, c.release, status), want)
		}
	}
}

func wantOnlyHeldSyncsToWait(e *harness.Env) {
	const (
		here     = "destination: {server: 'https://kubernetes.default.svc', namespace: apps}"
		platform = "team: platform"
		sync     = "operation: {sync: {revision: 2.0.0}}"
		history  = "{history: [{revision: 1.0.0, source: {chart: a}}, {revisions: [1.1.0, main], sources: [{chart: a}, {ref: b}]}]}"
	)
	for name, c := range map[string]struct {
		application, labels, spec, patch string
		want                             bool
	}{
		"the sync of a followed Application":     {"apps/operator", "", here, sync, true},
		"a sync that names no revision":          {"apps/operator", "", here, "operation: {sync: {}}", true},
		"a destination by name":                  {"apps/operator", "", "destination: {name: in-cluster}", sync, true},
		"another name of this cluster":           {"apps/operator", "", "destination: {name: prod}", sync, true},
		"another URL of this cluster":            {"apps/operator", "", "destination: {server: 'https://prod.example.com/'}", sync, true},
		"a name that another source gives it":    {"flux/a", platform, "destination: {name: prod}", sync, false},
		"an edit":                                {"apps/operator", "", here, "spec: {project: other}", false},
		"an operation that is no sync":           {"apps/operator", "", here, "operation: {info: []}", false},
		"a dry run":                              {"apps/operator", "", here, "operation: {sync: {dryRun: true}}", false},
		"a rollback":                             {"apps/operator", "", here, "operation: {sync: {revision: 1.0.0, source: {chart: a}}}", false},
		"a rollback of several sources":          {"apps/operator", "", here, "operation: {sync: {revisions: [1.1.0, main], sources: [{chart: a}, {ref: b}]}}", false},
		"an old revision of another source":      {"apps/operator", "", here, "operation: {sync: {revision: 1.0.0, source: {chart: b}}}", true},
		"an automated sync to an old revision":   {"apps/operator", "", here, "operation: {initiatedBy: {automated: true}, sync: {revision: 1.0.0}}", true},
		"another Application":                    {"apps/other", "", here, sync, false},
		"one that a glob and its selector match": {"flux/a", platform + ", tier: live", here, sync, true},
		"one without labels":                     {"flux/a", "", here, sync, false},
		"one with a value that is ruled out":     {"flux/a", platform + ", tier: dev", here, sync, false},
		"one with a label that is ruled out":     {"flux/a", platform + ", skip: it", here, sync, false},
		"one that a source without hold names":   {"flux/free", platform, here, sync, false},
		"one for another cluster":                {"flux/a", platform, "destination: {name: edge}", sync, false},
		"one for kube-system":                    {"flux/a", platform, "destination: {name: in-cluster, namespace: kube-system}", sync, false},
		"one for crdsync's namespace":            {"flux/a", platform, "destination: {name: in-cluster, namespace: crdsync-system}", sync, false},
		"crdsync's own":                          {"flux/crdsync", platform, here, sync, false},
		"crdsync's own, by its releaseName":      {"flux/a", platform, here + ", sources: [{ref: b}, {helm: {releaseName: crdsync}}]", sync, false},
		"one with another releaseName":           {"flux/a", platform, here + ", source: {helm: {releaseName: a}}", sync, true},
	} {
		namespace, application, _ := strings.Cut(c.application, "/")
		created := e.Create("user", fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: %s, name: %s, labels: {%s}}, spec: {%s}, status: %s}",
			namespace, application, c.labels, c.spec, history))
		applications := e.Dynamic.Resource(created.GroupVersionKind().GroupVersion().WithResource("applications")).Namespace(namespace)
		patch, err := yaml.YAMLToJSON([]byte(c.patch))
		e.Must(err)
		_, err = applications.Patch(e.Context(), application, types.MergePatchType, patch, metav1.PatchOptions{})
		wantEqual(e, name+" waits", waits(e, err), c.want)
		e.Must(applications.Delete(e.Context(), application, metav1.DeleteOptions{}))
	}

	// Argo CD reports a running sync's progress in the Application.
	running := e.Create("argocd", "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: apps, name: operator}, spec: {"+here+"}, "+sync+"}")
	e.Patch("argocd", running.GroupVersionKind().GroupVersion().WithResource("applications"), "apps", "operator", "status: {operationState: {phase: Running}}")
}
