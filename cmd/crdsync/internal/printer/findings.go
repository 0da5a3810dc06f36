package printer

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

// Findings shows findings, the blocking ones first. One that several CRDs share is said once.
func (p *Printer) Findings(findings []report.Finding) {
	for _, alike := range groupFindings(findings) {
		label, color := labelOf(alike[0])
		p.printf("\n  %s\n", p.paint(color, label+": "+string(alike[0].Code)))
		for _, f := range alike {
			p.printf("    %s\n", p.paint(bold, f.CRD))
			if len(f.Affected) > 0 {
				p.affected(f.Affected)
			} else if len(f.Objects) > 0 {
				p.paragraph(6, "objects: "+sampleOf(f))
			}
		}
		p.paragraph(4, sharedMessage(alike))
	}
}

func groupFindings(findings []report.Finding) (groups [][]report.Finding) {
	type text struct {
		code    report.Code
		message string
	}
	var order []text
	alike := map[text][]report.Finding{}
	for _, f := range findings {
		key := text{f.Code, withoutName(f)}
		// A command that mends things has to work as it is printed.
		if f.Code == report.ValuesHidden || strings.Contains(f.Message, ": crdsync migrate ") {
			key.message = f.Message
		}
		if alike[key] == nil {
			order = append(order, key)
		}
		alike[key] = append(alike[key], f)
	}
	for _, blocking := range []bool{true, false} {
		for _, key := range order {
			if alike[key][0].Blocking == blocking {
				groups = append(groups, alike[key])
			}
		}
	}
	return groups
}

func labelOf(f report.Finding) (string, color) {
	switch {
	case f.Blocking:
		return "Blocked", red
	case f.Code.TellsOfLoss():
		return "Warning", red
	case f.Allowed:
		return "Allowed", yellow
	}
	return "Note", yellow
}

func sampleOf(f report.Finding) string {
	objects := strings.Join(f.Objects, ", ")
	if more := f.Count - len(f.Objects); more > 0 {
		objects += fmt.Sprintf(" and %d more", more)
	}
	return objects
}

func sharedMessage(alike []report.Finding) string {
	if len(alike) > 1 {
		return withoutName(alike[0])
	}
	return alike[0].Message
}

// withoutName lets messages that differ only in their CRD be said once.
func withoutName(f report.Finding) string {
	if f.CRD == "" {
		return f.Message
	}
	return strings.ReplaceAll(f.Message, f.CRD, "CRD_NAME")
}

// runs splits items wherever their key changes.
func runs[T any, K comparable](items []T, key func(T) K) (all [][]T) {
	start := 0
	for i := range items {
		if i+1 == len(items) || key(items[i+1]) != key(items[i]) {
			all, start = append(all, items[start:i+1]), i+1
		}
	}
	return all
}

// namespaceOf is empty for a cluster-scoped object.
func namespaceOf(a report.Affected) string {
	namespace, _ := path.Split(a.Object)
	return strings.TrimSuffix(namespace, "/")
}

func (p *Printer) affected(objects []report.Affected) {
	for _, run := range runs(objects, namespaceOf) {
		where := "cluster-scoped"
		if namespace := namespaceOf(run[0]); namespace != "" {
			where = "namespace " + namespace
		}
		p.printf("      %s (%s)\n", prose.Inert(where), prose.Count(len(run), "object"))
		for _, a := range run {
			line := strings.TrimSuffix(path.Base(a.Object)+": "+strings.Join(a.Paths, ", "), ": ")
			if len(a.Managers) > 0 {
				line += " (managed by " + strings.Join(a.Managers, ", ") + ")"
			}
			p.printf("        %s\n", prose.Inert(line))
		}
	}
}

// suggestions returns the entries for an allow list that the messages of a source suggest.
func suggestions(src report.Source) (entries []config.Allow) {
	for _, f := range src.Findings {
		if entry := config.AllowFor(f, src.Version); f.Blocking && strings.Contains(f.Message, entry.Advice()) && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// allowList shows several suggestions as one list. A config cannot have the key twice, and a shared message names no CRD.
func (p *Printer) allowList(entries []config.Allow) {
	if len(entries) < 2 {
		return
	}
	p.printf("\n  %s\n    allow:\n", p.paint(bold, "To accept all that can be allowed, give the source:"))
	var flags []string
	for _, entry := range entries {
		p.printf("      - %s\n", prose.Inert(entry.YAML()))
		flags = append(flags, entry.Flag())
	}
	p.printf("  %s\n    %s\n", p.paint(bold, "Or on the command line:"), prose.Inert(strings.Join(flags, " ")))
}
