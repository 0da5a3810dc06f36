package printer

import (
	"fmt"
	"html"
	"path"
	"strings"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

// PlanMarkdown shows a plan for a pull request. Text from sources and objects is only ever in
// code spans and blocks, where it cannot become a link, a mention or HTML.
func (p *Printer) PlanMarkdown(r report.Report) {
	p.printf("## %s\n", strings.TrimSuffix("crdsync plan for "+markdownCode(r.Cluster), " for "))
	if r.Error != "" {
		p.printf("\n**Failed.**\n")
		p.codeBlock("text", r.Error)
		return
	}
	heading, text := planSummary(r)
	p.printf("\n**%s** %s\n", heading, text)
	if r.Releases.Found > 0 {
		p.printf("\n**Releases:** %s\n", releasesSummary(r.Releases))
	}
	for _, src := range r.Sources {
		p.printf("\n### %s: %s\n", markdownCode(src.Name+" "+src.Version), prose.Inert(string(src.State)))
		if src.InstalledVersion != "" && src.InstalledVersion != src.Version {
			p.printf("\n%s is installed.\n", markdownCode(src.InstalledVersion))
		}
		if src.Error != "" {
			p.codeBlock("text", src.Error)
		}
		p.markdownActions(src.CRDs)
		p.markdownFindings(src)
		for _, crd := range src.CRDs {
			if changes := updateChanges(crd); len(changes) > 0 {
				p.folded(fmt.Sprintf("%s in <code>%s</code>", prose.Count(len(changes), "change"), html.EscapeString(prose.Inert(crd.Name))), func() { p.markdownChanges(changes) })
			}
		}
	}
}

func (p *Printer) markdownActions(crds []report.CRD) {
	heading := "\n"
	for _, crd := range crds {
		if crd.Action == report.Unchanged {
			continue
		}
		p.printf("%s- %s %s", heading, crd.Action, markdownCode(crd.Name))
		if changes := updateChanges(crd); len(changes) > 0 {
			p.printf(". %s", updateSummary(changes))
		}
		p.printf("\n")
		heading = ""
	}
}

func (p *Printer) markdownFindings(src report.Source) {
	for _, alike := range groupFindings(src.Findings) {
		label, _ := labelOf(alike[0])
		p.printf("\n**%s: %s**\n\n", label, prose.Inert(string(alike[0].Code)))
		for _, f := range alike {
			p.printf("- %s", markdownCode(f.CRD))
			if len(f.Objects) > 0 {
				p.printf(": %s", markdownCode(sampleOf(f)))
			}
			p.printf("\n")
		}
		p.codeBlock("text", sharedMessage(alike))
		for _, f := range alike {
			if len(f.Affected) > 0 {
				p.folded(fmt.Sprintf("%s of <code>%s</code>", prose.Count(len(f.Affected), "object"), html.EscapeString(prose.Inert(f.CRD))), func() { p.markdownAffected(f.Affected) })
			}
		}
	}
	if entries := suggestions(src); len(entries) > 1 {
		lines := []string{"allow:"}
		for _, entry := range entries {
			lines = append(lines, "  - "+entry.YAML())
		}
		p.printf("\nTo accept all that can be allowed, give the source:\n")
		p.codeBlock("yaml", lines...)
	}
}

func (p *Printer) markdownAffected(objects []report.Affected) {
	p.printf("\n| Namespace | Name | Paths | Managers |\n|---|---|---|---|\n")
	for _, a := range objects {
		p.printf("| %s | %s | %s | %s |\n", markdownCode(namespaceOf(a)), markdownCode(path.Base(a.Object)),
			markdownCode(strings.Join(a.Paths, ", ")), markdownCode(strings.Join(a.Managers, ", ")))
	}
}

// markdownChanges shows the changes to one CRD of a plan.
func (p *Printer) markdownChanges(changes []report.Change) {
	p.printf("\n| Version | Path | Change | Detail | If breaking |\n|---|---|---|---|---|\n")
	for _, c := range changes {
		p.printf("| %s | %s | %s | %s | %s |\n", markdownCode(c.Version), markdownCode(c.Path), c.Type, markdownCode(c.Detail), impactTexts[c.Impact])
	}
}

// DiffMarkdown shows the changes for a pull request: the breaking ones in a
// table, and the others folded away.
func (p *Printer) DiffMarkdown(changes []report.Change) {
	p.printf("**%s**\n", diffSummary(changes))
	p.markdownTable(changesWhere(changes, isBreaking))
	if others := changesWhere(changes, func(c report.Change) bool { return !c.Breaking }); len(others) > 0 {
		p.folded(prose.Count(len(others), "other change"), func() { p.markdownTable(others) })
	}
}

func (p *Printer) markdownTable(changes []report.Change) {
	if len(changes) == 0 {
		return
	}
	p.printf("\n| CRD | Version | Path | Change | Detail |\n|---|---|---|---|---|\n")
	for _, c := range changes {
		p.printf("| %s | %s | %s | %s | %s |\n", markdownCode(c.CRD), markdownCode(c.Version), markdownCode(c.Path), c.Type, markdownCode(c.Detail))
	}
}

func (p *Printer) folded(summary string, content func()) {
	p.printf("\n<details><summary>%s</summary>\n", summary)
	content()
	p.printf("\n</details>\n")
}

// codeBlock has a fence that is longer than any in the text.
func (p *Printer) codeBlock(language string, lines ...string) {
	for i := range lines {
		lines[i] = prose.Inert(strings.ReplaceAll(lines[i], "\n", " "))
	}
	text, fence := strings.Join(lines, "\n"), "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	p.printf("\n%s%s\n%s\n%[1]s\n", fence, language, text)
}

// markdownCode puts text in a code span.
func markdownCode(text string) string {
	if text = prose.Inert(strings.Join(strings.Fields(text), " ")); text == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", "'", `\|`, `\\\|`, "|", `\|`).Replace(text) + "`"
}
