package helmcli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

// deletions finds the CRDs with objects that leave the release's templates, and that Helm would therefore delete.
func (f *fitter) deletions(ctx context.Context) (findings []report.Finding, err error) {
	if f.current == nil {
		return nil, nil
	}
	// To parse a manifest's CRDs can take longer than all the rest.
	atStake := maps.Clone(f.live)
	maps.DeleteFunc(atStake, func(name string, live *metav1.PartialObjectMetadata) bool {
		// The sync marks as kept what has moved to crds/.
		stays := slices.ContainsFunc(f.bundle.CRDs, func(crd source.CRD) bool { return crd.Name == name }) &&
			(f.isTemplated(name) || f.src.Selects(name) && marks.HelmRelease(live) == f.String())
		return stays || marks.KeptByHelm(live) || !strings.Contains(f.current.Manifest, name)
	})
	if len(atStake) == 0 {
		return nil, nil
	}
	for object, err := range f.current.Objects(helmrecord.CRDKind) {
		name := object.Metadata.Name
		if err != nil {
			return nil, fmt.Errorf("the Helm release %s: %w", f, err)
		} else if !object.IsCRD() || atStake[name] == nil {
			continue
		}
		stake := "every object of its kind"
		if found, err := f.hasObjects(ctx, name); err != nil {
			stake = "any object of its kind, and those cannot be listed"
		} else if !found {
			continue
		}
		findings = append(findings, report.Finding{Code: report.DataLoss, Blocking: true, CRD: name, Message: fmt.Sprintf(
			"The CRD leaves the templates of the release %s, so Helm would delete it with %s. Check the values that switch the chart's CRDs on. "+
				"To go on and keep it, first run: kubectl annotate --overwrite crd %s %s", f, stake, name, marks.KeepFromHelm)})
	}
	return findings, nil
}

func (f *fitter) hasObjects(ctx context.Context, crd string) (bool, error) {
	discovery, err := kube.NewDiscovery(f.cluster)
	if err != nil {
		return false, err
	}
	version, err := discovery.ServedVersion(ctx, crdspec.GroupResource(crd))
	if err != nil {
		return false, err
	}
	list, err := metadata.NewForConfigOrDie(f.cluster).Resource(crdspec.GroupResource(crd).WithVersion(version)).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && (len(list.Items) > 0 || list.Continue != ""), err
}
