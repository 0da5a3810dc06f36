package printer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
)

var impactTexts = map[report.Impact]string{
	report.Hurts:     "hurts objects here",
	report.Affects:   "hurts no object here; check the clients",
	report.Harmless:  "hurts no object here",
	report.Unchecked: "not checked against the objects",
}

// Diff shows a line per change, by CRD.
func (p *Printer) Diff(changes []report.Change) {
	for i, c := range changes {
		if i == 0 || changes[i-1].CRD != c.CRD {
			if i > 0 {
				p.printf("\n")
			}
			p.printf("%s\n", p.paint(bold, c.CRD))
		}
		p.change(2, c)
	}
	if len(changes) > 0 {
		p.printf("\n")
	}
	p.printf("%s\n", p.paint(bold, diffSummary(changes)))
}

// updateChanges returns what an update in a plan does. A CRD that comes or goes has said all by its mark.
func updateChanges(crd report.CRD) []report.Change {
	if crd.Action != report.Update {
		return nil
	}
	return crd.Changes()
}

func (p *Printer) crdChanges(crd report.CRD) {
	if changes := updateChanges(crd); len(changes) > 0 {
		p.printf("      %s\n", p.paint(faint, updateSummary(changes)))
		for _, c := range changes {
			p.change(6, c)
		}
	}
}

func (p *Printer) change(indent int, c report.Change) {
	mark := p.paint(faint, "~")
	switch kind := schemadiff.Type(c.Type); {
	case c.Impact == report.Harmless, c.Impact == report.Affects:
		mark = p.paint(yellow, "!")
	case c.Breaking:
		mark = p.paint(red, "!")
	case kind == schemadiff.CRDAdded, kind == schemadiff.VersionAdded, kind == schemadiff.FieldAdded:
		mark = p.paint(green, "+")
	}
	line := strings.Join(strings.Fields(strings.Join([]string{c.Version, c.Type, c.Path}, " ")), " ")
	if c.Detail != "" {
		line += " (" + strings.Join(strings.Fields(c.Detail), " ") + ")"
	}
	if c.Impact != "" {
		line += ": " + impactTexts[c.Impact]
	}
	p.printf("%s%s %s\n", strings.Repeat(" ", indent), mark, prose.Inert(line))
}

func changesWhere(changes []report.Change, matches func(report.Change) bool) []report.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c report.Change) bool { return !matches(c) })
}

func isBreaking(c report.Change) bool { return c.Breaking }

func diffSummary(changes []report.Change) string {
	if len(changes) == 0 {
		return "No changes."
	}
	return fmt.Sprintf("%s, %d breaking.", prose.Count(len(changes), "change"), len(changesWhere(changes, isBreaking)))
}

// updateSummary tells a change of the API from one that no object or client can feel.
func updateSummary(changes []report.Change) string {
	var aspects []string
	others := changes
	for _, aspect := range []struct {
		kind schemadiff.Type
		name string
	}{
		{schemadiff.DescriptionChanged, "descriptions"}, {schemadiff.SpecChanged, "settings outside the schema"},
		{schemadiff.MetadataChanged, "labels or annotations"}, {schemadiff.MarksChanged, "crdsync's marks"},
	} {
		if rest := changesWhere(others, func(c report.Change) bool { return c.Type != string(aspect.kind) }); len(rest) < len(others) {
			aspects, others = append(aspects, aspect.name), rest
		}
	}
	withImpact := func(impact report.Impact) int {
		return len(changesWhere(others, func(c report.Change) bool { return c.Impact == impact }))
	}
	text := "The API changes: " + diffSummary(others)
	switch {
	case len(others) == 0:
		return "Only " + prose.List(aspects, len(aspects)) + " change."
	case withImpact(report.Hurts) > 0:
		return fmt.Sprintf("%s Objects here are hurt by %d of those.", text, withImpact(report.Hurts))
	case withImpact(report.Unchecked) > 0:
		return text + " The objects were not checked."
	case slices.ContainsFunc(others, isBreaking):
		return text + " No object here is hurt."
	}
	return text
}
