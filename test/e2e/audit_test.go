package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/audit"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func runAudit(e *harness.Env) (result audit.Report, byKind map[string][]report.Code) {
	e.Helper()
	wantEqual(e, "the writes", len(harness.Writes(e.Audit(func() { result = printedJSON[audit.Report](e, done, "audit") }))), 0)
	byKind = map[string][]report.Code{}
	for _, crd := range result.CRDs {
		for _, f := range crd.Findings {
			kind := strings.TrimSuffix(crd.Name, "s."+e.Group)
			byKind[kind] = append(byKind[kind], f.Code)
		}
	}
	return result, byKind
}

// staleKind has one object in a former storage version.
func staleKind(e *harness.Env, kind, spec string, next fixture.Version) fixture.CRD {
	old := fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour")}
	crd := e.Kind(kind).With(old)
	e.Apply("kubectl", fixture.YAML(crd))
	e.Apply("gitops", crd.Object("v1", "one", spec))
	next.Storage = true
	crd = crd.With(old, next)
	e.Apply("kubectl", fixture.YAML(crd))
	return crd
}

func TestAuditReportsExactlyTheAilments(t *testing.T) {
	t.Parallel()
	n := newNeighbourhood(harness.Isolated(t))
	e, v1 := n.Env, fixture.Version{Name: "v1"}
	withObject := func(crd fixture.CRD, version string) fixture.CRD {
		e.Apply("kubectl", fixture.YAML(crd))
		e.Apply("gitops", crd.Object(version, "one", "{size: "+secretValue+"}"))
		return crd
	}
	e.Environ = []string{"HELM_REPOSITORY_CONFIG=" + e.WriteFile("repositories.yaml", "repositories: [{name: ours, url: '"+n.charts.URL+"'}]")}

	chart := func(name, version, folder string, crds ...fixture.CRD) string {
		files := map[string]string{folder + "/crds.yaml": fixture.YAML(crds...)}
		if strings.HasPrefix(folder, "charts") {
			files["Chart.yaml"] = fmt.Sprintf("{apiVersion: v2, name: %s, version: %s, dependencies: [{name: sub, version: 1.0.0}]}", name, version)
			files["charts/sub/Chart.yaml"] = "{apiVersion: v2, name: sub, version: 1.0.0}"
		}
		packed := server.Chart(t, name, version, files)
		if name == "nested" {
			n.charts.Add(packed)
		}
		return e.WriteFile(name+version+".tgz", string(packed))
	}
	for name, folder := range map[string]string{"outdated": "crds", "nested": "charts/sub/crds", "unlisted": "charts/sub/crds", "templated": "templates", "current": "crds"} {
		old := e.Kind(strings.ToUpper(name[:1]) + name[1:])
		next := []fixture.CRD{old.WithFields("size", "added")}
		switch name {
		case "current":
			old = next[0]
		case "outdated":
			next = append(next, e.Kind("Missing"))
		}
		e.Must(e.Helm().Install(name, chart(name, "1.0.0", folder, old), map[string]any{"password": secretValue}))
		e.Must(e.Helm().Upgrade(name, chart(name, "2.0.0", folder, next...), nil))
		e.Create("user", old.Object("v1", "one", "{}"))
	}

	staleKind(e, "Stale", "{size: s}", fixture.Version{Name: "v2"})
	withObject(e.Kind("Fresh").With(v1, fixture.Version{Name: "v2"}), "v2")
	deprecating := func(kind string) fixture.CRD {
		return e.Kind(kind).With(v1, fixture.Version{Name: "v1beta1", Deprecated: true})
	}
	withObject(deprecating("Lagging"), "v1beta1")
	withObject(deprecating("Moved"), "v1")
	stuck := withObject(deprecating("Stuck"), "v1beta1").With(v1)
	invalid := withObject(e.Kind("Invalid"), "v1").WithFields("size: {type: string, maxLength: 3}")
	withObject(e.Kind("Valid").WithFields("size: {type: string, maxLength: 30}"), "v1")
	e.Apply("kubectl", fixture.YAML(stuck, invalid, e.Kind("Idle")))
	for kind, short := range map[string]string{"Shadowed": "cm", "Distinct": "dst"} {
		withObject(fixture.CRD{Kind: kind, Group: e.Group, ShortNames: []string{short}}, "v1")
	}
	for _, kind := range []string{"Broken", "Converted"} {
		hook, crd := harness.NewConverter(t, convertsAll), e.Kind(kind).With(v1, fixture.Version{Name: "v2"})
		crd.Conversion = hook.Conversion
		withObject(crd, "v1")
		hook.Down.Store(kind == "Broken")
	}
	applyStuck := func() error {
		_, err := e.TryApply(stuck.Object("v1", "one", "{size: s}"), metav1.ApplyOptions{FieldManager: "gitops"})
		return err
	}
	wantText(t, fmt.Sprint(applyStuck()), "v1beta1")

	lasting := map[string][]report.Code{
		"lagging": {report.DeprecatedVersionInUse}, "invalid": {report.InvalidObjects}, "idle": {report.Unused}, "shadowed": {report.NameConflict}, "broken": {report.ConversionFailing},
	}
	mendable := map[string][]report.Code{
		"outdated": {report.Outdated}, "nested": {report.Outdated}, "missing": {report.Outdated}, "stale": {report.StaleStoredVersions}, "stuck": {report.StaleManagedFields},
	}
	result, found := runAudit(e)
	maps.Copy(mendable, lasting)
	wantEqual(t, "the findings", found, mendable)
	wantEqual(t, "the worst", result.CRDs[0].Name, e.Kind("Broken").Name())
	wantText(t, strings.Join(result.NotChecked, "\n"), "subcharts of "+e.Namespace+"/unlisted.")
	for _, format := range []string{"text", "markdown"} {
		printed := e.Expect(blocked, "audit", "--fail-on", "outdated", "--all-objects", "-o", format).Stdout
		wantText(t, printed, "Helm release "+e.Namespace+"/current", "Helm release "+e.Namespace+"/templated", "gitops", "9 with something wrong, 1 unused")
		wantEqual(t, "whether a value was printed", strings.Contains(printed, secretValue), false)
	}

	t.Log("the read-only role sees all but Helm's records, and one without rights on the objects says so")
	admin := *e
	e.Apply("admin", e.Expect(done, "rbac", "--read-only", "--inventory-namespace", e.Namespace).Stdout+"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: crdsync}}")
	e.BecomeServiceAccount("crdsync")
	e.AwaitAuthorized("list", stuck.Name())
	e.AwaitAuthorized("list", "configmaps")
	limited, found := runAudit(e)
	maps.DeleteFunc(mendable, func(_ string, codes []report.Code) bool { return codes[0] == report.Outdated })
	wantEqual(t, "the findings", found, mendable)
	wantText(t, limited.NotChecked[0], "Outdated", "Secrets")
	wantText(t, e.Expect(failed, "audit", "--fail-on", "Outdated").Stderr, "could not be listed")
	wantEqual(t, "whether the role may write", e.IsAuthorized("update", "configmaps") || e.IsAuthorized("patch", stuck.Name()), false)
	e.Source(done, "plan", ship(e, e.Kind("Late")))
	withObject(e.Kind("Late"), "v1")
	_, found = runAudit(e)
	wantEqual(t, "a kind that the role lacks", found["late"], []report.Code{report.Unverifiable})
	*e = admin

	t.Log("the commands mend what they can")
	for _, crd := range result.CRDs {
		for _, f := range crd.Findings {
			if _, command, ok := strings.Cut(f.Message, "Run: crdsync "); ok {
				e.Expect(done, append(strings.Fields(command), "--inventory-namespace", e.Namespace)...)
			}
		}
	}
	lasting["missing"] = []report.Code{report.Unused}
	_, found = runAudit(e)
	wantEqual(t, "the findings", found, lasting)
	e.Must(applyStuck())
	e.Create("user", e.Kind("Outdated").Object("v1", "two", "{added: a}"))
	wantSpec(e, e.Kind("Outdated"), "v1", "two", "{added: a}")

	t.Log("init keeps the sources that there are now")
	n.publish("widgets", "1.0.0", e.Widget(), e.Kind("Left"))
	n.at(done, "sync", "1.0.0", "--name", "by-hand", "--exclude", "lefts.*")
	git := server.NewGit(t)
	git.Commit(map[string]string{"crds/a.yaml": fixture.YAML(e.Kind("Cloned"))})
	e.Source(done, "sync", git.URL, "--path", "crds", "--name", "cloned")
	printed := e.Expect(done, "init", "--inventory-namespace", e.Namespace).Stdout
	wantText(t, printed, "# - name: outdated")
	e.WriteFile("crdsync.yaml", printed)
	for _, name := range []string{"by-hand", "cloned", "nested"} {
		wantEqual(t, "whether "+name+" has changes", e.Source(done, "plan", "--source", name).HasChanges(), false)
	}
}

