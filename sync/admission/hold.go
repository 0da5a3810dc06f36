package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/hold"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

const (
	longestHold = 25 * time.Second
	// What follows the wait gets this part of the request's time, at the least.
	reservedShare = 10
	// Each waiting release holds its record, which is up to a megabyte.
	mostHeld = 128
)

var errTooManyReleases = errors.New("too many other releases are waiting")

// waiting bounds the releases that are being decided on.
func (w *webhooks) waiting(subject string, next decide) decide {
	return func(ctx context.Context) outcome {
		if !w.held.TryAcquire(1) {
			return unable(subject, errTooManyReleases)
		}
		defer w.held.Release(1)
		return next(ctx)
	}
}

// holders returns the sources that hold a release, with each glob's matches in its place.
func (w *webhooks) holders(ctx context.Context, sources []config.Source, isTheirs func(config.Source) bool) ([]source.Member, error) {
	if !slices.ContainsFunc(sources, config.Source.Holds) {
		return nil, nil
	}
	var holders []source.Member
	for _, member := range w.Loader.ExpandWith(ctx, sources, w.store) {
		switch {
		case !member.Holds():
		case member.Err != nil:
			return nil, member.Err
		case isTheirs(member.Source):
			holders = append(holders, member)
		}
	}
	return holders, nil
}

// awaitSources has each holder polled and synced, and returns how they then stand. A dry run only looks.
func (w *webhooks) awaitSources(ctx context.Context, holders []source.Member, dryRun bool) ([]*hold.Standing, error) {
	deadline, _ := ctx.Deadline() // Every review has one.
	left := time.Until(deadline)
	waiting, cancel := context.WithTimeout(ctx, min(longestHold, left-left/reservedShare))
	defer cancel()

	var standings []*hold.Standing
	for _, member := range holders {
		standings = append(standings, &hold.Standing{Member: member, Err: errDryRun})
	}
	return standings, limit.Each(standings, len(standings), func(s *hold.Standing) (err error) {
		if !dryRun {
			s.Answer, s.Err = w.mailbox.Ask(waiting, s.Name)
		}
		s.Inventory, err = w.store.Get(ctx, s.Name)
		return err
	})
}

var errDryRun = errors.New("a dry run sets off no sync")

// holdOutcome is that of the first source which the release has to wait for.
func holdOutcome(subject string, release hold.Release, standings []*hold.Standing) outcome {
	o := outcome{subject: subject}
	for _, s := range standings {
		d := hold.Decide(release, *s)
		o.inventory = s.Inventory.Reference()
		if d.Warning != "" {
			o.warnings = append(o.warnings, "crdsync: "+d.Warning)
		}
		if d.Reason == "" {
			o.warnings = append(o.warnings, warnings(d.Findings)...)
			continue
		}
		o.verdict, o.message = Retry, fmt.Sprintf("crdsync holds %s, since %s. ", subject, d.Reason)
		if len(d.Findings) > 0 {
			o.message += describe(d.Findings, "") + " "
		}
		if d.Remedy == "" {
			o.message += "Trying again will do."
		} else {
			o.verdict, o.message = Refused, o.message+"Trying again will not do until "+d.Remedy+"."
		}
		break
	}
	return o
}
