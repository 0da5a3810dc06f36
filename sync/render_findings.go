package sync

import (
	"fmt"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
)

// RenderFindings returns the findings that a render gives by itself, with no cluster.
func RenderFindings(bundle *source.Bundle) []report.Finding {
	var findings []report.Finding
	for _, duplicate := range bundle.Duplicates {
		findings = append(findings, duplicateFinding(duplicate.Name, duplicate.Files))
	}
	for _, crd := range bundle.CRDs {
		findings = append(findings, noteFindings(crd.Name, notesOn(crd))...)
	}
	return findings
}

func duplicateFinding(name string, files []string) report.Finding {
	return check.Finding(report.DuplicateCRD, name,
		"%s ship the CRD with different content. Narrow path (--path) to one of them, or exclude the CRD.", prose.List(files, 5))
}

func notesOn(crd source.CRD) []inventory.Note {
	var notes []inventory.Note
	if len(crd.UnknownFields) > 0 {
		notes = append(notes, inventory.Note{Code: report.UnknownField, Message: fmt.Sprintf(
			"Left out %s of %s, which the API does not know. Fix it in the source.", prose.List(crd.UnknownFields, 5), crd.File)})
	}
	if crd.NeighbourWrites != "" {
		notes = append(notes, inventory.Note{Code: report.NeighbourWrites, Message: crd.NeighbourWrites})
	}
	return notes
}

func noteFindings(name string, notes []inventory.Note) []report.Finding {
	var findings []report.Finding
	for _, note := range notes {
		findings = append(findings, check.Finding(note.Code, name, "%s", note.Message))
	}
	return findings
}
