package printer

import (
	"errors"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/report"
)

func TestPlan(t *testing.T) {
	foreign := report.Finding{Code: report.NotAdopted, Blocking: true}
	a, b := foreign, foreign
	a.CRD, b.CRD = "a.example.com", "b.example.com"
	a.Message, b.Message = "Adopt "+a.CRD+".", "Adopt "+b.CRD+"."
	var out strings.Builder
	New(&out).Plan(report.Report{Sources: []report.Source{
		{Name: "one", Version: "1.0.0", State: report.Blocked, CRDs: []report.CRD{
			{Name: a.CRD, Action: report.Update}, {Name: b.CRD, Action: report.Update}, {Name: "c.example.com", Action: report.Unchanged},
		}, Findings: []report.Finding{{Code: report.BreakingChange, CRD: a.CRD, Message: "Look.", Count: 3, Objects: []string{"shop/x"}}, a, b}},
		{Name: "two", State: report.Waiting, CRDs: []report.CRD{{Name: "d.example.com", Action: report.Create}}},
	}})
	want := `one 1.0.0: Blocked
  ~ a.example.com
  ~ b.example.com
    (1 unchanged)

  Blocked: NotAdopted
    a.example.com
    b.example.com
    Adopt CRD_NAME.

  Note: BreakingChange
    a.example.com
      objects: shop/x and 2 more
    Look.

two: Waiting
  + d.example.com

Plan: 1 to create, 2 to update, 0 to prune, 1 unchanged. 1 source Blocked, 1 source Waiting.
`
	if diff := gocmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextFromSourcesStaysText(t *testing.T) {
	const hostile = "x\x1b[2J\r\u202e\u009b\nforged"
	changes := []report.Change{{CRD: hostile, Path: hostile, Detail: hostile, Breaking: true}}
	r := report.Report{Cluster: hostile, Sources: []report.Source{{
		Name: hostile, Version: hostile, State: hostile, Error: hostile, InstalledVersion: hostile + "1",
		CRDs: []report.CRD{{Name: hostile, Action: report.Update, Diff: &report.Diff{Changes: changes}}},
		Findings: []report.Finding{
			{Code: hostile, CRD: hostile, Message: hostile, Objects: []string{hostile}},
			{CRD: hostile, Affected: []report.Affected{{Object: hostile + "/" + hostile, Paths: []string{hostile}, Managers: []string{hostile}}}},
		},
	}}}
	saved := report.Backup{ID: hostile, Source: hostile, CRDs: []report.BackupCRD{{Name: hostile, Paths: []string{hostile}}}}
	var out strings.Builder
	p := New(&out)
	p.Plan(r)
	p.Sync(r)
	p.PlanMarkdown(r)
	p.Backups([]report.Backup{saved})
	p.Restoration(report.Restoration{Backup: saved, Skipped: []report.Skip{{CRD: hostile, Object: hostile, Paths: []string{hostile}, Message: hostile}}})
	p.Status(r)
	p.Diff(changes)
	p.DiffMarkdown(changes)
	p.Error(errors.New(hostile))
	if text := out.String(); strings.ContainsAny(text, "\x1b\r\u202e\u009b") || strings.Contains(text, "\nforged") {
		t.Errorf("got %q", text)
	}
}

func TestMarkdownCellsStayCode(t *testing.T) {
	if got, want := markdownCode("a | `<img>` \n @all"), "`a \\| '<img>' @all`"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMessageCannotEndItsCodeBlock(t *testing.T) {
	var out strings.Builder
	New(&out).codeBlock("text", "```\n@all ````")
	if want := "\n``````text\n``` @all ````\n``````\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestATerminalDoesNotWrapACommand(t *testing.T) {
	var out strings.Builder
	(&Printer{out: &out, width: 24}).paragraph(2, "Bring the values back at once with: kubectl patch crd widgets.example.com --type=json")
	if want := "  Bring the values back\n  at once with:\n    kubectl patch crd widgets.example.com --type=json\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestObjectsComeByNamespaceAndSkipsByReason(t *testing.T) {
	var out strings.Builder
	p := New(&out)
	p.affected([]report.Affected{{Object: "a/x"}, {Object: "a/y"}, {Object: "a-b/x"}})
	p.affected([]report.Affected{{Object: "x"}, {Object: "y"}})
	p.Restoration(report.Restoration{Skipped: []report.Skip{
		{CRD: "widgets", Object: "a/x", Reason: report.NewerValue, Message: "It stays."},
		{CRD: "widgets", Object: "a/y", Reason: report.NewerValue, Message: "It stays."},
		{CRD: "widgets", Object: "a/y", Reason: report.PlaceGone, Message: "It is gone."},
	}})
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"namespace a (2 objects) x y namespace a-b (1 object) x cluster-scoped (2 objects) x y",
		"Skipped: NewerValue widgets a/x a/y It stays. Skipped: PlaceGone widgets a/y It is gone.",
		"in 2 some or all values were skipped",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, which lacks %q", got, want)
		}
	}
}
