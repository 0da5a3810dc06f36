package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/migrate"
)

func rejected(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Live != nil && c.Live.Spec.Scope != c.Next.Spec.Scope {
		return c.found(report.Rejected,
			"The scope cannot change from %s to %s, and deleting the CRD would delete its objects. Keep the old scope with patches, or exclude the CRD.",
			c.Live.Spec.Scope, c.Next.Spec.Scope), nil
	}
	if field := c.Server.UnknownField(c.Next); field != "" {
		return c.found(report.Rejected, "The %s does not know the field %s. Remove it with patches, or upgrade the cluster first.", c.Server, field), nil
	}
	var err error
	for i, crd := range c.rehearsals() {
		write := *c.Write
		write.Next = crd
		patchType, body, bodyErr := write.DryRunBody()
		if bodyErr != nil {
			return nil, bodyErr
		}
		if size := storedSize(crd, len(body)); size > etcdLimit && (c.Live == nil || storedSize(c.Live, size) <= etcdLimit) {
			return c.found(report.Rejected,
				"The CRD takes %s, and etcd stores at most %s. Remove descriptions or old versions, in the source or with patches.",
				config.Size(size), config.Size(etcdLimit)), nil
		}
		if err = c.dryRun(ctx, i, patchType, body); err != nil {
			break
		}
	}
	if cluster.IsUnauthorized(err) {
		if !c.ReadOnly {
			return nil, lacksRight(err)
		}
		err = c.validateInProcess(ctx)
	}
	if !isRefusal(err) {
		return nil, err
	}
	return c.found(report.Rejected, "The %s refuses the CRD: %s. Fix it in the source or with patches.", cmp.Or(cluster.Admitter(err), c.Server.String()), refusal(err)), nil
}

// rehearsals returns the CRDs to show the server. It refuses to remove a version that
// is stored, so it is shown the next CRD with those, and the bridge that comes before.
func (c *Change) rehearsals() []*crdspec.CRD {
	if !c.trims() {
		return []*crdspec.CRD{c.Next}
	}
	crds := []*crdspec.CRD{migrate.Withdrawal(c.Live, c.Next)}
	if migrate.NeedsBridge(c.Live, c.Next) {
		crds = append(crds, c.Route().Bridge(c.Live, c.Next))
	}
	return crds
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		// An apply that does not fit the API's types is answered with a 500.
		apierrors.ReasonForError(err) == metav1.StatusReasonUnknown && err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// refusal shortens the server's message, which can quote a whole schema for each cause.
func refusal(err error) string {
	const causes, longest = 3, 400
	messages := []string{err.Error()}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil && len(status.ErrStatus.Details.Causes) > 0 {
		messages = nil
		for _, cause := range status.ErrStatus.Details.Causes {
			messages = append(messages, strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
		}
		slices.Sort(messages)
	}
	for i, message := range messages {
		if len(message) > longest {
			messages[i] = strings.ToValidUTF8(message[:longest/2]+" … "+message[len(message)-longest/2:], "")
		}
	}
	return prose.List(messages, causes)
}

// etcdLimit is etcd's default --max-request-bytes. A larger CRD passes a dry
// run, and fails when it is written.
const etcdLimit = 3 << 19

// storedSize returns the size of a CRD in etcd, or estimate if that is far from the limit.
func storedSize(crd *crdspec.CRD, estimate int) int {
	if estimate < etcdLimit*9/10 {
		return estimate
	}
	// CRDs are stored as v1beta1, which holds a schema that all versions share only once.
	var stored apiextensionsv1beta1.CustomResourceDefinition
	internal, err := crdspec.Internal(crd)
	if err != nil || apiextensionsv1beta1.Convert_apiextensions_CustomResourceDefinition_To_v1beta1_CustomResourceDefinition(internal, &stored, nil) != nil {
		return estimate
	}
	encoded, err := json.Marshal(&stored)
	if err != nil {
		return estimate
	}
	return len(encoded)
}
