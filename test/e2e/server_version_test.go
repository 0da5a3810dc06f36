package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// These tests hold on every release of Kubernetes, since each asks its server what is valid.

func TestTheServerDecidesWhichFormatsCount(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ before, format, value string }{
		"int32 beside a greater maximum": {"type: integer, maximum: 4294967295", "int32", "80"},
		"int32 and a greater value":      {"type: integer", "int32", "4294967295"},
		"k8s-short-name":                 {"type: string", "k8s-short-name", "Not_A_Name"},
		"ipv4":                           {"type: string", "ipv4", "localhost"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().WithFields("port: {" + tc.before + "}")
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "one", "{port: "+tc.value+"}"))
			synced := e.Source(done, "sync", ship(e, widget.WithFields("port: {"+tc.before+", format: "+tc.format+"}")), "--allow", "InvalidObjects")

			if _, err := e.TryApply(widget.Object("v1", "copy", "{port: "+tc.value+"}"), metav1.ApplyOptions{FieldManager: "user"}); err != nil {
				finding(e, synced, report.InvalidObjects, "spec.port", tc.format)
			} else {
				wantEqual(t, "InvalidObjects", len(findings(synced, report.InvalidObjects)), 0)
				finding(e, synced, report.BreakingChange, "newer release", "spec.port", tc.format)
			}
		})
	}
}

func TestWhatTheServerDoesNotKnowIsRejectedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	rule := func(rule string) fixture.Version {
		return fixture.Version{Name: "v1", Spec: fixture.Fields("size: {type: string, maxLength: 40, x-kubernetes-validations: [{rule: '" + rule + "'}]}")}
	}
	for name, version := range map[string]fixture.Version{
		"selectableFields": {Name: "v1", Selectable: []string{".spec.size"}},
		"isIP":             rule("isIP(self)"),
		"flatten":          rule("[[self]].flatten().size() == 1"),
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(version)
			_, refusal := e.Dynamic.Resource(crdspec.Resource).Apply(t.Context(), widget.Name(), e.Parse(fixture.YAML(widget))[0],
				metav1.ApplyOptions{FieldManager: "test", DryRun: []string{metav1.DryRunAll}})
			file, admin := ship(e, e.Kind("Gadget"), widget), []string{e.User, e.Kubeconfig}
			e.BecomeUser(e.Namespace + "-reader")
			grant(e, "read", `{apiGroups: [apiextensions.k8s.io, ""], resources: [customresourcedefinitions, configmaps], verbs: [get, list]}`)
			if refusal == nil {
				wantNoFindings(e, e.Source(done, "plan", file))
				e.User, e.Kubeconfig = admin[0], admin[1]
				wantNoFindings(e, e.Source(done, "sync", file))
				return
			}
			finding(e, e.Source(blocked, "plan", file), report.Rejected, name)
			e.User, e.Kubeconfig = admin[0], admin[1]
			finding(e, wantBlocked(e, "sync", file), report.Rejected, name)
		})
	}
}

func TestAMissingRightStopsARevisionBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	const crds = "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: "
	rules := map[string]string{
		"to create a CRD":        crds + "[create]}",
		"to patch a CRD":         crds + "[patch]}",
		"to trim storedVersions": "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions/status], verbs: [patch]}",
		"to patch objects":       `{apiGroups: ["*"], resources: [widgets], verbs: [patch]}`,
	}
	for missing := range rules {
		t.Run(missing, func(t *testing.T) {
			e := harness.New(t)
			syncCRDs(e, e.Widget(), e.Kind("Gadget"))
			e.Create("user", e.Widget().Object("v1", "one", "{size: a}"))
			e.BecomeUser(e.Namespace + "-limited")
			granted := `{apiGroups: [""], resources: [configmaps], verbs: ["*"]}, {apiGroups: ["*"], resources: [widgets, customresourcedefinitions], verbs: [get, list, watch]}`
			for name, rule := range rules {
				if name != missing {
					granted += ", " + rule
				}
			}
			grant(e, "most", granted)
			file := ship(e, e.Kind("Added"), e.Kind("Gadget").WithFields("size", "added"), e.Widget().With(fixture.Version{Name: "v2"}))
			args := []string{"sync", file, "--migrate", "--allow", "VersionInUse"}

			writes := harness.Writes(e.Audit(func() { wantText(t, e.Source(failed, args...).Error, "forbidden", "crdsync rbac") }), crdResource, "widgets")
			wantEqual(t, "writes", len(writes), 0)
			grant(e, "rest", rules[missing])
			e.Source(done, args...)
		})
	}
}
