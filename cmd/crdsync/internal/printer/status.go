package printer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/report"
)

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
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", Inert(src.Name), Inert(string(src.State)),
			Inert(cmp.Or(src.Version, "-")), len(crds), Inert(cmp.Or(strings.Join(sets.List(codes), ","), "-")))
	}
	_ = table.Flush()

	for _, src := range r.Sources {
		if src.Error != "" || len(src.Findings) > 0 {
			p.printf("\n%s: %s\n", p.paint(bold, src.Name), p.paint(stateColors[src.State], string(src.State)))
			p.details(src)
		}
	}
}
