package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/judge"
)

const (
	// A message has to fit in the status of a release.
	shownFindings = 5
	shownObjects  = 5
)

func (w *webhooks) reviewCRD(ctx context.Context, req *request[crdspec.CRD]) decide {
	live, next := req.OldObject, req.Object
	var await judge.Await
	switch {
	case live == nil || req.Resource.Resource != crdspec.Resource.Resource || w.Config().Admission.Excludes(live.Name):
		return admit
	case req.Operation == admissionv1.Delete:
		await = w.judge.Delete(live)
	// crdsync has checked its own write, with a watch up to the last moment.
	case next == nil || req.Options.FieldManager == inventory.FieldManager:
		return admit
	case req.SubResource == "status":
		await = w.judge.Status(ctx, live, next.Status.StoredVersions, req.DryRun)
	default:
		await = w.judge.Update(ctx, live, next, req.DryRun)
	}
	return func(ctx context.Context) outcome { return outcomeOf(await(ctx)) }
}

// outcomeOf ends a refusal with the command that overrides it, so that no full stop is copied along.
func outcomeOf(v judge.Verdict) outcome {
	o := outcome{subject: v.CRD}
	blocking := slices.DeleteFunc(slices.Clone(v.Findings), func(f report.Finding) bool { return !f.Blocking })
	switch {
	case v.Err != nil:
		return unable(v.CRD, v.Err)
	case v.Pending:
		o.verdict, o.message = Retry, fmt.Sprintf("crdsync is still checking %s against its objects, and goes on in the background. Try again for the verdict.", v.CRD)
		if len(blocking) == 0 {
			return o
		}
		o.message += " The check before this one found " + describe(blocking, v.CRD)
	case len(blocking) > 0:
		o.verdict, o.message = Refused, fmt.Sprintf("crdsync refuses this for %s. %s", v.CRD, describe(blocking, v.CRD))
	default:
		o.warnings = warnings(v.Findings)
		if v.Unchecked {
			o.verdict, o.message = Unchecked, strings.Join(o.warnings, " ")
		}
		return o
	}
	if !slices.ContainsFunc(blocking, func(f report.Finding) bool { return f.Code == report.Rejected }) {
		o.message += fmt.Sprintf(" To let it through all the same, run: kubectl annotate --overwrite crd %s %s", v.CRD, v.Waiver)
	}
	return o
}

func warnings(findings []report.Finding) (texts []string) {
	for _, f := range findings {
		texts = append(texts, "crdsync: "+describe([]report.Finding{f}, ""))
	}
	return texts
}

// describe puts findings into sentences. It names each one's CRD, unless that is known.
func describe(findings []report.Finding, known string) string {
	var sentences []string
	for _, f := range findings[:min(len(findings), shownFindings)] {
		text := string(f.Code)
		if f.CRD != known {
			text += " on " + f.CRD
		}
		if sample := f.Objects[:min(len(f.Objects), shownObjects)]; len(sample) < f.Count {
			text += fmt.Sprintf(" (%s and %d more)", strings.Join(sample, ", "), f.Count-len(sample))
		} else if len(sample) > 0 {
			text += " (" + prose.List(sample, shownObjects) + ")"
		}
		sentences = append(sentences, text+": "+f.Message)
	}
	if more := len(findings) - shownFindings; more > 0 {
		sentences = append(sentences, fmt.Sprintf("There are %d more.", more))
	}
	return strings.Join(sentences, " ")
}
