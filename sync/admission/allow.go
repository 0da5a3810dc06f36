package admission

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

// allows lends a managed CRD the allow list of its source, at the version that the source last offered.
func (w *webhooks) allows(ctx context.Context, live *crdspec.CRD, finding report.Finding) bool {
	cfg := w.Config()
	owner, marked := inventory.OwnerOf(live)
	if !marked || owner.Namespace != cfg.Namespace || !slices.ContainsFunc(cfg.Sources, func(src config.Source) bool { return len(src.Allow) > 0 }) {
		return false
	}
	inv, err := w.store.Get(ctx, owner.Source)
	if err != nil {
		return false
	}
	at := slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return src.Name == owner.Source })
	if at < 0 {
		at = slices.IndexFunc(cfg.Sources, func(src config.Source) bool {
			matched, _ := path.Match(source.ReleaseOf(src), inv.Release) // The config refuses malformed globs.
			return source.IsGlob(src) && matched && strings.HasPrefix(owner.Source, src.Name+"-")
		})
	}
	return at >= 0 && len(cfg.Sources[at].Accepting(finding, inv.Report.Version)) > 0
}
