package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// at runs a command on a version of the chart "widgets".
func (n *neighbourhood) at(exit int, command, version string, flags ...string) report.Source {
	n.Helper()
	return n.Source(exit, append([]string{command, "widgets", "--repo", n.charts.URL, "--version", version}, flags...)...)
}

// dropAndReturn syncs a CRD that loses values, has every object written, and puts the first CRD back.
func dropAndReturn(e *harness.Env, first, lossy fixture.CRD, meanwhile func()) {
	e.Helper()
	finding(e, e.Source(done, "sync", ship(e, lossy), "--allow", "DataLoss:*"), report.DataLoss, "are in the backup")
	touchAll(e, lossy, "v1")
	meanwhile()
	syncCRDs(e, first)
}

func listAll(e *harness.Env, crd fixture.CRD, version string) []unstructured.Unstructured {
	e.Helper()
	list, err := e.Dynamic.Resource(crd.Resource(version)).List(e.Context(), metav1.ListOptions{})
	e.Must(err)
	return list.Items
}

// touchAll writes each object, which takes its hidden values out of etcd.
func touchAll(e *harness.Env, crd fixture.CRD, version string) {
	e.Helper()
	for _, object := range listAll(e, crd, version) {
		e.Patch("labeller", crd.Resource(version), object.GetNamespace(), object.GetName(), fmt.Sprintf("metadata: {labels: {touched: '%s'}}", object.GetResourceVersion()))
	}
}

func printedJSON[T any](e *harness.Env, exit int, args ...string) (printed T) {
	e.Helper()
	e.Must(json.Unmarshal([]byte(e.Expect(exit, append(args, "-o", "json", "--inventory-namespace", e.Namespace)...).Stdout), &printed))
	return printed
}

func restore(e *harness.Env, exit int, args ...string) report.Restoration {
	e.Helper()
	return printedJSON[report.Restoration](e, exit, append([]string{"restore"}, args...)...)
}

func backups(e *harness.Env) []report.Backup {
	e.Helper()
	return printedJSON[struct{ Backups []report.Backup }](e, done, "backups").Backups
}

func backupSecrets(e *harness.Env) []corev1.Secret {
	e.Helper()
	list, err := e.Core.CoreV1().Secrets(e.Namespace).List(e.Context(), metav1.ListOptions{LabelSelector: "crdsync.dev/backup-of"})
	e.Must(err)
	return list.Items
}

func skips(r report.Restoration) map[string]report.SkipReason {
	byName := map[string]report.SkipReason{}
	for _, skip := range r.Skipped {
		byName[path.Base(skip.Object)] = skip.Reason
	}
	return byName
}

func wantSpec(e *harness.Env, crd fixture.CRD, version, name, spec string) {
	e.Helper()
	wantEqual(e, "the spec of "+name, e.Get(crd.Resource(version), name).Object["spec"], e.Parse(crd.Object(version, name, spec))[0].Object["spec"])
}

// noise does not compress to less than three quarters.
func noise(seed byte, length int) string {
	data := make([]byte, length*3/4)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return "x" + base64.RawURLEncoding.EncodeToString(data)
}

