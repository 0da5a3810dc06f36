package controller

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

const refreshPause = 20 * time.Millisecond

// ErrUnselected means that the source is not among those to reconcile.
var ErrUnselected = errors.New("the source is not selected")

// Refresh polls a source at once, and returns what came of that. It also waits for a source
// that Run has yet to be given, and for the owner of a CRD that the source shares.
func (c *Controller) Refresh(ctx context.Context, name string) (result reconcile.Result, err error) {
	asked := time.Now()
	var triggered *tracked
	err = wait.PollUntilContextCancel(ctx, refreshPause, true, func(context.Context) (bool, error) {
		t := c.lookup(name)
		switch {
		case t == nil:
			return false, nil
		case !t.Selected:
			return false, ErrUnselected
		case t != triggered:
			triggered = t
			c.Trigger(name)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		result = t.result
		// A source that is Waiting for an earlier wave is busy again as soon as that is Ready.
		isFresh := !t.busy && result.Target != nil && !result.Target.Polled.Before(asked)
		return isFresh && !result.Overtaken && result.Awaited.Owner == "", nil
	})
	return result, err
}

// awaitsPoll reports whether what looks like drift may be a held release's new version, which a poll is about to find.
// Flux applies a chart's crds/ as soon as its HelmRelease changes, and a repair would take them back to the former version.
func (c *Controller) awaitsPoll(t *tracked) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	isPolling := !t.pollingSince.IsZero() || time.Now().Before(t.triggeredFor)
	return t.member.Hold && t.member.Follow != nil && isPolling && !t.busy
}
