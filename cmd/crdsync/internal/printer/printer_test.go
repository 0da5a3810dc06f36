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
	r := report.Report{Sources: []report.Source{{
		Name: hostile, Version: hostile, State: hostile, Error: hostile, CRDs: []report.CRD{{Name: hostile, Action: report.Create}},
		Findings: []report.Finding{{Code: hostile, CRD: hostile, Message: hostile, Objects: []string{hostile}}},
	}}}
	changes := []report.Change{{CRD: hostile, Path: hostile, Detail: hostile, Breaking: true}}
	var out strings.Builder
	p := New(&out)
	p.Plan(r)
	p.Sync(r)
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
