package printer

import (
	"fmt"
	"slices"
	"strconv"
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
	heading, text := planSummary(r)
	p.printf("%s %s\n", p.paint(bold, heading), text)
}

func planSummary(r report.Report) (heading, text string) {
	n := countActions(r.Sources, report.States()...)
	if n[report.Create]+n[report.Update]+n[report.Prune] == 0 && troubles(r) == "" {
		return "No changes.", prose.Count(n[report.Unchanged], "CRD") + " up to date."
	}
	return "Plan:", fmt.Sprintf("%d to create, %d to update, %d to prune, %d unchanged.%s",
		n[report.Create], n[report.Update], n[report.Prune], n[report.Unchanged], troubles(r))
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
		installed := ""
		if src.InstalledVersion != "" && src.InstalledVersion != src.Version {
			installed = " " + p.paint(faint, "("+src.InstalledVersion+" is installed)")
		}
		p.printf("%s: %s%s\n", p.paint(bold, strings.TrimSpace(src.Name+" "+src.Version)), p.paint(stateColors[src.State], string(src.State)), installed)
		unchanged := 0
		for _, crd := range src.CRDs {
			if action, changes := actionMarks[crd.Action]; changes {
				p.printf("  %s %s\n", p.paint(action.color, action.mark), prose.Inert(crd.Name))
				p.crdChanges(crd)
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
	p.Releases(r.Releases)
}

// Releases shows how many there are of each sort, if the sources follow any.
func (p *Printer) Releases(r report.Releases) {
	if r.Found > 0 {
		p.printf("%s %s\n", p.paint(bold, "Releases:"), releasesSummary(r))
	}
}

func releasesSummary(r report.Releases) string {
	text := fmt.Sprintf("%d found, %d checked, %d without CRDs, %d not followed", r.Found, r.Checked, r.WithoutCRDs, r.NotFollowed)
	if r.Failed > 0 {
		text += fmt.Sprintf(", %d failed", r.Failed)
	}
	return text + "."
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
	p.allowList(suggestions(src))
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
	_, _ = fmt.Fprintln(table, "NAME\tSTATE\tVERSION\tINSTALLED\tCRDS\tFINDINGS")
	for _, src := range r.Sources {
		codes := sets.New[string]()
		for _, f := range src.Findings {
			codes.Insert(string(f.Code))
		}
		crds := slices.DeleteFunc(slices.Clone(src.CRDs), func(crd report.CRD) bool { return crd.Action == report.Prune })
		row(table, src.Name, string(src.State), src.Version, src.InstalledVersion, strconv.Itoa(len(crds)), strings.Join(sets.List(codes), ","))
	}
	_ = table.Flush()

	for _, src := range r.Sources {
		if src.Error != "" || len(src.Findings) > 0 {
			p.printf("\n%s: %s\n", p.paint(bold, src.Name), p.paint(stateColors[src.State], string(src.State)))
			p.details(src)
		}
	}
}
