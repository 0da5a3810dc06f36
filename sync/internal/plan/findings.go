package plan

import (
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// RenderFindings returns the findings that a render gives by itself, with no cluster.
func RenderFindings(bundle *source.Bundle) []report.Finding {
	var findings []report.Finding
	for _, duplicate := range bundle.Duplicates {
		findings = append(findings, duplicateFinding(duplicate.Name, duplicate.Files))
	}
	for _, crd := range bundle.CRDs {
		findings = append(findings, noteFindings(crd.Name, target.NotesOn(crd))...)
	}
	return findings
}

func duplicateFinding(name string, files []string) report.Finding {
	return check.Finding(report.DuplicateCRD, name,
		"%s ship the CRD with different content. Narrow path (--path) to one of them, or exclude the CRD.", prose.List(files, 5))
}

func duplicateFiles(t *target.Target, name string) []string {
	if t.Bundle != nil {
		for _, duplicate := range t.Bundle.Duplicates {
			if duplicate.Name == name {
				return duplicate.Files
			}
		}
	}
	return nil
}

func noteFindings(name string, notes []inventory.Note) []report.Finding {
	var findings []report.Finding
	for _, note := range notes {
		findings = append(findings, check.Finding(note.Code, name, "%s", note.Message))
	}
	return findings
}
