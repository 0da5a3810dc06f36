package printer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

var actionMarks = map[report.Action]struct {
	mark  string
	color color
}{
	report.Create: {"+", green},
	report.Update: {"~", yellow},
	report.Prune:  {"-", red},
	report.Retain: {"=", faint},
}

var stateColors = map[report.State]color{
	report.Ready: green, report.Blocked: red, report.Failed: red, report.Suspended: faint,
	report.OutOfSync: yellow, report.Progressing: yellow, report.Waiting: yellow,
}

// Plan shows what a sync would do.
func (p *Printer) Plan(r report.Report) {
	p.sources(r)
	n := countActions(r.Sources, report.States()...)
	if n[report.Create]+n[report.Update]+n[report.Prune] == 0 && troubles(r) == "" {
		p.printf("%s %s up to date.\n", p.paint(bold, "No changes."), prose.Count(n[report.Unchanged], "CRD"))
		return
	}
	p.printf("%s %d to create, %d to update, %d to prune, %d unchanged.%s\n",
		p.paint(bold, "Plan:"), n[report.Create], n[report.Update], n[report.Prune], n[report.Unchanged], troubles(r))
}

// Sync shows what a sync did.
func (p *Printer) Sync(r report.Report) {
	p.sources(r)
	n := countActions(r.Sources, report.Ready)
	switch {
	case troubles(r) != "" && !r.HasState(report.Ready):
		p.printf("%s%s\n", p.paint(bold, "Not synced:"), troubles(r))
	case n[report.Create]+n[report.Update]+n[report.Prune] == 0 && troubles(r) == "" && !r.HasState(report.OutOfSync):
		p.printf("%s %s up to date.\n", p.paint(bold, "No changes."), prose.Count(n[report.Unchanged], "CRD"))
	default:
		p.printf("%s %d created, %d updated, %d pruned, %d unchanged.%s\n",
			p.paint(bold, "Synced:"), n[report.Create], n[report.Update], n[report.Prune], n[report.Unchanged], troubles(r))
	}
}

func (p *Printer) sources(r report.Report) {
	for _, src := range r.Sources {
		p.printf("%s: %s\n", p.paint(bold, strings.TrimSpace(src.Name+" "+src.Version)), p.paint(stateColors[src.State], string(src.State)))
		unchanged := 0
		for _, crd := range src.CRDs {
			if action, changes := actionMarks[crd.Action]; changes {
				p.printf("  %s %s\n", p.paint(action.color, action.mark), prose.Inert(crd.Name))
			} else {
				unchanged++
			}
		}
		if unchanged > 0 {
			p.printf("    %s\n", p.paint(faint, fmt.Sprintf("(%d unchanged)", unchanged)))
		}
		p.details(src)
		p.printf("\n")
	}
}

func (p *Printer) details(src report.Source) {
	if src.Error != "" {
		label := p.paint(red, "Error")
		if src.State == report.Suspended || src.State == report.Waiting {
			label = p.paint(yellow, "Reason")
		}
		p.printf("\n  %s\n", label)
		p.paragraph(4, src.Error)
	}
	p.Findings(src.Findings)
}

// Findings shows findings, the blocking ones first. One that several CRDs share is said once.
func (p *Printer) Findings(findings []report.Finding) {
	type text struct {
		code    report.Code
		message string
	}
	var order []text
	alike := map[text][]report.Finding{}
	for _, f := range findings {
		key := text{f.Code, withoutName(f)}
		if alike[key] == nil {
			order = append(order, key)
		}
		alike[key] = append(alike[key], f)
	}
	for _, blocking := range []bool{true, false} {
		for _, key := range order {
			if alike[key][0].Blocking == blocking {
				p.finding(alike[key])
			}
		}
	}
}

func (p *Printer) finding(alike []report.Finding) {
	f := alike[0]
	heading := p.paint(yellow, "Note: "+string(f.Code))
	switch {
	case f.Blocking:
		heading = p.paint(red, "Blocked: "+string(f.Code))
	case f.Allowed:
		heading = p.paint(yellow, "Allowed: "+string(f.Code))
	}
	p.printf("\n  %s\n", heading)
	for _, f := range alike {
		p.printf("    %s\n", p.paint(bold, f.CRD))
		if len(f.Objects) > 0 {
			objects := strings.Join(f.Objects, ", ")
			if more := f.Count - len(f.Objects); more > 0 {
				objects += fmt.Sprintf(" and %d more", more)
			}
			p.paragraph(6, "objects: "+objects)
		}
	}
	if len(alike) > 1 {
		f.Message = withoutName(f)
	}
	p.paragraph(4, f.Message)
}

// withoutName lets messages that differ only in their CRD be said once.
func withoutName(f report.Finding) string {
	if f.CRD == "" {
		return f.Message
	}
	return strings.ReplaceAll(f.Message, f.CRD, "CRD_NAME")
}

func countActions(sources []report.Source, states ...report.State) map[report.Action]int {
	n := map[report.Action]int{}
	for _, src := range sources {
		if slices.Contains(states, src.State) {
			for _, crd := range src.CRDs {
				n[crd.Action]++
			}
		}
	}
	return n
}

// troubles returns a sentence like " 1 source Blocked, 2 sources Waiting.", or "".
func troubles(r report.Report) string {
	n := map[report.State]int{}
	for _, src := range r.Sources {
		n[src.State]++
	}
	var parts []string
	for _, state := range []report.State{report.Failed, report.Blocked, report.Waiting} {
		if n[state] > 0 {
			parts = append(parts, prose.Count(n[state], "source")+" "+string(state))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " " + strings.Join(parts, ", ") + "."
}

// Status shows a line per source, and then what is wrong with those that are not Ready.
func (p *Printer) Status(r report.Report) {
	table := tabwriter.NewWriter(p.out, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tSTATE\tVERSION\tCRDS\tFINDINGS")
	for _, src := range r.Sources {
		codes := sets.New[string]()
		for _, f := range src.Findings {
			codes.Insert(string(f.Code))
		}
		crds := slices.DeleteFunc(slices.Clone(src.CRDs), func(crd report.CRD) bool { return crd.Action == report.Prune })
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", prose.Inert(src.Name), prose.Inert(string(src.State)),
			prose.Inert(cmp.Or(src.Version, "-")), len(crds), prose.Inert(cmp.Or(strings.Join(sets.List(codes), ","), "-")))
	}
	_ = table.Flush()

	for _, src := range r.Sources {
		if src.Error != "" || len(src.Findings) > 0 {
			p.printf("\n%s: %s\n", p.paint(bold, src.Name), p.paint(stateColors[src.State], string(src.State)))
			p.details(src)
		}
	}
}
