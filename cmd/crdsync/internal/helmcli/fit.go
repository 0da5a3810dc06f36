package helmcli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/shipped"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

// Fitting is what it takes to sync a chart's CRDs as a release's.
type Fitting struct {
	// Version is the chart's, as its repository has it. It is empty for a file.
	Version string
	// HasCRDs is false if there is nothing to sync.
	HasCRDs bool
	// Unchecked are the CRDs that Helm writes, and that the source leaves out.
	Unchecked []string
	// MayGoBack says that Fit has allowed Downgrade, which the user then need not hear of.
	MayGoBack bool
	// Findings stop the command.
	Findings []report.Finding
}

// FitOptions are what the user has decided.
type FitOptions struct {
	// InventoryNamespace holds the inventories.
	InventoryNamespace string
	// KeepName says that the source's name was given, and TakeOwnership that Helm takes over whatever it templates.
	KeepName, TakeOwnership bool
}

// fitter has a chart's CRDs beside the cluster's.
type fitter struct {
	*Release
	FitOptions
	src    *config.Source
	bundle *source.Bundle
	live   map[string]*metav1.PartialObjectMetadata
}

// Fit has a source write beside the release, gives it the name that it has had before, and lets it adopt what is plainly the release's.
func (r *Release) Fit(ctx context.Context, src *config.Source, opts FitOptions) (fitting Fitting, err error) {
	src.Hold = true
	whole := *src
	whole.Include, whole.Exclude = nil, nil
	revision, bundle, err := r.finder.Render(ctx, whole)
	if errors.Is(err, source.ErrNoCRDs) {
		bundle, err = &source.Bundle{}, nil
	}
	if err != nil {
		return fitting, err
	}
	if fitting.Version = revision.Version; len(bundle.CRDs) == 0 && (r.current == nil || !r.current.HasCRDs()) {
		return fitting, nil
	}
	f := &fitter{Release: r, FitOptions: opts, src: src, bundle: bundle, live: map[string]*metav1.PartialObjectMetadata{}}
	live, err := metadata.NewForConfigOrDie(r.cluster).Resource(crdspec.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fitting, fmt.Errorf("listing the CRDs: %w", err)
	}
	for i, crd := range live.Items {
		f.live[crd.Name] = &live.Items[i]
	}
	if fitting.Findings, err = f.deletions(ctx); err != nil || len(bundle.CRDs) == 0 {
		return fitting, err
	}
	for _, crd := range bundle.CRDs {
		if err := f.checkClaim(crd.Name); err != nil {
			return fitting, err
		}
		if f.isTemplated(crd.Name) && !src.Selects(crd.Name) {
			fitting.Unchecked = append(fitting.Unchecked, crd.Name)
		}
	}
	if err := f.name(ctx, revision); err != nil {
		return fitting, err
	}
	if err := f.adopt(ctx); err != nil {
		return fitting, err
	}
	for _, crd := range bundle.CRDs {
		fitting.HasCRDs = fitting.HasCRDs || src.Selects(crd.Name)
	}
	// Helm is going to write an older template whatever crdsync keeps, so that write is what has to be checked.
	if fitting.MayGoBack = len(bundle.Static) < len(bundle.CRDs); fitting.MayGoBack {
		src.Allow = append(src.Allow, config.AllowFor(report.Finding{Code: report.Downgrade}, bundle.Version))
	}
	return fitting, nil
}

func (f *fitter) isTemplated(crd string) bool { return !slices.Contains(f.bundle.Static, crd) }

// checkClaim fails where Helm would: on a template whose object another release has. A hook is exempt.
func (f *fitter) checkClaim(crd string) error {
	live := f.live[crd]
	if live == nil || f.TakeOwnership || !f.isTemplated(crd) || live.Annotations["helm.sh/hook"] != "" || f.current != nil && strings.Contains(f.current.Manifest, crd) {
		return nil
	}
	if claimant := marks.HelmRelease(live); claimant != "" && claimant != f.String() {
		return fmt.Errorf("the CRD %s belongs to the Helm release %s, so Helm would refuse it; check the release's name and namespace, "+
			"switch the chart's CRDs off in its values, or add --take-ownership", crd, claimant)
	}
	return nil
}

