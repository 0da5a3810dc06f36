package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/internal/shipped"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

const (
	// A record unpacks to several megabytes.
	releasesAtOnce = 2
	// A repository that does not answer must not hold up the audit for long.
	longestLookup = time.Minute
)

// chartsCopy is a CRD as the chart of an installed release has it.
type chartsCopy struct {
	release, chart, version string
	shape                   crdspec.Shape
}

type releases struct {
	// copies are by the CRD's name.
	copies     map[string][]chartsCopy
	notChecked []string
	unlisted   bool
}

func (a *auditor) readReleases(ctx context.Context, kubeVersion string) releases {
	found := releases{copies: map[string][]chartsCopy{}}
	var deployed []helmrecord.Revision
	store, err := helmrecord.NewStore(a.restConfig)
	if err == nil {
		deployed, err = store.Deployed(ctx)
	}
	if found.unlisted = err != nil; apierrors.IsForbidden(err) {
		found.notChecked = append(found.notChecked, "Whether CRDs are Outdated: Helm keeps its releases in Secrets or ConfigMaps, which this kubeconfig may not all list.")
	} else if err != nil {
		found.notChecked = append(found.notChecked, fmt.Sprintf("Whether CRDs are Outdated: %v.", err))
	}
	var (
		mu         sync.Mutex
		incomplete []string
	)
	err = limit.Each(deployed, releasesAtOnce, func(revision helmrecord.Revision) error {
		ctx, cancel := context.WithTimeout(ctx, longestLookup)
		defer cancel()
		record, err := store.Open(ctx, revision)
		var crds shipped.CRDs
		complete := false
		if err == nil {
			crds, complete, err = shipped.Finder{Loader: a.Loader, KubeVersion: kubeVersion}.Of(ctx, record)
		}
		shapes := crds.Shapes()
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			found.notChecked = append(found.notChecked, fmt.Sprintf("The Helm release %s: %v.", revision.Release, err))
		} else if !complete {
			incomplete = append(incomplete, revision.Release.String())
		}
		for name, shape := range shapes {
			found.copies[name] = append(found.copies[name], chartsCopy{revision.Release.String(), record.Chart.Metadata.Name, record.Chart.Metadata.Version, shape})
		}
		return nil
	})
	if err != nil {
		found.notChecked = append(found.notChecked, fmt.Sprintf("Some Helm releases: %v.", err))
	}
	if slices.Sort(incomplete); len(incomplete) > 0 {
		found.notChecked = append(found.notChecked, fmt.Sprintf(`The crds/ folders in the subcharts of %s. Helm does not record those, and no repository of "helm repo list" has the chart.`,
			prose.List(incomplete, len(incomplete))))
	}
	slices.Sort(found.notChecked)
	return found
}

// compare holds each CRD against the releases that ship it.
func (a *auditor) compare(ctx context.Context, crds map[string]*examined, found releases) {
	for name, copies := range found.copies {
		// Of several releases of one chart, the newest decides.
		copies = slices.DeleteFunc(slices.Clone(copies), func(c chartsCopy) bool {
			return slices.ContainsFunc(found.copies[name], func(other chartsCopy) bool { return other.chart == c.chart && semtag.IsOlder(c.version, other.version) })
		})
		slices.SortFunc(copies, func(a, b chartsCopy) int { return strings.Compare(a.release, b.release) })
		crd := crds[name]
		if crd == nil {
			crds[name] = &examined{CRD: CRD{Name: name, Objects: new(0), Findings: outdated(name, copies[0], "The cluster lacks this CRD of")}}
			continue
		}
		// A CRD that a release claims is not another product's of the same name.
		if claimant := marks.HelmRelease(crd.live); claimant != "" {
			copies = slices.DeleteFunc(copies, func(c chartsCopy) bool { return c.release != claimant })
		}
		if crd.shape == nil || len(copies) == 0 {
			continue
		}
		switch at := slices.IndexFunc(copies, func(c chartsCopy) bool { return c.shape == *crd.shape }); {
		case at >= 0 && !crd.isClaimed && crd.Installer == "helm":
			crd.Installer = marks.Claim{Kind: marks.ByHelmRelease, Name: copies[at].release}.String()
		case at < 0 && !a.isSyncedUpTo(ctx, crd, copies[0].version):
			crd.Findings = append(crd.Findings, outdated(name, copies[0], "The live CRD is not the one in")...)
		}
	}
}

func outdated(crd string, c chartsCopy, lead string) []report.Finding {
	return []report.Finding{{Code: report.Outdated, CRD: crd, Message: fmt.Sprintf(
		"%s the chart %s %s, which the Helm release %s runs. Helm does not upgrade a chart's crds/, and the API server drops any field that a CRD lacks. Run: crdsync sync %s",
		lead, c.chart, c.version, c.release, prose.ShellWord("helm://"+c.release))}}
}

// isSyncedUpTo reports whether a CRD is as a source left it, at a release's version or a newer one. It then differs on purpose.
func (a *auditor) isSyncedUpTo(ctx context.Context, crd *examined, version string) bool {
	owner, isOurs := inventory.OwnerOf(crd.live)
	store, err := inventory.NewStore(a.restConfig, owner.Namespace)
	if !isOurs || err != nil {
		return false
	}
	inv, err := store.Get(ctx, owner.Source)
	if err != nil || inv.CRDs[crd.Name].Generation != crd.live.Generation {
		return false
	}
	synced := cmp.Or(inv.Ready.ChartVersion, inv.Ready.Version)
	return semtag.Same(synced, version) || semtag.IsOlder(version, synced)
}
