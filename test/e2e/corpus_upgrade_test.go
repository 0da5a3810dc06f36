package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

const psmdb = "perconaservermongodbs.psmdb.percona.com"

func mongoDB(version, name, extra string) string {
	return fmt.Sprintf(`{apiVersion: psmdb.percona.com/%s, kind: PerconaServerMongoDB, metadata: {name: %s},
    spec: {image: mongodb, replsets: [{name: rs0, size: 3}], %s}}`, version, name, extra)
}

const scaledObject = `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: checkout},
  spec: {scaleTargetRef: {name: checkout}, triggers: [{type: cron, metadata: {timezone: UTC}}]}}`

func TestVictoriaMetricsFromARegistry(t *testing.T) {
	const chart = "victoria-metrics-k8s-stack"
	e := corpusEnv(t)
	installAs(e, "helmwave", chart, "0.19.4")
	agents := resourceOf("vmagents.operator.victoriametrics.com", "v1beta1")
	e.Create("helmwave", "{apiVersion: operator.victoriametrics.com/v1beta1, kind: VMAgent, metadata: {name: agent}, spec: {remoteWrite: [{url: a}]}}")
	e.Patch("vm-operator", agents, e.Namespace, "agent", "spec: {remoteWrite: [{url: b}]}")
	registry := server.NewRegistry(t)
	registry.PushChart(chart, "0.24.5", readEntry(e, chart, "0.24.5"))

	keepsUntouched(e, agents, "agent", func() {
		e.Source(done, append(renderFlags(e, corpus.Get(t, chart, "0.24.5")), "sync", registry.URL(chart), "--version", "0.24.5", "--adopt")...)
		createNow(e, resourceOf("vmscrapeconfigs.operator.victoriametrics.com", "v1beta1"), e.Namespace,
			"{apiVersion: operator.victoriametrics.com/v1beta1, kind: VMScrapeConfig, metadata: {name: scrape}, spec: {}}")
	})
}

func TestKedaFromAChartRepository(t *testing.T) {
	e := corpusEnv(t)
	e.Must(e.Helm().Install("keda", corpus.Get(t, "keda", "2.0.0").File, nil))
	e.Create("user", scaledObject)
	repo := server.NewChartRepo(t)

	for _, version := range []string{"2.2.0", "2.2.1"} {
		repo.Add(readEntry(e, "keda", version))
		keepsUntouched(e, resourceOf("scaledobjects.keda.sh", "v1alpha1"), "checkout", func() {
			wantEqual(t, "version", e.Source(done, "sync", "keda", "--repo", repo.URL, "--version", version, "-n", e.Namespace, "--adopt").Version, version)
			createNow(e, resourceOf("clustertriggerauthentications.keda.sh", "v1alpha1"), "",
				"{apiVersion: keda.sh/v1alpha1, kind: ClusterTriggerAuthentication, metadata: {generateName: auth-}, spec: {}}")
		})
	}

	repo.Add(readEntry(e, "keda", "2.20.2"))
	count := map[report.Impact]int{}
	for _, crd := range e.Source(done, "plan", "keda", "--repo", repo.URL, "--version", "2.20.2", "-n", e.Namespace, "--diff").CRDs {
		for _, change := range crd.Changes() {
			count[change.Impact]++
		}
	}
	if count[report.Harmless] < 50 || count[report.Hurts]+count[report.Unchecked] > 0 {
		t.Errorf("want many breaking changes that hurt no object, got %v", count)
	}
}

func TestPsmdbFromAGitTag(t *testing.T) {
	e := corpusEnv(t)
	installAs(e, "terraform-provider-helm_v2.4.1_x5", "psmdb-operator", "1.11.0")
	before := e.Create("user", mongoDB("v1-11-0", "db", ""))
	git := server.NewGit(t)
	git.Commit(server.Untar(t, readEntry(e, "psmdb-operator", "1.12.0")))
	git.Tag("psmdb-operator-1.12.0")

	keepsUntouched(e, resourceOf(psmdb, "v1-11-0"), "db", func() {
		synced := e.Source(done, "sync", git.URL, "--tag-prefix", "psmdb-operator-", "--version", "1.12.0", "--path", "psmdb-operator", "--adopt")
		wantEqual(t, "version", synced.Version, "1.12.0")
	})
	wantEqual(t, "through v1-12-0", content(e.Get(resourceOf(psmdb, "v1-12-0"), "db")), content(before))
}

func TestAnotherVendorsCRDsAreNotOverwritten(t *testing.T) {
	const exclude = "*.postgres-operator.crunchydata.com"
	e := corpusEnv(t)
	installAs(e, "crunchy-installer", "crunchy-pgo-crds", "v5.8.5")
	e.Create("user", `{apiVersion: postgres-operator.crunchydata.com/v1beta1, kind: PGUpgrade, metadata: {name: upgrade},
    spec: {postgresClusterName: db, fromPostgresVersion: 16, toPostgresVersion: 17}}`)
	crunchy := slices.Sorted(maps.Keys(corpus.Get(t, "crunchy-pgo-crds", "v5.8.5").CRDs))
	args := fromCorpus(e, "sync", "percona-postgresql-operator", "v2.8.2")

	var named []string
	for _, f := range findings(wantBlocked(e, args...), report.NotAdopted) {
		named = append(named, f.CRD)
		wantText(t, f.Message, "crunchy-installer", "schema would change", `exclude: ["`+exclude+`"]`)
	}
	wantEqual(t, "CRDs named", named, crunchy)

	keepsUntouched(e, resourceOf("pgupgrades.postgres-operator.crunchydata.com", "v1beta1"), "upgrade", func() {
		writes := harness.Writes(e.Audit(func() { e.Source(done, append(args, "--exclude", exclude)...) }), crdResource)
		wantEqual(t, "CRD writes", len(writes), 4)
		for _, write := range writes {
			wantText(t, write.Name, ".pgv2.percona.com")
		}
	})
}

