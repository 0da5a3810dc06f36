package printer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/schemadiff"
)

// Diff shows a line per change, by CRD.
func (p *Printer) Diff(changes []schemadiff.Change) {
	for i, c := range changes {
		if i == 0 || changes[i-1].CRD != c.CRD {
			if i > 0 {
				p.printf("\n")
			}
			p.printf("%s\n", p.paint(bold, c.CRD))
		}
		mark := p.paint(faint, "~")
		switch {
		case c.Breaking:
			mark = p.paint(red, "!")
		case c.Type == schemadiff.CRDAdded, c.Type == schemadiff.VersionAdded, c.Type == schemadiff.FieldAdded:
			mark = p.paint(green, "+")
		}
		line := strings.Join(strings.Fields(strings.Join([]string{c.Version, string(c.Type), c.Path}, " ")), " ")
		if c.Detail != "" {
			line += " (" + strings.Join(strings.Fields(c.Detail), " ") + ")"
		}
		p.printf("  %s %s\n", mark, prose.Inert(line))
	}
	if len(changes) > 0 {
		p.printf("\n")
	}
	p.printf("%s\n", p.paint(bold, diffSummary(changes)))
}

// DiffMarkdown shows the changes for a pull request: the breaking ones in a
// table, and the others folded away.
func (p *Printer) DiffMarkdown(changes []schemadiff.Change) {
	p.printf("**%s**\n", diffSummary(changes))
	p.markdownTable(onlyBreaking(changes, true))
	if others := onlyBreaking(changes, false); len(others) > 0 {
		p.printf("\n<details><summary>%s</summary>\n", prose.Count(len(others), "other change"))
		p.markdownTable(others)
		p.printf("\n</details>\n")
	}
}

func (p *Printer) markdownTable(changes []schemadiff.Change) {
	if len(changes) == 0 {
		return
	}
	p.printf("\n| CRD | Version | Path | Change | Detail |\n|---|---|---|---|---|\n")
	for _, c := range changes {
		p.printf("| %s | %s | %s | %s | %s |\n", markdownCode(c.CRD), markdownCode(c.Version), markdownCode(c.Path), c.Type, markdownCode(c.Detail))
	}
}

// markdownCode puts text in a code span, where it cannot become a link, a mention or HTML.
func markdownCode(text string) string {
	if text == "" {
		return ""
	}
	text = prose.Inert(strings.Join(strings.Fields(text), " "))
	return "`" + strings.NewReplacer("`", "'", `\|`, `\\\|`, "|", `\|`).Replace(text) + "`"
}

func onlyBreaking(changes []schemadiff.Change, breaking bool) []schemadiff.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c schemadiff.Change) bool { return c.Breaking != breaking })
}

func diffSummary(changes []schemadiff.Change) string {
	if len(changes) == 0 {
		return "No changes."
	}
	return fmt.Sprintf("%s, %d breaking.", prose.Count(len(changes), "change"), len(onlyBreaking(changes, true)))
}
