package admission

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/hold"
)

const (
	// How large a record is shows only once it is unpacked.
	recordsAtOnce = 2
	// A smaller difference between Helm's clock and ours cannot be told from the time that the request took.
	clockTolerance = 10 * time.Second
)

// pendingRecord is a Helm release that is about to be installed or upgraded. It keeps the record packed while it waits.
type pendingRecord struct {
	packed  []byte
	name    types.NamespacedName
	release hold.Release
	// lookedAt is, by our clock, when Helm began to look for the objects that exist already. It is zero if Helm does not mind.
	lookedAt time.Time
}

func (w *webhooks) reviewHelmRelease(_ context.Context, req *request[corev1.Secret]) decide {
	secret, dryRun := req.Object, req.DryRun
	if req.Operation != admissionv1.Create || secret == nil || secret.Type != "helm.sh/release.v1" ||
		!slices.Contains([]string{"pending-install", "pending-upgrade"}, secret.Labels["status"]) ||
		!slices.ContainsFunc(w.Config().Sources, config.Source.Holds) {
		return admit
	}
	pending, subject := &pendingRecord{packed: secret.Data["release"]}, secret.Namespace+"/"+secret.Labels["name"]
	skew := clockSkew(secret)
	return w.waiting(subject, func(ctx context.Context) outcome {
		err := w.withRecord(ctx, pending, func(record *helmrecord.Record) error {
			chart, hasCRDs := record.Chart.Metadata, record.HasCRDs()
			pending.name = record.NamespacedName
			pending.release = hold.Release{Version: chart.Version, HasCRDs: hasCRDs, MayHaveCRDs: hasCRDs || len(chart.Dependencies) > 0}
			if !record.AppliesServerSide() {
				pending.lookedAt = record.Info.LastDeployed.Add(skew)
			}
			return nil
		})
		if err != nil {
			return unable("the record of "+subject, err)
		}
		o, err := w.holdHelmRelease(ctx, pending, dryRun)
		if err != nil {
			return unable(subject, err)
		}
		return o
	})
}

// clockSkew is how far our clock is ahead of Helm's, which has labelled the record with its time.
func clockSkew(secret *corev1.Secret) time.Duration {
	seconds, err := strconv.ParseInt(secret.Labels["createdAt"], 10, 64)
	if err != nil {
		return 0
	}
	return time.Since(time.Unix(seconds, 0)).Truncate(clockTolerance)
}

func (w *webhooks) withRecord(ctx context.Context, pending *pendingRecord, work func(*helmrecord.Record) error) error {
	if w.unpacked.Acquire(ctx, 1) != nil {
		return errTooManyReleases
	}
	defer w.unpacked.Release(1)
	record, err := helmrecord.Decode(bytes.NewReader(pending.packed))
	if err != nil {
		return err
	}
	return work(record)
}

func (w *webhooks) holdHelmRelease(ctx context.Context, pending *pendingRecord, dryRun bool) (outcome, error) {
	subject, arrived := pending.name.String(), time.Now()
	holders, err := w.helmHolders(ctx, pending.name)
	if len(holders) == 0 {
		return outcome{subject: subject}, err
	}
	standings, err := w.awaitSources(ctx, holders, dryRun)
	if err != nil {
		return outcome{}, err
	}
	o := holdOutcome(subject, pending.release, standings)
	if o.refuses() {
		return o, nil
	}
	templated, err := w.judgeTemplates(ctx, pending, holders)
	if err != nil {
		return outcome{}, err
	}
	for _, await := range templated {
		about := outcomeOf(await(ctx))
		o.warnings = append(o.warnings, about.warnings...)
		if about.refuses() {
			o.verdict, o.message = about.verdict, fmt.Sprintf("crdsync holds %s, since a CRD among its templates has not passed the check.", subject)
			if about.verdict == Refused {
				o.message += " Trying again will not do until this is resolved."
			}
			o.message += " " + about.message
			return o, nil
		}
	}
	// Helm has found the CRD missing, and would fail to create it after it has applied the other objects.
	if len(templated) > 0 && !pending.lookedAt.IsZero() && slices.ContainsFunc(standings, func(s *hold.Standing) bool {
		return s.Answer != nil && (s.Answer.CreatedAt.After(pending.lookedAt) || s.Answer.CreatedAt.After(arrived))
	}) {
		o.verdict, o.message = Retry, fmt.Sprintf("crdsync holds %s once, since it has just created a CRD that Helm was about to. Trying again will do.", subject)
	}
	return o, nil
}

// helmHolders returns the sources that name a Helm release, or follow the HelmRelease that deploys it.
func (w *webhooks) helmHolders(ctx context.Context, release types.NamespacedName) ([]source.Member, error) {
	sources := slices.DeleteFunc(slices.Clone(w.Config().Sources), func(src config.Source) bool { return src.Follow != nil && src.Follow.HelmRelease == "" })
	var deployers []string
	for _, src := range sources {
		if !src.Holds() {
			continue
		}
		followed, err := w.Loader.HelmReleases(ctx, src)
		if err != nil {
			return nil, err
		}
		for _, h := range followed {
			if h.Release == release {
				deployers = append(deployers, h.Object.String())
			}
		}
	}
	if len(deployers) == 0 {
		sources = slices.DeleteFunc(sources, func(src config.Source) bool { return src.Follow != nil })
	}
	return w.holders(ctx, sources, func(src config.Source) bool {
		if src.Follow != nil {
			return slices.Contains(deployers, src.Follow.HelmRelease)
		}
		return release == types.NamespacedName{Namespace: src.ReleaseNamespace, Name: src.Release()}
	})
}