func TestGatewayAPIMigrates(t *testing.T) {
	t.Parallel()
	const group = "gateway.networking.k8s.io"
	for project, tc := range map[string]struct{ kind, spec, readAs string }{
		"gateway-api-standard":     {"ReferenceGrant", `{from: [{group: "", kind: Pod, namespace: a}], to: [{group: "", kind: Service}]}`, "v1beta1"},
		"gateway-api-experimental": {"GRPCRoute", "{parentRefs: [{name: gateway}], rules: [{backendRefs: [{name: api, port: 80}]}]}", "v1"},
	} {
		t.Run(project, func(t *testing.T) {
			e := corpusEnv(t)
			e.Source(done, fromCorpus(e, "sync", project, "v1.0.0")...)
			kind := fixture.CRD{Kind: tc.kind, Group: group}
			before := e.Apply("user", kind.Object("v1alpha2", "one", tc.spec))

			e.Source(done, fromCorpus(e, "sync", project, "v1.2.0", "--migrate", "--allow", "VersionInUse")...)
			wantMigrated(e, kind.Resource(tc.readAs), before)
			e.Apply("user", kind.Object(tc.readAs, "one", tc.spec))
		})
	}
}

func TestPsmdbMigratesOnceNoValueWouldBeLost(t *testing.T) {
	e := corpusEnv(t)
	e.Source(done, fromCorpus(e, "sync", "psmdb-operator", "1.11.0")...)
	before := e.Apply("user", mongoDB("v1-1-0", "valid", ""))
	e.Apply("user", mongoDB("v1-11-0", "legacy", "mongod: {net: {port: 27017}}"))
	args := fromCorpus(e, "sync", "psmdb-operator", "1.22.0", "--migrate", "--allow", "VersionInUse")

	wantEqual(t, "objects", finding(e, wantBlocked(e, args...), report.DataLoss, "spec.mongod").Objects, []string{e.Namespace + "/legacy"})
	fixed := e.Apply("user", mongoDB("v1-11-0", "legacy", ""))
	e.Source(done, args...)
	wantMigrated(e, resourceOf(psmdb, "v1"), before)
	wantMigrated(e, resourceOf(psmdb, "v1"), fixed)
}

func TestExternalSecretsNeedsNoAllowByWayOfAnotherRelease(t *testing.T) {
	const chart = "external-secrets"
	e, repo := corpusEnv(t), server.NewChartRepo(t)
	for _, version := range []string{"0.15.1", "0.16.2", "0.17.0", "2.9.0"} {
		repo.Add(readEntry(e, chart, version))
	}
	at := func(version string) []string {
		return append(renderFlags(e, corpus.Get(t, chart, version)), "sync", chart, "--repo", repo.URL, "--version", version, "--migrate", "--include", "externalsecrets.*")
	}
	e.Source(done, at("0.15.1")...)
	apply := func(version string) {
		e.Apply("argocd", "{apiVersion: external-secrets.io/"+version+", kind: ExternalSecret, metadata: {name: db}, spec: {secretStoreRef: {name: vault}}}")
	}

	apply("v1beta1")
	finding(e, wantBlocked(e, at("2.9.0")...), report.VersionInUse, "v1beta1", `"argocd"`, "the release 0.16.2 serves both")
	e.Source(done, at("0.16.2")...)
	finding(e, wantBlocked(e, at("2.9.0")...), report.VersionInUse, "v1beta1", `"argocd"`)
	apply("v1")
	e.Source(done, at("2.9.0")...)
}

func TestTraefikKeepsOnlyTheOldCRDInUse(t *testing.T) {
	e := corpusEnv(t)
	e.Source(done, fromCorpus(e, "sync", "traefik", "23.0.0")...)
	e.Create("user", "{apiVersion: traefik.containo.us/v1alpha1, kind: IngressRoute, metadata: {name: shop}, spec: {routes: [{kind: Rule, match: Host}]}}")

	synced := e.Source(done, fromCorpus(e, "sync", "traefik", "28.0.0", "--prune", "--prune-after", "0s")...)
	wantEqual(t, "retained", finding(e, synced, report.Retained, "it has objects").CRD, "ingressroutes.traefik.containo.us")
	pruned := 0
	for name, action := range actions(synced) {
		if action == report.Prune && e.CRD(name) == nil {
			pruned++
		}
	}
	wantEqual(t, "pruned", pruned, 8)
	e.Get(resourceOf("ingressroutes.traefik.containo.us", "v1alpha1"), "shop")
}

func TestKedaIsHandedOverFromHelm(t *testing.T) {
	e := corpusEnv(t)
	chart := corpus.Get(t, "keda", "2.20.2").File
	noWebhook := map[string]any{"enabled": false} // Nothing here runs it.
	e.Must(e.Helm().Install("keda", chart, map[string]any{"webhooks": noWebhook}))
	e.Create("user", scaledObject)

	keepsUntouched(e, resourceOf("scaledobjects.keda.sh", "v1alpha1"), "checkout", func() {
		adopted := e.Source(done, "sync", chart, "-n", e.Namespace, "--adopt")
		wantEqual(t, "HelmStillOwns", len(findings(adopted, report.HelmStillOwns)), 6)
		e.Must(e.Helm().Upgrade("keda", chart, map[string]any{"webhooks": noWebhook, "crds": map[string]any{"install": false}}))
		e.Must(e.Helm().Uninstall("keda"))
		wantEqual(t, "changes afterwards", e.Source(done, "plan", chart, "-n", e.Namespace).HasChanges(), false)
	})
}
