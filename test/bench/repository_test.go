package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/test/server"
)

// fluxRepository has a folder and a Kustomization for each release, in namespaces of ten, under one Kustomization that patches them all.
// The folder all is a kustomization of every one of those resources.
func fluxRepository(b *testing.B, releases int) string {
	const kustomization = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s}\nspec:\n" +
		"  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}\n  path: %s\n  %s\n"
	files := map[string]string{".git/HEAD": "", "all/kustomization.yaml": "resources:\n- ../cluster/apps.yaml\n", "cluster/apps.yaml": fmt.Sprintf(kustomization, "apps", "apps",
		`patches: [{target: {kind: Kustomization}, patch: "- {op: add, path: /spec/patches, value: [{target: {kind: HelmRelease}, patch: '- {op: add, path: /spec/timeout, value: 5m}'}]}"}]`)}
	for i := range releases {
		name, namespace := fmt.Sprintf("app%d", i), fmt.Sprintf("team%d", i/10)
		group, dir := "apps/"+namespace+"/kustomization.yaml", "apps/"+namespace+"/"+name
		if files[group] == "" {
			files[group] = "namespace: " + namespace + "\nresources:\n"
			files["all/kustomization.yaml"] += "- ../apps/" + namespace + "\n"
		}
		files[group] += "- " + name + "/ks.yaml\n"
		files["all/kustomization.yaml"] += "- ../" + dir + "/app\n"
		files[dir+"/ks.yaml"] = fmt.Sprintf(kustomization, name, dir+"/app", "targetNamespace: "+namespace+"\n  postBuild: {substitute: {DOMAIN: example.com}}")
		files[dir+"/app/kustomization.yaml"] = "resources: [chart.yaml, release.yaml]"
		files[dir+"/app/chart.yaml"] = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: " + name + "}\nspec: {url: 'oci://example.com/chart', ref: {tag: 1.0.0}}"
		files[dir+"/app/release.yaml"] = fmt.Sprintf("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: %[1]s}\n"+
			"spec:\n  chartRef: {kind: OCIRepository, name: %[1]s}\n  values: {replicas: 2, ingress: {hosts: ['%[1]s.${DOMAIN}']}}", name)
	}
	return server.WriteFiles(b, b.TempDir(), files)
}

func BenchmarkRepository(b *testing.B) {
	timed := func(work func()) cost {
		started := time.Now()
		work()
		return cost{wall: time.Since(started)}
	}
	find := func(root string, releases int) func() {
		return func() {
			glob := config.Source{Name: "all", Follow: &config.Follow{HelmRelease: "*/*", Path: filepath.Join(root, "cluster")}}
			if members := source.NewLoader(source.Options{CacheDir: b.TempDir()}).Expand(b.Context(), []config.Source{glob}); len(members) != releases {
				b.Fatalf("found %d releases of %d: %v", len(members), releases, members[0].Err)
			}
		}
	}
	small, large := fluxRepository(b, 100), fluxRepository(b, 1000)
	var builds, hundreds, thousands series
	for turn := range turns {
		builds[turn] = timed(func() {
			if output, err := exec.CommandContext(b.Context(), "kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", filepath.Join(small, "all")).CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, output)
			}
		})
		hundreds[turn], thousands[turn] = timed(find(small, 100)), timed(find(large, 1000))
	}
	row("one kustomize build of 100", builds.median().wall.Round(time.Millisecond))
	row("finding 100", hundreds.median().wall.Round(time.Millisecond))
	row("finding 1,000", thousands.median().wall.Round(time.Millisecond))
	row("100, of the build's time", factors(hundreds, builds, wallTime)+" (target: under 5)")
	row("1,000, of 100's time", factors(thousands, hundreds, wallTime)+" (target: at most 12)")
}
