package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/judge"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// judgeTemplates starts the check of each live CRD that the release is going to write. Its values can make
// those differ from the source's, and a refusal by /crds would come when the other objects are written too.
func (w *webhooks) judgeTemplates(ctx context.Context, pending *pendingRecord, holders []source.Member) (verdicts []judge.Await, err error) {
	err = w.withRecord(ctx, pending, func(record *helmrecord.Record) error {
		for object, err := range record.Objects(helmrecord.CRDKind) {
			if err != nil {
				return err
			}
			if !object.IsCRD() || w.Config().Admission.Excludes(object.Metadata.Name) {
				continue
			}
			live, err := w.client.Get(ctx, object.Metadata.Name)
			if err != nil {
				return fmt.Errorf("%s: %w", object.Metadata.Name, err)
			}
			// Whoever may create a Secret can write a record, and is not to learn of other kinds' objects by it.
			if live == nil || marks.HelmRelease(live) != pending.name.String() && !isManagedBy(live, holders) {
				continue
			}
			next, err := asWritten(object.JSON, live)
			if err != nil {
				return fmt.Errorf("%s: %w", live.Name, err)
			}
			verdicts = append(verdicts, w.judge.Update(ctx, live, next, true))
		}
		return nil
	})
	return verdicts, err
}

func isManagedBy(crd *crdspec.CRD, holders []source.Member) bool {
	return slices.ContainsFunc(holders, func(m source.Member) bool { return m.Name == crd.Labels[inventory.SourceLabel] })
}

// asWritten returns a CRD as it will be once Helm has written its template. A caBundle that
// the template leaves out stays, and one that it has is written even if it is empty.
func asWritten(template []byte, live *crdspec.CRD) (*crdspec.CRD, error) {
	var written struct {
		Spec struct {
			Conversion struct {
				Webhook struct{ ClientConfig map[string]json.RawMessage }
			}
		}
	}
	rendered, err := crdspec.Decode(template)
	if err != nil || json.Unmarshal(template, &written) != nil {
		return nil, errNoCRD
	}
	write, err := merge.New(rendered, live, merge.Writer{})
	if err != nil {
		return nil, err
	}
	if client := crdspec.WebhookClient(write.Next); client != nil && written.Spec.Conversion.Webhook.ClientConfig["caBundle"] != nil {
		client.CABundle = nil
		if own := crdspec.WebhookClient(rendered); own != nil {
			client.CABundle = own.CABundle
		}
	}
	return write.Next, nil
}

// The decoder's error could quote one of the release's values.
var errNoCRD = errors.New(`its template has a field of the wrong type; "helm template" shows it`)
