package check

import (
	"context"
	"crypto/sha256"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// DryRuns remembers, for each CRD, the last dry run that passed. A daemon that
// polls a Blocked or observed source then sends the server no schema twice.
type DryRuns struct {
	passed sync.Map // A rehearsal to the digest of its request.
}

type rehearsal struct {
	crd    string
	number int
}

func (c *Change) dryRun(ctx context.Context, number int, patchType types.PatchType, body []byte) error {
	key, digest := rehearsal{c.Next.Name, number}, sha256.Sum256(body)
	if last, _ := c.DryRuns.passed.Load(key); c.Reuse && last == digest {
		c.Reused = true
		return nil
	}
	var err error
	if c.Live == nil {
		err = c.Client.DryRunCreate(ctx, c.Next)
	} else {
		err = c.Client.DryRun(ctx, c.Next.Name, patchType, body)
	}
	if err == nil {
		c.DryRuns.passed.Store(key, digest)
	}
	return err
}

// validateInProcess stands in for a dry run that a plan has no right to. It validates
// the final CRD, as it will be once removed versions have left storedVersions.
func (c *Change) validateInProcess(ctx context.Context) error {
	live, next := c.Live, c.Next
	final := *next
	final.Status.StoredVersions = []string{crdspec.Storage(next)}
	candidate, err := crdspec.Internal(&final)
	if err != nil {
		return err
	}
	var errs field.ErrorList
	if live == nil {
		errs = validation.ValidateCustomResourceDefinition(ctx, candidate)
	} else {
		current, err := crdspec.Internal(live)
		if err != nil {
			return err
		}
		errs = validation.ValidateCustomResourceDefinitionUpdate(ctx, candidate, current)
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(apiextensionsv1.Kind("CustomResourceDefinition"), next.Name, errs)
	}
	if err := c.Server.CompileRules(live, next); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}
