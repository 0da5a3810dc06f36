// Package shipped finds the CRDs that a revision of a Helm release came with. Its record has most
// of them. For those in the crds/ of a subchart, the chart itself has to be found again.
package shipped

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmhome"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/source"
)

// CRDs are by name.
type CRDs map[string]helmrecord.CRD

// Shapes leaves out a CRD that does not decode, which no server has taken either.
func (crds CRDs) Shapes() map[string]crdspec.Shape {
	shapes := map[string]crdspec.Shape{}
	for name, shipped := range crds {
		if crd, err := crdspec.Decode(shipped.JSON); err == nil {
			shapes[name] = crdspec.ShapeOf(crd)
		}
	}
	return shapes
}

// Finder looks charts up.
type Finder struct {
	Loader      *source.Loader
	KubeVersion string
	// Near, if set, is another version of the chart. Its repository, registry or folder is looked in first.
	Near *config.Source
}

// Render resolves and renders a source.
func (f Finder) Render(ctx context.Context, src config.Source) (*source.Revision, *source.Bundle, error) {
	revision, err := f.Loader.Resolve(ctx, src)
	if err != nil {
		return nil, nil, err
	}
	bundle, err := f.Loader.Render(ctx, revision, f.KubeVersion)
	return revision, bundle, err
}

// Read returns the CRDs of a render.
func (f Finder) Read(bundle *source.Bundle) (CRDs, error) {
	crds := CRDs{}
	for _, crd := range bundle.CRDs {
		data, err := f.Loader.Open(crd.Digest)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", crd.Name, err)
		}
		crds[crd.Name] = helmrecord.CRD{JSON: data, Templated: !slices.Contains(bundle.Static, crd.Name)}
	}
	return crds, nil
}

// Of returns a revision's CRDs. complete is false if its chart has subcharts, and could not be found.
func (f Finder) Of(ctx context.Context, record *helmrecord.Record) (crds CRDs, complete bool, err error) {
	if crds, err = record.CRDs(); err != nil || len(record.Chart.Metadata.Dependencies) == 0 {
		return crds, err == nil, err
	}
	for _, src := range f.Candidates(record) {
		_, bundle, err := f.Render(ctx, src)
		if errors.Is(err, source.ErrNoCRDs) {
			bundle, err = &source.Bundle{ChartVersion: record.Chart.Metadata.Version}, nil
		}
		var found CRDs
		if err == nil {
			found, err = f.Read(bundle)
		}
		if err != nil || bundle.ChartVersion != record.Chart.Metadata.Version || !found.HasFilesOf(crds) {
			continue
		}
		for name, crd := range found {
			if _, recorded := crds[name]; !recorded && !crd.Templated {
				crds[name] = crd
			}
		}
		return crds, true, nil
	}
	return crds, false, nil
}

// HasFilesOf reports whether a chart has what a record has from crds/. Helm does not record where a chart came from, and a name says little.
func (crds CRDs) HasFilesOf(recorded CRDs) bool {
	for name, crd := range recorded {
		if !crd.Templated && (CRDs{name: crds[name]}).Shapes()[name] != (CRDs{name: crd}).Shapes()[name] {
			return false
		}
	}
	return true
}

// Candidates returns sources that may be a record's chart, each with the release's values.
func (f Finder) Candidates(record *helmrecord.Record) (candidates []config.Source) {
	chart := record.Chart.Metadata
	add := func(src config.Source) {
		src.Name, src.ReleaseName, src.ReleaseNamespace = record.Name, record.Name, record.Namespace
		src.Values, _ = record.Values()
		candidates = append(candidates, src)
	}
	if near := f.Near; near != nil {
		like := config.Source{Auth: near.Auth, Insecure: near.Insecure}
		if near.HelmCommand != nil {
			like.HelmCommand = &config.HelmCommand{Login: near.HelmCommand.Login}
		}
		switch {
		case near.Helm != nil:
			like.Helm = &config.Helm{URL: near.Helm.URL, Chart: chart.Name, Version: chart.Version}
			add(like)
		case near.OCI != nil:
			like.OCI = &config.OCI{URL: near.OCI.URL, Version: chart.Version}
			add(like)
		case near.Local != nil:
			folder := filepath.Dir(near.Local.Path)
			entries, _ := os.ReadDir(folder)
			for _, entry := range entries {
				if path := filepath.Join(folder, entry.Name()); strings.Contains(entry.Name(), chart.Version) && source.ChartName(path) == chart.Name {
					add(config.Source{Local: &config.Local{Path: path}})
				}
			}
		}
	}
	for _, saved := range helmhome.Offering(chart.Name) {
		add(config.Source{Helm: &config.Helm{URL: saved.URL, Chart: chart.Name, Version: chart.Version}})
	}
	return candidates
}
