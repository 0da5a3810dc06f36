package sync

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// Later waves wait for a daemon's source, so it reports a slow webhook when the answer comes.
const daemonsPatience = time.Second

func specOf(crd metav1.Object) conversion.CRD {
	return conversion.CRD{Name: crd.GetName(), UID: crd.GetUID(), Generation: crd.GetGeneration()}
}

// webhookCRDs returns the live CRDs that the source owns or observes, and that have a conversion webhook.
func (r *run) webhookCRDs() []conversion.CRD {
	if r.inv == nil || r.src.Suspend || r.overtaken {
		return nil
	}
	crds := map[string]*cluster.Metadata{}
	for name := range r.inv.CRDs {
		crds[name] = r.live[name]
	}
	for _, s := range r.steps {
		if len(s.written) > 0 {
			crds[s.name] = s.written[len(s.written)-1].crd
		} else if r.src.Observe {
			crds[s.name] = r.live[s.name]
		}
	}
	var found []conversion.CRD
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		if crd := crds[name]; crd != nil && crd.DeletionTimestamp == nil && merge.HasWebhook(crd) {
			found = append(found, specOf(crd))
		}
	}
	return found
}

// failingConversions tries each webhook, once for each poll and each write.
func (r *run) failingConversions(ctx context.Context) []report.Finding {
	crds := r.webhookCRDs()
	tries := make([]*conversion.Try, len(crds))
	for i, crd := range crds {
		tries[i] = r.conversions.Try(ctx, crd, r.target.polled)
	}
	patience := r.src.Timeout
	if r.opts.WatchedCRDs != nil {
		patience = daemonsPatience
	}
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	var findings []report.Finding
	for i, try := range tries {
		reported, done := try.Wait(patient)
		findings = append(findings, check.ConversionFailing(crds[i].Name, reported)...)
		if !done && r.opts.WatchedCRDs != nil {
			go func() {
				if outcome, done := try.Wait(ctx); done && !outcome.SaysTheSame(reported) {
					r.tell(Progress{Source: r.src.Name, Stage: Outdated, CRD: crds[i].Name})
				}
			}()
		}
	}
	return findings
}
