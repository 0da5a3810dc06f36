package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/controller"
)

// warnOfUnselected tells of each held HelmRelease whose records the API server does not ask about. The chart
// can know where Flux stores those only for the releases that it has seen. A read that fails waits for the next round.
func (r *registration) warnOfUnselected(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	d, unselected := r.daemon, sets.New[source.HelmRelease]()
	held, err := d.heldHelmReleases(ctx)
	if err != nil {
		return
	}
	if len(held) > 0 {
		// The checks need the right to list these, and only a daemon with its own certificate has the right to get one.
		list, err := r.client.ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + d.AdmissionConfiguration})
		if err != nil || len(list.Items) == 0 {
			return
		}
		conditions := recordConditions(list.Items[0].Webhooks)
		for release := range held {
			if slices.ContainsFunc(conditions, func(condition cel.Program) bool { return leavesOut(condition, release) }) {
				unselected.Insert(release)
			}
		}
	}
	for release := range unselected.Difference(r.unselected) {
		d.Log.Warn("a release is not held", zap.Stringer("helmRelease", release.Object), zap.Stringer("records", release.Records))
		d.event(held[release], corev1.EventTypeWarning, "NotHeld", fmt.Sprintf(
			"The HelmRelease %s is not held, since the webhook configuration does not select its records. Upgrade crdsync's chart, or add %s to its admission.records.include.",
			release.Object, release.Records))
	}
	r.unselected = unselected
	r.unselectedCount.Set(float64(unselected.Len()))
}

// heldHelmReleases returns the ones that have CRDs and that the chart should select, each with its inventory. Only the leader knows of any.
func (d *daemon) heldHelmReleases(ctx context.Context) (map[source.HelmRelease]corev1.ObjectReference, error) {
	t := d.term.Load()
	if t == nil {
		return nil, nil
	}
	statuses, inventories := t.controller.Statuses(), map[string]corev1.ObjectReference{}
	for _, member := range t.follower.current() {
		if at := slices.IndexFunc(statuses, func(s controller.Status) bool { return s.Name == member.Name && len(s.CRDs) > 0 }); at >= 0 && member.Holds() {
			inventories[source.ReleaseOf(member.Source)] = statuses[at].Inventory
		}
	}
	held := map[source.HelmRelease]corev1.ObjectReference{}
	cfg, _ := d.config.current()
	for _, src := range cfg.Sources {
		if !src.Holds() {
			continue
		}
		releases, err := t.follower.poller.Loader.HelmReleases(ctx, src)
		if err != nil {
			return nil, err
		}
		for _, release := range releases {
			neverWaits := release.Release.Namespace == metav1.NamespaceSystem || release.Release.Namespace == d.namespace
			if inventory, ok := inventories[release.Object.String()]; ok && !neverWaits {
				held[release] = inventory
			}
		}
	}
	return held, nil
}

// recordConditions returns the match conditions of /helm-releases, without those that need more of the server's CEL than the chart's do.
func recordConditions(webhooks []admissionv1.ValidatingWebhook) (programs []cel.Program) {
	env, _ := cel.NewEnv(cel.Variable("request", cel.DynType), cel.Variable("object", cel.DynType)) // These options are valid.
	for _, webhook := range webhooks {
		if service := webhook.ClientConfig.Service; service == nil || ptr.Deref(service.Path, "") != "/helm-releases" {
			continue
		}
		for _, condition := range webhook.MatchConditions {
			if ast, issues := env.Compile(condition.Expression); issues.Err() == nil {
				if program, err := env.Program(ast, cel.EvalOptions(cel.OptOptimize)); err == nil {
					programs = append(programs, program)
				}
			}
		}
	}
	return programs
}

func leavesOut(condition cel.Program, release source.HelmRelease) bool {
	matches, _, err := condition.Eval(map[string]any{
		"request": map[string]any{"namespace": release.Records.Namespace},
		"object":  map[string]any{"metadata": map[string]any{"labels": map[string]any{"name": release.Records.Name}}},
	})
	return err == nil && matches == types.False
}
