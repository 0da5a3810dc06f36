package controller

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// recordPolls returns when the polls of one source began while script ran. The
// clock is synctest's, so nothing here waits.
func recordPolls(t *testing.T, script func(c *Controller)) (polls []time.Time) {
	synctest.Test(t, func(*testing.T) {
		c := &Controller{polls: workqueue.NewTypedDelayingQueue[string](), byName: map[string]*tracked{"widgets": {}}}
		go func() {
			for name, stopped := c.polls.Get(); !stopped; name, stopped = c.polls.Get() {
				polls = append(polls, time.Now())
				c.polls.Done(name)
			}
		}()
		script(c)
		time.Sleep(time.Minute)
		c.polls.ShutDown()
	})
	return polls
}

func TestEveryTriggerIsFollowedByAPoll(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		upTo := func(limit time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(limit))) }
		var triggers []time.Time
		polls := recordPolls(t, func(c *Controller) {
			for range 20 {
				time.Sleep(upTo(triggerPace))
				if random.IntN(2) == 0 {
					c.polls.AddAfter("widgets", upTo(2*triggerPace)) // As a retry does, or the interval.
				} else {
					triggers = append(triggers, time.Now())
					c.Trigger("widgets")
				}
			}
		})
		for i, at := range triggers {
			if !slices.ContainsFunc(polls, func(poll time.Time) bool { return !poll.Before(at) && poll.Sub(at) <= triggerPace }) {
				t.Fatalf("seed %d: no poll began within %s of trigger %d", seed, triggerPace, i)
			}
		}
	}
}

func TestABurstOfTriggersIsPaced(t *testing.T) {
	polls := recordPolls(t, func(c *Controller) {
		for range 100 {
			c.Trigger("widgets")
			time.Sleep(triggerPace / 21)
		}
	})
	if len(polls) != 6 {
		t.Errorf("%d polls, want one at once and one for each of five paces", len(polls))
	}
	for i := 1; i < len(polls); i++ {
		if gap := polls[i].Sub(polls[i-1]); gap < triggerPace {
			t.Errorf("polls %d and %d are %s apart, want %s", i-1, i, gap, triggerPace)
		}
	}
}