func TestThreeHundredValuesComeBack(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	widget := n.Widget().WithFields("size", "colour", "shape")
	n.publish("widgets", "1.0.0", widget)
	n.publish("widgets", "2.0.0", widget.WithFields("size", "shape"))
	n.at(done, "sync", "1.0.0")
	t.Cleanup(func() { n.Unstore(widget) })
	apply := func(manager, namespace, name, spec string) {
		_, err := n.Dynamic.Resource(widget.Resource("v1")).Namespace(namespace).Apply(t.Context(), name, n.Parse(widget.Object("v1", name, spec))[0], metav1.ApplyOptions{FieldManager: manager})
		n.Must(err)
	}
	for team := range 30 {
		namespace := fmt.Sprintf("%s-team%d", n.Namespace, team)
		n.Create("admin", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
		for i := range 10 {
			apply("gitops", namespace, fmt.Sprint("w", i), fmt.Sprintf("{size: small, colour: %s-%s-w%d}", secretValue, namespace, i))
		}
	}

	t.Log("--all-objects names each, and the inventory none")
	blocking := finding(n.Env, n.at(blocked, "sync", "2.0.0", "--all-objects"), report.DataLoss)
	wantEqual(t, "the objects", []int{blocking.Count, len(blocking.Objects), len(blocking.Affected)}, []int{300, 20, 300})
	wantEqual(t, "the first", blocking.Affected[0], report.Affected{Object: n.Namespace + "-team0/w0", Paths: []string{"spec.colour"}, Managers: []string{"gitops"}})
	recorded := n.Inventory("widgets").Report
	wantEqual(t, "the recorded objects", len(recorded.Findings[0].Affected), 0)
	wantEqual(t, "the versions", []string{recorded.Version, recorded.InstalledVersion}, []string{"2.0.0", "1.0.0"})
	wantEqual(t, "backups of a blocked sync", len(backupSecrets(n.Env)), 0)

	upgraded := n.at(done, "sync", "2.0.0", "--allow", "DataLoss:"+widget.Name()+":2.0.0:spec.colour")
	for i, object := range listAll(n.Env, widget, "v1") {
		if i%2 == 0 {
			apply("gitops", object.GetNamespace(), object.GetName(), "{size: small, shape: round}")
		} else {
			n.Patch("operator", widget.Resource("v1"), object.GetNamespace(), object.GetName(), "spec: {shape: round}")
		}
	}
	list := backups(n.Env)
	wantEqual(t, "the backup", list[0].CRDs, []report.BackupCRD{{Name: widget.Name(), Objects: 300, Paths: []string{"spec.colour"}}})
	finding(n.Env, upgraded, report.DataLoss, list[0].ID, "crdsync restore widgets")

	t.Log("restore says where to go back to")
	early := restore(n.Env, blocked, "widgets")
	wantEqual(t, "what it did", []int{early.Restored, len(early.Skipped)}, []int{0, 300})
	n.at(done, "sync", "1.0.0", suggestedFlags(t, early.Skipped[0].Message)...)
	written := listAll(n.Env, widget, "v1")
	for _, object := range written {
		wantEqual(t, "the spec before the restore", object.Object["spec"], any(map[string]any{"size": "small", "shape": "round"}))
	}

	printed := n.Expect(done, "restore", "widgets", "--inventory-namespace", n.Namespace).String()
	wantText(t, printed, "Restored: 300 objects.")
	for i, object := range listAll(n.Env, widget, "v1") {
		colour := fmt.Sprintf("%s-%s-%s", secretValue, object.GetNamespace(), object.GetName())
		wantEqual(t, "the spec", object.Object["spec"], any(map[string]any{"size": "small", "shape": "round", "colour": colour}))
		wantEqual(t, "the managers' fields", ownedFields(&object), ownedFields(&written[i]))
	}
	wantEqual(t, "the writes of another restore", len(harness.Writes(n.Audit(func() { wantEqual(t, "intact", restore(n.Env, done, "widgets").Intact, 300) }))), 0)

	t.Log("only --export prints a value")
	configMaps, err := n.Core.CoreV1().ConfigMaps(n.Namespace).List(t.Context(), metav1.ListOptions{})
	n.Must(err)
	elsewhere := fmt.Sprintf("%s %v %v %v %v %s %v", printed, blocking, upgraded, list, early, configMaps, backupSecrets(n.Env)[0].ObjectMeta)
	wantEqual(t, "whether a value got out", strings.Contains(elsewhere, secretValue), false)
	var exported unstructured.UnstructuredList
	asJSON, err := yaml.YAMLToJSON([]byte(n.Expect(done, "backups", "--export", list[0].ID, "--inventory-namespace", n.Namespace).Stdout))
	n.Must(cmp.Or(err, exported.UnmarshalJSON(asJSON)))
	wantEqual(t, "the export", []any{exported.GetKind(), len(exported.Items), bytes.Count(asJSON, []byte(secretValue))}, []any{"List", 300, 300})
}

func TestRestoreTouchesOnlyWhatWasDropped(t *testing.T) {
	e := harness.New(t)
	listOf := func(extra string, fields ...string) string {
		return "{type: array, " + extra + "items: " + fixture.Fields(fields...) + "}"
	}
	shaped := func(dropped ...string) fixture.CRD {
		keyed := strings.Replace(listOf("x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id], ", append(dropped, "id", "note")...), "{type: object,", "{type: object, required: [id],", 1)
		fields := append(slices.Clone(dropped), "size", "plain: "+listOf("", append(dropped, "name", "note")...), "keyed: "+keyed, "inner: "+fixture.Fields(append(dropped, "note")...),
			"byKey: {type: object, additionalProperties: "+fixture.Fields(append(dropped, "note")...)+"}")
		if len(dropped) > 0 {
			fields = append(fields, "tier: {type: string, default: basic}")
		}
		return e.Widget().WithFields(fields...)
	}
	widget := shaped("colour", "count: {type: integer}")
	syncCRDs(e, widget)
	cases := map[string]struct {
		// during is patched in while the fields are gone, and after once they are back. want is the spec in the end, less the default.
		spec, during, after, want string
		skipped                   report.SkipReason
	}{
		"number":    {spec: "{count: 9007199254740993}", want: "count: 9007199254740993"},
		"newer":     {spec: "{colour: red, count: 1}", after: "{colour: blue}", want: "colour: blue, count: 1", skipped: report.NewerValue},
		"default":   {spec: "{tier: gold}", want: "tier: gold"},
		"map-key":   {spec: "{byKey: {a/b~c: {colour: red}, d: {colour: blue, note: n1}}}", want: "byKey: {a/b~c: {colour: red}, d: {colour: blue, note: n1}}"},
		"map-entry": {spec: "{byKey: {a: {colour: red}}}", during: "{byKey: {a: null}}", want: "byKey: {}", skipped: report.PlaceGone},
		"emptied":   {spec: "{size: s, inner: {colour: red, count: 1}}", during: "{inner: null}", want: "size: s, inner: {colour: red, count: 1}"},
		"removed":   {spec: "{size: s, inner: {colour: red, note: n1}}", during: "{inner: null}", want: "size: s", skipped: report.PlaceGone},
		"reordered": {spec: "{keyed: [{id: a, colour: red}, {id: b, colour: blue}]}", during: "{keyed: [{id: c}, {id: b, note: n1}, {id: a}]}", want: "keyed: [{id: c}, {id: b, note: n1, colour: blue}, {id: a, colour: red}]"},
		"named":     {spec: "{plain: [{name: a, note: n1, colour: red}, {name: b}]}", during: "{plain: [{name: b}, {name: a, note: n2}]}", want: "plain: [{name: b}, {name: a, note: n2, colour: red}]"},
		"twins":     {spec: "{plain: [{note: n1, colour: red}, {note: n1, colour: blue}]}", want: "plain: [{note: n1, colour: red}, {note: n1, colour: blue}]"},
		"one-twin":  {spec: "{plain: [{note: n1, colour: red}, {note: n1, colour: blue}]}", during: "{plain: [{note: n1}]}", want: "plain: [{note: n1}]", skipped: report.PlaceGone},
		"replaced":  {spec: "{plain: [{name: a, colour: red}]}", during: "{plain: [{name: z}]}", want: "plain: [{name: z}]", skipped: report.PlaceGone},
		"recreated": {spec: "{colour: red}", want: "size: new", skipped: report.ObjectGone},
		"chosen":    {spec: "{tier: gold}", want: "tier: basic", skipped: report.NewerValue},
	}
	for name, tc := range cases {
		e.Apply("gitops", widget.Object("v1", name, tc.spec))
	}
	edit := func(name, spec string) {
		if spec != "" {
			e.Patch("editor", widget.Resource("v1"), e.Namespace, name, "spec: "+spec)
		}
	}
	dropAndReturn(e, widget, shaped(), func() {
		for name, tc := range cases {
			edit(name, tc.during)
		}
		e.Must(e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "recreated", metav1.DeleteOptions{}))
		e.Create("user", widget.Object("v1", "recreated", "{size: new}"))
	})
	wantSkips := map[string]report.SkipReason{}
	for name, tc := range cases {
		if edit(name, tc.after); tc.skipped != "" {
			wantSkips[name] = tc.skipped
		}
	}
	e.Apply("chooser", widget.Object("v1", "chosen", "{tier: basic}"))
	written := listAll(e, widget, "v1")

	rehearsed := restore(e, done, "crds", "--dry-run")
	wantEqual(t, "the objects after a dry run", listAll(e, widget, "v1"), written)
	result := restore(e, done, "crds")
	rehearsed.DryRun = false
	wantEqual(t, "the dry run's result", rehearsed, result)
	wantEqual(t, "what was skipped", skips(result), wantSkips)
	for i, object := range listAll(e, widget, "v1") {
		want := cases[object.GetName()].want
		if !strings.Contains(want, "tier") {
			want += ", tier: basic"
		}
		wantSpec(e, widget, "v1", object.GetName(), "{"+want+"}")
		wantEqual(t, "the managers' fields in "+object.GetName(), ownedFields(&object), ownedFields(&written[i]))
	}
}