func TestMigrateLeavesTheSpecAndTheValuesAlone(t *testing.T) {
	e := harness.New(t)
	lossy, stale := staleKind(e, "Lossy", "{colour: red}", fixture.Version{Name: "v2"}), staleKind(e, "Stale", "{size: s}", fixture.Version{Name: "v2"})
	before := e.CRD(stale.Name())
	migrate := func(exit int, args ...string) []report.Migration {
		t.Helper()
		return printedJSON[struct{ CRDs []report.Migration }](e, exit, append([]string{"migrate"}, args...)...).CRDs
	}
	var rehearsed []report.Migration
	wantEqual(t, "the writes of a dry run", len(harness.Writes(e.Audit(func() { rehearsed = migrate(blocked, stale.Name(), lossy.Name(), "--dry-run") }))), 0)
	migrated := migrate(blocked, stale.Name(), lossy.Name())
	wantEqual(t, "the dry run", rehearsed, migrated)
	wantEqual(t, "what stops the first", migrated[0].Findings[0].Paths, []string{"spec.colour"})
	wantSpec(e, lossy, "v1", "one", "{colour: red}")
	wantEqual(t, "its stored versions", e.CRD(lossy.Name()).Status.StoredVersions, []string{"v1", "v2"})

	after := e.CRD(stale.Name())
	wantEqual(t, "the second", []any{after.Status.StoredVersions, after.Generation, after.Labels}, []any{[]string{"v2"}, before.Generation, before.Labels})
	e.Apply("kubectl", fixture.YAML(stale.With(fixture.Version{Name: "v2"})))
	wantSpec(e, stale, "v2", "one", "{size: s}")
	wantText(t, e.Expect(failed, "migrate", strings.TrimPrefix(stale.Name(), "s")).Stderr, "did you mean")
	wantText(t, e.Expect(failed, "migrate").Stderr, "--all")
}

