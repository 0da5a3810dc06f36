package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// An ordinary route: two rules, with matches, a filter and weighted backends.
const httpRoute = `{"hostnames":["shop.example.com"],"parentRefs":[{"name":"gateway","namespace":"edge","sectionName":"https"}],"rules":[
{"matches":[{"path":{"type":"PathPrefix","value":"/api"},"headers":[{"name":"version","value":"2"}]}],
 "filters":[{"type":"RequestHeaderModifier","requestHeaderModifier":{"add":[{"name":"x-tier","value":"api"}]}}],
 "backendRefs":[{"name":"api","port":8080,"weight":90},{"name":"api-canary","port":8080,"weight":10}]},
{"matches":[{"path":{"type":"PathPrefix","value":"/"}}],"backendRefs":[{"name":"web","port":80}]}]}`

func BenchmarkGatewayUpgrade(b *testing.B) {
	const routes = 2000
	from, to := corpus.Get(b, "gateway-api-standard", "v1.2.0"), corpus.Get(b, "gateway-api-standard", "v1.6.1")
	bn := newBench(b)
	bn.Store(fixture.CRD{Kind: "HTTPRoute", Group: "gateway.networking.k8s.io"}, "v1", routes, httpRoute)
	bn.crdsync(0, "sync", from.File, "--path", from.Path, "--name", "gateway-api")
	args := []string{"plan", to.File, "--path", to.Path, "--name", "gateway-api"}
	var ours, released series
	for turn := range turns {
		ours[turn], released[turn] = bn.crdsync(0, args...), bn.release(0, args...)
	}
	row(fmt.Sprintf("plan over %d routes", routes), ours.median())
	row("the release's", released.median())
	row("CPU, of the release's", factors(ours, released, cpuTime)+" (target: at most 0.25)")
}

func BenchmarkMigration(b *testing.B) {
	const objects = 2000
	bn := newBench(b)
	for i, run := range []func(int, ...string) cost{bn.crdsync, bn.release} {
		crd, name := bn.Kind(fmt.Sprint("Widget", i)), []string{"ours", "released"}[i]
		bn.Store(crd, "v1", objects, `{"size":"large"}`)
		run(0, "sync", bn.WriteFile(name+".yaml", fixture.YAML(crd)))
		file := bn.WriteFile(name+".yaml", fixture.YAML(crd.With(fixture.Version{Name: "v2"})))
		var migration cost
		writes := harness.Writes(bn.Audit(func() { migration = run(0, "sync", file, "--migrate", "--allow", "VersionInUse") }), crd.Resource("").Resource)
		row(name, migration)
		row(name+", writes for each object", fmt.Sprintf("%.2f (target: at most 1.1)", float64(len(writes))/objects))
	}
}

func BenchmarkLargeObjects(b *testing.B) {
	const (
		objects = 500
		parts   = "parts: {type: array, items: {type: object, properties: {name: {type: string}, count: {type: integer}}}}"
		part    = `{"name":"a-part-of-the-whole","count":12},`
	)
	for name, spec := range map[string]string{
		"text":  fmt.Sprintf(`{"colour":"red","size":%q}`, strings.Repeat("x", 1e6)),
		"items": fmt.Sprintf(`{"colour":"red","parts":[%s{}]}`, strings.Repeat(part, int(1e6)/len(part))),
	} {
		b.Run(name, func(b *testing.B) {
			bn := newBench(b, "watch-cache=false") // The server would hold them all, decoded.
			crd := bn.Widget().WithFields("size", "colour", parts)
			bn.Store(crd, "v1", objects, spec)
			bn.crdsync(0, "sync", bn.WriteFile("crds.yaml", fixture.YAML(crd)))
			file := bn.WriteFile("crds.yaml", fixture.YAML(crd.WithFields("size", parts)))
			if found := bn.Source(3, "plan", file).Findings[0]; found.Count != objects {
				b.Fatalf("the check found %d objects of %d: %s", found.Count, objects, found.Message)
			}
			row("check of 500 objects of 1 MB", fmt.Sprint(bn.crdsync(3, "plan", file), " (target: under 256 MiB)"))
			// With the items, the release's one page would take several gigabytes in each process.
			if name == "text" {
				row("the release's", bn.release(3, "plan", file))
			}
		})
	}
}