func TestABackupTakesInWhatTheWatchSaw(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	e.Store(widget, "v1", 520, `{"size": "a"}`)
	t.Cleanup(func() { e.Unstore(widget) })
	syncCRDs(e, widget)
	for _, name := range []string{"changed", "cleared", "changed-late"} {
		e.Create("user", widget.Object("v1", name, "{size: a, colour: first}"))
	}
	direct := e.Kubeconfig
	var listed, written sync.Once
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if secondPage(r) {
			listed.Do(func() {
				e.Patch("user", widget.Resource("v1"), e.Namespace, "changed", "spec: {colour: second}")
				e.Patch("user", widget.Resource("v1"), e.Namespace, "cleared", "spec: {colour: null}")
				e.Create("user", widget.Object("v1", "added", "{colour: second}"))
			})
		} else if crdWrite("")(r) {
			written.Do(func() {
				e.Patch("user", widget.Resource("v1"), e.Namespace, "changed-late", "spec: {colour: third}")
				e.Create("user", widget.Object("v1", "added-late", "{colour: third}"))
			})
		}
		forward()
	})
	synced := e.Source(done, "sync", ship(e, e.Widget()), "--allow", "DataLoss:*::spec.colour")
	wantEqual(t, "alarms about a loss that was allowed", len(findings(synced, report.ValuesHidden)), 0)
	e.Kubeconfig = direct
	want := map[string]any{"changed": "second", "cleared": nil, "added": "second", "changed-late": "third", "added-late": "third"}
	for name := range want {
		e.Patch("user", widget.Resource("v1"), e.Namespace, name, "spec: {size: b}")
	}
	syncCRDs(e, widget)
	result := restore(e, done, "crds")
	wantEqual(t, "what it did", []int{result.Restored, len(result.Skipped)}, []int{4, 0})
	for name, colour := range want {
		wantEqual(t, "the colour of "+name, specOf(e, widget, "v1", name)["colour"], colour)
	}
}

