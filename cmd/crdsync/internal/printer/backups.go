package printer

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

// Backups shows a line for each CRD of each backup.
func (p *Printer) Backups(backups []report.Backup) {
	table := tabwriter.NewWriter(p.out, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tSOURCE\tFROM\tTO\tEXPIRES\tCRD\tOBJECTS\tPATHS")
	for _, b := range backups {
		for _, crd := range b.CRDs {
			row(table, b.ID, b.Source, b.FormerVersion, b.Version, b.Expires.Format(time.DateOnly), crd.Name, fmt.Sprint(crd.Objects), cmp.Or(crd.Error, strings.Join(crd.Paths, ",")))
		}
	}
	_ = table.Flush()
}

func row(table *tabwriter.Writer, cells ...string) {
	for i := range cells {
		cells[i] = prose.Inert(cmp.Or(cells[i], "-"))
	}
	_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
}

// Restoration shows what a restore skipped, and then what it did.
func (p *Printer) Restoration(r report.Restoration) {
	p.printf("%s: the backup %s, of %s\n", p.paint(bold, r.Backup.Source), prose.Inert(r.Backup.ID), r.Backup.Time.Format(time.RFC3339))
	skipped := sets.New[[2]string]()
	for _, alike := range runs(r.Skipped, func(s report.Skip) [2]string { return [2]string{s.CRD, s.Message} }) {
		first := alike[0]
		p.printf("\n  %s\n    %s\n", p.paint(yellow, "Skipped: "+string(first.Reason)), p.paint(bold, first.CRD))
		for i, s := range alike {
			if skipped.Insert([2]string{s.CRD, s.Object}); i < report.MaxObjects {
				p.paragraph(6, strings.TrimSuffix(s.Object+": "+strings.Join(s.Paths, ", "), ": "))
			}
		}
		if more := len(alike) - report.MaxObjects; more > 0 {
			p.paragraph(6, fmt.Sprintf("and %d more, which -o json lists", more))
		}
		p.paragraph(4, first.Message)
	}
	heading := "Restored:"
	if r.DryRun {
		heading = "Would restore:"
	}
	p.printf("\n%s %s. %d had nothing missing, and in %d some or all values were skipped.\n", p.paint(bold, heading), prose.Count(r.Restored, "object"), r.Intact, skipped.Len())
}
