package printer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/audit"
)

// Audit shows a line for each CRD, and then the findings, worst first.
func (p *Printer) Audit(r audit.Report) {
	table := tabwriter.NewWriter(p.out, 0, 0, 3, ' ', 0)
	row(table, "CRD", "INSTALLER", "OBJECTS", "FINDINGS")
	for _, crd := range r.CRDs {
		row(table, auditCells(crd)...)
	}
	_ = table.Flush()
	p.Findings(ailments(r))
	if len(r.NotChecked) > 0 {
		p.printf("\n  %s\n", p.paint(yellow, "Not checked"))
	}
	for _, gap := range r.NotChecked {
		p.paragraph(4, gap)
	}
	p.printf("\n%s %s\n", p.paint(bold, "Audit:"), auditSummary(r))
}

// AuditMarkdown shows the findings for a ticket, with the table folded away.
func (p *Printer) AuditMarkdown(r audit.Report) {
	p.printf("## %s\n\n%s\n", strings.TrimSuffix("crdsync audit of "+markdownCode(r.Cluster), " of "), auditSummary(r))
	p.markdownFindings(report.Source{Findings: ailments(r)})
	if len(r.NotChecked) > 0 {
		p.printf("\n**Not checked**\n")
		p.codeBlock("text", slices.Clone(r.NotChecked)...)
	}
	p.folded(prose.Count(len(r.CRDs), "CRD"), func() {
		p.printf("\n| CRD | Installer | Objects | Findings |\n|---|---|---|---|\n")
		for _, crd := range r.CRDs {
			cells := auditCells(crd)
			p.printf("| %s | %s | %s | %s |\n", markdownCode(cells[0]), markdownCode(cells[1]), cells[2], markdownCode(cells[3]))
		}
	})
}

func auditCells(crd audit.CRD) []string {
	var codes []string
	for _, f := range crd.Findings {
		codes = append(codes, string(f.Code))
	}
	objects := "?"
	if crd.Objects != nil {
		objects = strconv.Itoa(*crd.Objects)
	}
	return []string{crd.Name, crd.Installer, objects, strings.Join(slices.Compact(codes), ",")}
}

// ailments leaves out Unused, of which the table has said all.
func ailments(r audit.Report) (findings []report.Finding) {
	for _, code := range audit.Codes() {
		for _, crd := range r.CRDs {
			for _, f := range crd.Findings {
				if f.Code == code && code != report.Unused {
					findings = append(findings, f)
				}
			}
		}
	}
	return findings
}

func auditSummary(r audit.Report) string {
	var ailing, unused, unchecked int
	for _, crd := range r.CRDs {
		has := func(matches func(report.Code) bool) int {
			return min(slices.IndexFunc(crd.Findings, func(f report.Finding) bool { return matches(f.Code) })+1, 1)
		}
		ailing += has(func(c report.Code) bool { return c != report.Unused && c != report.Unverifiable })
		unused += has(func(c report.Code) bool { return c == report.Unused })
		unchecked += has(func(c report.Code) bool { return c == report.Unverifiable })
	}
	text := fmt.Sprintf("%s, %d with something wrong, %d unused.", prose.Count(len(r.CRDs), "CRD"), ailing, unused)
	if unchecked+len(r.NotChecked) > 0 {
		text += " Not everything could be checked."
	}
	return text
}

// Migrations shows a line for each CRD.
func (p *Printer) Migrations(migrations []report.Migration, dryRun bool) {
	verbs := "rewrote %s, and trimmed %s"
	if dryRun {
		verbs = "would rewrite %s, and trim %s"
	}
	for _, m := range migrations {
		p.printf("%s: ", p.paint(bold, m.Name))
		switch {
		case m.Error != "":
			p.printf("%s\n", p.paint(red, "failed"))
			p.paragraph(4, m.Error)
		case len(m.Findings) > 0:
			p.printf("%s\n", p.paint(red, "blocked"))
			p.Findings(m.Findings)
		case m.Objects+len(m.Trimmed) == 0:
			p.printf("nothing to migrate\n")
		default:
			p.printf(verbs+" from storedVersions\n", prose.Count(m.Objects, "object"), prose.Inert(cmp.Or(prose.List(m.Trimmed, 5), "nothing")))
		}
	}
	if len(migrations) == 0 {
		p.printf("No CRD needs a migration.\n")
	}
}
