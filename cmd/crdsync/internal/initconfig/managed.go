package initconfig

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
)

const byCrdsync marks.ClaimKind = "crdsync source"

// examineManaged puts a source together again from its inventory, which records where it came from but none of its settings.
func (s *survey) examineManaged(ctx context.Context, e *entry, inv *inventory.Inventory) {
	e.managed, e.source.Name = inv, inv.Owner.Source
	recorded := maps.Clone(inv.CRDs)
	maps.Copy(recorded, inv.Shared)
	maps.DeleteFunc(recorded, func(_ string, entry inventory.Entry) bool { return entry.Digest == "" })
	e.crds = slices.Sorted(maps.Keys(recorded))
	for _, entry := range recorded {
		if entry.CoWriter != nil && entry.CoWriter.HelmRelease != "" {
			e.source.ReleaseNamespace, e.source.ReleaseName, _ = strings.Cut(entry.CoWriter.HelmRelease, "/")
		}
		e.source.Hold = e.source.Hold || entry.CoWriter != nil
	}
	if len(e.crds) == 0 {
		return
	}
	if chart, isUnplaced := strings.CutPrefix(inv.Ready.Locator, "chart:"); isUnplaced {
		e.source.Helm = &config.Helm{Chart: chart, Version: inv.Ready.Version}
		e.obstacle = "It was synced from a local chart or an installed release. Add the URL of the chart's repository, and its values."
		return
	}
	locate(&e.source, inv.Ready)
	bundle, err := s.render(ctx, e.source)
	if err != nil {
		e.obstacle = "It could not be rendered as its inventory records it, so complete it from the config that made it: " + err.Error()
		return
	}
	for _, crd := range bundle.CRDs {
		if entry, ok := recorded[crd.Name]; !ok {
			e.source.Exclude = append(e.source.Exclude, crd.Name)
		} else if entry.Digest == crd.Digest {
			delete(recorded, crd.Name)
		}
	}
	if len(recorded) > 0 {
		e.obstacle = "Its CRDs depend on values or patches, which an inventory does not record. Add them from the config that made it."
	}
}

// locate is the inverse of source.Revision's Locator.
func locate(src *config.Source, ready inventory.Revision) {
	kind, where, _ := strings.Cut(ready.Locator, ":")
	_, digest, _ := strings.Cut(ready.ID, "sha")
	switch kind {
	case "helm":
		at := strings.LastIndex(where, "/")
		src.Helm = &config.Helm{URL: where[:max(at, 0)], Chart: where[at+1:], Version: ready.Version}
	case "oci":
		if src.OCI = (&config.OCI{URL: ready.Locator, Version: ready.Version, Path: ready.Path}); !strings.Contains(ready.ID, "@") {
			src.OCI.Version, src.OCI.Digest = "", "sha"+digest
		}
	case "git":
		// Neither a branch nor the prefix of a tag is recorded.
		src.Git = &config.Git{URL: where + ".git", Ref: strings.TrimPrefix(digest, "1:"), Path: ready.Path}
	case "http":
		src.HTTP = &config.HTTP{URL: where, Path: ready.Path}
		if strings.Contains(where, "{version}") {
			src.HTTP.Version = ready.Version
		}
	default:
		src.Local = &config.Local{Path: where, Inner: ready.Path}
		if folder, chart, isPackaged := strings.Cut(where, "#"); isPackaged {
			archives, _ := filepath.Glob(filepath.Join(folder, "*"+ready.Version+".tgz"))
			src.Local.Path = filepath.Join(folder, chart+"-"+ready.Version+".tgz")
			if at := slices.IndexFunc(archives, func(path string) bool { return source.ChartName(path) == chart }); at >= 0 {
				src.Local.Path = archives[at]
			}
		}
	}
}

// mergeManaged lets a release's entry stand for a source that follows it, or that its inventory alone could not complete.
func (s *survey) mergeManaged() {
	for _, managed := range slices.Clone(s.entries) {
		if managed.release.Kind != byCrdsync || len(managed.crds) == 0 {
			continue
		}
		at := slices.IndexFunc(s.entries, func(e *entry) bool {
			follows := managed.managed.Release != "" && e.source.Follow != nil && source.ReleaseOf(e.source) == managed.managed.Release
			completes := managed.obstacle != "" && e.obstacle == "" && slices.Contains(e.crds, managed.crds[0])
			return e.managed == nil && (follows || completes)
		})
		if at >= 0 {
			s.entries[at].managed, s.entries[at].source.Hold = managed.managed, managed.source.Hold
			s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool { return e == managed })
		}
	}
	// Any other release whose CRDs a source has needs no entry of its own.
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		return e.managed == nil && len(e.crds) > 0 && !slices.ContainsFunc(e.crds, func(crd string) bool {
			owner, marked := inventory.Owner{}, false
			if live := s.live[crd]; live != nil {
				owner, marked = inventory.OwnerOf(live)
			}
			return !marked || owner.Namespace != s.cfg.Namespace
		})
	})
}
