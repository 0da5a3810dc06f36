package cluster

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The aggregated discovery document grows with the cluster. Fetching it for each
// source would cost the square of their number, so it gets at most this share of the time.
const aggregatedShare = 4

type aggregatedCache struct {
	// turn is a lock that a context can give up on.
	turn          chan struct{}
	asked, notYet time.Time
	served        sets.Set[schema.GroupVersionResource]
	ok            bool
}

// AggregatedSince is Aggregated as of since or later. Callers share an answer.
func (c *Client) AggregatedSince(ctx context.Context, since time.Time) (sets.Set[schema.GroupVersionResource], bool, error) {
	cache := &c.aggregated
	select {
	case cache.turn <- struct{}{}:
		defer func() { <-cache.turn }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if cache.asked.Before(since) {
		time.Sleep(min(time.Until(cache.notYet), time.Second))
		asked := time.Now()
		served, ok, err := c.Aggregated(ctx)
		if err != nil {
			return nil, false, err
		}
		cache.asked, cache.notYet = asked, asked.Add(aggregatedShare*time.Since(asked))
		cache.served, cache.ok = served, ok
	}
	return cache.served, cache.ok, nil
}
