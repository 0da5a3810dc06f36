// Package migrate retires API versions: it rewrites every object, and only
// then takes the versions out of status.storedVersions.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

const (
	// After the storage version changes, an API server can go on writing the old
	// one for a moment, and with several servers the slowest counts.
	settleTime = 5 * time.Second
	// Only a client that keeps writing a retired version needs more passes.
	maxPasses = 6
)

// ErrChanged means that the CRD changed under the migration, which therefore proves nothing.
var ErrChanged = errors.New("the CRD changed during the migration, so nothing was trimmed")

// Migration clears the way from a live CRD, whose storage version is already
// the final one, to a CRD without some of its versions.
type Migration struct {
	Client     *cluster.Client
	Live, Next *crdspec.CRD
	Route      Route
	// MayRewrite is false if the migration has to stop at the first object.
	MayRewrite bool
	// Progress is told how many objects a pass has been through.
	Progress func(objects int)
}

// Run can be stopped at any point, and begins again from what the cluster holds.
func (m *Migration) Run(ctx context.Context) error {
	rewriter, err := newRewriter(m)
	if err != nil {
		return err
	}
	settled := time.Now().Add(settleTime)
	for pass := 1; ; pass++ {
		conclusive := !time.Now().Before(settled)
		outcome, err := rewriter.pass(ctx)
		switch {
		case err != nil:
			return err
		case outcome.rewritten == 0 && conclusive:
			return m.trim(ctx)
		case pass == maxPasses:
			return fmt.Errorf("after %d passes, %s still had to be rewritten, such as %s, so nothing was trimmed; stop the clients that write %s",
				pass, prose.Count(outcome.rewritten, "object"), outcome.example, prose.List(crdspec.Removed(m.Live, m.Next), 5))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(settled)):
		}
	}
}

func (m *Migration) trim(ctx context.Context) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		crd, err := m.Client.Get(ctx, m.Live.Name)
		switch {
		case err != nil:
			return err
		case crd == nil || crd.UID != m.Live.UID || crd.Generation != m.Live.Generation:
			return ErrChanged
		case len(m.Route.Stranded) == 0:
			return nil
		}
		return m.Client.SetStoredVersions(ctx, crd, crdspec.Storage(crd))
	})
	if cluster.IsUnauthorized(err) {
		return fmt.Errorf(`trimming storedVersions: %w; add the rule {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions/status"], verbs: ["patch"]}`, err)
	}
	if err != nil {
		return fmt.Errorf("trimming storedVersions: %w", err)
	}
	return nil
}