func TestValuesThatAMigrationErasesComeBack(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	paint(e)
	e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v2"})), "--migrate", "--allow", "VersionInUse", "--allow", "DataLoss:*")
	touchAll(e, widget, "v2")
	syncCRDs(e, widget.With(fixture.Version{Name: "v2", Spec: fixture.Fields("size", "colour")}))
	wantSpec(e, widget, "v2", "red", "{}")
	wantEqual(t, "restored", restore(e, done, "crds").Restored, 1)
	wantSpec(e, widget, "v2", "red", "{colour: "+secretValue+"}")
}

func TestValuesComeBackThroughAWebhook(t *testing.T) {
	e := harness.New(t)
	shaped := func(stored ...string) fixture.CRD {
		return e.Widget().With(fixture.Version{Name: "v1", Spec: fixture.Fields(stored...)}, fixture.Version{Name: "v2", Spec: fixture.Fields("size", "tint")})
	}
	widget, lossy := shaped("size", "colour"), shaped("size")
	widget.Conversion = harness.NewConverter(t, func(spec map[string]any, version string) error {
		if harness.Rename(spec, "tint", "colour"); version == "v2" {
			harness.Rename(spec, "colour", "tint")
		}
		return nil
	}).Conversion
	lossy.Conversion = widget.Conversion
	syncCRDs(e, widget)
	e.Apply("gitops", widget.Object("v2", "one", "{size: s, tint: red}"))
	dropAndReturn(e, widget, lossy, func() {})
	wantSpec(e, widget, "v2", "one", "{size: s}")
	restore(e, done, "crds")
	wantSpec(e, widget, "v2", "one", "{size: s, tint: red}")
}