func TestASourceWithMigrateEndsWithOneStoredVersion(t *testing.T) {
	e := harness.New(t)
	v1, v2 := fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Storage: true}
	syncCRDs(e, e.Widget())
	createPrecious(e)
	lossy := staleKind(e, "Lossy", "{colour: red}", fixture.Version{Name: "v2"})
	file := ship(e, e.Widget().With(v1, v2), lossy)

	wantEqual(t, "what is left", finding(e, e.Source(done, "sync", file, "--migrate", "--adopt"), report.StaleStoredVersions, "spec.colour").CRD, lossy.Name())
	wantEqual(t, "the stored versions", e.CRD(e.Widget().Name()).Status.StoredVersions, []string{"v2"})
	checkPrecious(e)
	wantSpec(e, lossy, "v1", "one", "{colour: red}")

	e.Must(e.Dynamic.Resource(lossy.Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "one", metav1.DeleteOptions{}))
	finding(e, e.Source(done, "plan", file, "--migrate"), report.StaleStoredVersions, "A sync rewrites")
	wantNoFindings(e, e.Source(done, "sync", file, "--migrate"))
	for _, request := range e.Audit(func() { e.Source(done, "sync", file, "--migrate") }) {
		if request.IsWrite() || request.Resource == crdResource && request.Verb == "get" {
			t.Errorf("an idle sync made the request %s", request)
		}
	}
}

func TestMigrateLeavesTheOwnersOfFieldsAlone(t *testing.T) {
	e := harness.New(t)
	v2 := fixture.Version{Name: "v2", Spec: fixture.Fields("size", "colour"), Storage: true}
	wide := staleKind(e, "Shared", "{size: s}", v2)
	// Only a server that has the new storage version serves v2.
	e.Eventually("v2 is served", func() bool {
		_, err := e.TryApply(wide.Object("v2", "one", "{colour: red}"), metav1.ApplyOptions{FieldManager: "painter"})
		return err == nil
	})
	owners := func() []metav1.ManagedFieldsEntry { return e.Get(wide.Resource("v2"), "one").GetManagedFields() }
	before := owners()

	e.Apply("kubectl", fixture.YAML(wide.With(fixture.Version{Name: "v1", Spec: fixture.Fields("size")}, v2)))
	wantText(t, e.Expect(failed, "migrate", wide.Name()).String(), "would wipe its managedFields", "spec.colour")
	wantEqual(t, "the owners, while the object does not fit v1", owners(), before)
	wantEqual(t, "the stored versions", e.CRD(wide.Name()).Status.StoredVersions, []string{"v1", "v2"})

	e.Apply("kubectl", fixture.YAML(wide))
	e.Expect(done, "migrate", wide.Name())
	wantEqual(t, "the owners after a migration", owners(), before)
}