// name goes on with the inventory of this release, or else with that of this chart. Two releases of a chart share its CRDs.
func (f *fitter) name(ctx context.Context, revision *source.Revision) error {
	if f.KeepName {
		return nil
	}
	store, err := inventory.NewStore(f.cluster, f.InventoryNamespace)
	if err != nil {
		return err
	}
	inventories, _, err := store.List(ctx)
	coWriterIs := func(inv *inventory.Inventory, matches func(release string) bool) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(inv.CRDs)), func(e inventory.Entry) bool { return e.CoWriter != nil && matches(e.CoWriter.HelmRelease) })
	}
	ownsOne := func(inv *inventory.Inventory) bool {
		return slices.ContainsFunc(f.bundle.CRDs, func(crd source.CRD) bool { return f.live[crd.Name] != nil && inv.Owner.Owns(f.live[crd.Name]) })
	}
	for _, isOurs := range []func(*inventory.Inventory) bool{
		func(inv *inventory.Inventory) bool {
			return coWriterIs(inv, func(release string) bool { return release == f.String() })
		},
		func(inv *inventory.Inventory) bool {
			return ownsOne(inv) && inv.Ready.Locator == revision.Locator && (inv.Owner.Source == f.src.Name || coWriterIs(inv, func(string) bool { return true }))
		},
	} {
		if at := slices.IndexFunc(inventories, isOurs); at >= 0 {
			f.src.Name = inventories[at].Owner.Source
			return nil
		}
	}
	// One that has never been Ready is from an earlier try of this command.
	if slices.ContainsFunc(inventories, func(inv *inventory.Inventory) bool { return inv.Owner.Source == f.src.Name && inv.Ready.ID != "" }) {
		f.src.Name = strings.TrimRight(fmt.Sprintf("%.63s", f.Namespace+"-"+f.src.Name), "-")
	}
	return err
}

// adopt takes a CRD that Helm's annotations give to the release, or whose spec a revision of it has shipped.
// Any other that is just as the chart has it needs no write, and is left to its owner. For the rest, the sync says NotAdopted.
func (f *fitter) adopt(ctx context.Context) error {
	doubtful, unowned := map[string]crdspec.Shape{}, map[string]crdspec.Shape{}
	for _, crd := range f.bundle.CRDs {
		live := f.live[crd.Name]
		if live == nil || !f.src.Selects(crd.Name) || f.src.Adopt.Matches(crd.Name) {
			continue
		}
		owner, marked := inventory.OwnerOf(live)
		claimant := marks.HelmRelease(live)
		switch {
		case owner == inventory.Owner{Namespace: f.InventoryNamespace, Source: f.src.Name}:
		case !marked && (claimant == f.String() || f.TakeOwnership && f.isTemplated(crd.Name)):
			f.src.Adopt = append(f.src.Adopt, crd.Name)
		default:
			whole, err := apiextensionsclient.NewForConfigOrDie(f.cluster).CustomResourceDefinitions().Get(ctx, crd.Name, metav1.GetOptions{})
			if err != nil {
				return fmt.Errorf("reading the CRD %s: %w", crd.Name, err)
			}
			if doubtful[crd.Name] = crdspec.ShapeOf(whole); !marked && claimant == "" {
				unowned[crd.Name] = doubtful[crd.Name]
			}
		}
	}
	if err := f.adoptShipped(ctx, unowned); err != nil || len(doubtful) == 0 {
		return err
	}
	next, err := f.finder.Read(f.bundle)
	for _, name := range slices.Sorted(maps.Keys(doubtful)) {
		if !f.src.Adopt.Matches(name) && (shipped.CRDs{name: next[name]}).Shapes()[name] == doubtful[name] {
			f.src.Exclude = append(f.src.Exclude, name)
		}
	}
	return err
}

func (f *fitter) adoptShipped(ctx context.Context, unowned map[string]crdspec.Shape) error {
	finder := f.finder
	finder.Near = f.src
	for _, revision := range f.history {
		if len(unowned) == 0 {
			break
		}
		record, err := f.records.Open(ctx, revision)
		if err != nil {
			return err
		}
		crds, _, _ := finder.Of(ctx, record) // What cannot be shown to be the release's is not adopted.
		for name, shape := range crds.Shapes() {
			if live, ok := unowned[name]; ok && live == shape {
				f.src.Adopt = append(f.src.Adopt, name)
				delete(unowned, name)
			}
		}
	}
	return nil
}