func TestTheRolesOfTheLastReleaseSyncWithoutABackup(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour", "shape", "tone")
	configure := func(backup string, fields ...string) {
		ship(e, widget.WithFields(fields...))
		e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, allow: [{code: DataLoss, crd: 'widgets.*'}]%s}]", backup)
	}
	configure("", "size", "colour", "shape", "tone")
	released := e.Released()
	applyRoles(released)
	released.AwaitAuthorized("list", widget.Name())
	released.AwaitAuthorized("create", "customresourcedefinitions.apiextensions.k8s.io")
	released.Source(done, "sync")
	e.User, e.Kubeconfig = released.User, released.Kubeconfig
	e.Create("user", widget.Object("v1", "one", "{size: s, colour: c, shape: r, tone: t}"))

	configure(", backup: required", "size", "shape", "tone")
	wantEqual(t, "whether it blocks", finding(e, wantBlocked(e, "sync"), report.NotBackedUp, "crdsync rbac").Blocking, true)
	configure("", "size", "shape", "tone")
	finding(e, e.Source(done, "sync"), report.NotBackedUp, "1 object", "may not create Secrets")
	wantSpec(e, widget, "v1", "one", "{size: s, shape: r, tone: t}")

	t.Log("today's roles may make a backup, and may not read it")
	applyRoles(e)
	e.AwaitAuthorized("create", "secrets")
	configure(", backup: off", "size", "tone")
	wantEqual(t, "NotBackedUp and Secrets with backup: off", len(findings(e.Source(done, "sync"), report.NotBackedUp))+len(backupSecrets(e)), 0)
	configure(", backup: required", "size")
	wantEqual(t, "NotBackedUp", len(findings(e.Source(done, "sync"), report.NotBackedUp)), 0)
	wantText(t, e.Expect(failed, "backups", "-c", "crdsync.yaml").Stderr, "may not read backups")

	t.Log("and delete it after 30 days")
	for _, tc := range []struct{ hours, secrets int }{{30*24 - 1, 1}, {30*24 + 1, 0}} {
		ledger, err := e.Core.CoreV1().ConfigMaps(e.Namespace).Get(t.Context(), "crdsync.backups", metav1.GetOptions{})
		e.Must(err)
		for key, entry := range ledger.Data {
			ledger.Data[key] = regexp.MustCompile(`\d{4}-[^"]+Z`).ReplaceAllString(entry, time.Now().Add(-time.Duration(tc.hours)*time.Hour).UTC().Format(time.RFC3339))
		}
		_, err = e.Core.CoreV1().ConfigMaps(e.Namespace).Update(t.Context(), ledger, metav1.UpdateOptions{})
		e.Must(err)
		if tc.secrets > 0 {
			e.Source(done, "sync")
		} else {
			e.Start()
		}
		e.Eventually(fmt.Sprint("there are ", tc.secrets, " Secrets"), func() bool { return len(backupSecrets(e)) == tc.secrets })
	}
}

// The fixture is as the first release with backups wrote it, and never changes. Beside plain
// records it has one that a later one voids, one that a later one replaces, and a late one in a second part.
func TestABackupOfFormatOneOpensWhole(t *testing.T) {
	e := harness.New(t)
	secrets := readFromRepository(e, "test/e2e/testdata/backup-format-1.yaml")
	e.Create("velero", secrets)
	wantEqual(t, "the list", backups(e), []report.Backup{{
		ID: "20260301-120000-08c070", Source: "widgets", Time: backups(e)[0].Time, Expires: backups(e)[0].Time.AddDate(0, 0, 30),
		FormerVersion: "1.0.0", FormerRevision: "1.0.0@sha256:0a", Version: "2.0.0",
		CRDs: []report.BackupCRD{{Name: "widgets.backup.example.com", Objects: 3, Paths: []string{"spec.colour"}}},
	}})

	shop, widget := *e, fixture.CRD{Kind: "Widget", Group: "backup.example.com"}.WithFields("size", "colour")
	shop.Namespace = "backup-fixture"
	e.Apply("admin", "{apiVersion: v1, kind: Namespace, metadata: {name: backup-fixture}}")
	shop.Store(widget, "v1", 4, `{"size": "small"}`)
	e.Create("admin", fixture.YAML(widget))
	defer e.DeleteCRD(widget.Name())
	e.AwaitEstablished(widget.Name())
	wantEqual(t, "restored", restore(e, done, "widgets").Restored, 3)
	for i, colour := range []any{"red", nil, "second", "late"} {
		wantEqual(t, fmt.Sprint("the colour of object-", i), specOf(&shop, widget, "v1", fmt.Sprint("object-", i))["colour"], colour)
	}

	t.Log("a backup that lacks a Secret, or has a later format, says so")
	first := backupSecrets(e)[0].Name
	e.Patch("admin", corev1.SchemeGroupVersion.WithResource("secrets"), e.Namespace, first, "metadata: {annotations: {crdsync.dev/format: '2'}}")
	wantText(t, restore(e, failed, "widgets").Error, "upgrade crdsync")
	e.Must(e.Core.CoreV1().Secrets(e.Namespace).Delete(t.Context(), first, metav1.DeleteOptions{}))
	wantText(t, restore(e, failed, "widgets").Error, first+" is missing")
	wantText(t, restore(e, failed, "gadgets").Error, "there is no backup of gadgets")
}
