package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/render"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// needs fetches what one render asks for: dependencies and remote bases.
type needs struct {
	env    fetch.Env
	dir    string
	budget *archive.Budget
	// wait is the Loader's downloadWait.
	wait    time.Duration
	started map[render.Need]*download
	// slow is the download that ended the latest attempt, if one did.
	slow *download
}

type download struct {
	done chan struct{}
	dir  string
	err  error
}

func (l *Loader) newNeeds(env fetch.Env, dir string, budget *archive.Budget) *needs {
	env.Keys, env.IndexFile = verify.Keys{}, "" // These are for the source itself, and not for its dependencies.
	return &needs{env: env, dir: dir, budget: budget, wait: l.downloadWait, started: map[render.Need]*download{}}
}

// run renders. If a server is slow, the render gives up its slot to other
// sources, and starts again when the download is there.
func (n *needs) run(ctx context.Context, req render.Request) (*render.Result, error) {
	req.Fetch = func(_ context.Context, need render.Need) (string, error) {
		d := n.start(ctx, need) // The download may outlive this attempt, so it does not take the attempt's context.
		select {
		case <-d.done:
			return d.dir, d.err
		case <-time.After(n.wait):
			n.slow = d
			return "", errors.New("the download is still running")
		}
	}
	for {
		release, err := renderSlots.take(ctx)
		if err != nil {
			return nil, fmt.Errorf("waiting for other renders to end: %w", err)
		}
		n.slow = nil
		result, err := render.Run(ctx, req)
		release()
		if n.slow == nil {
			return result, err
		}
		// A failed download goes back to the render too, which may then try the URL as a file.
		if <-n.slow.done; ctx.Err() != nil {
			return nil, cmp.Or(n.slow.err, context.Cause(ctx))
		}
	}
}

func (n *needs) start(ctx context.Context, need render.Need) *download {
	if d, ok := n.started[need]; ok {
		return d
	}
	d := &download{done: make(chan struct{})}
	into := archive.Folder{Dir: filepath.Join(n.dir, strconv.Itoa(len(n.started))), Budget: n.budget}
	n.started[need] = d
	go func() {
		defer close(d.done)
		tree, err := n.fetch(ctx, need, into)
		// The error's text goes to the render's process, which is not trusted.
		d.dir, d.err = tree.Root, n.env.Redactor.Redact(err)
	}()
	return d
}

func (n *needs) fetch(ctx context.Context, need render.Need, into archive.Folder) (fetch.Tree, error) {
	var at locator
	switch {
	case need.ChartRepo != "":
		at.helm = &config.Helm{URL: need.ChartRepo, Chart: need.Chart, Version: need.Version}
	case need.GitURL != "":
		at.git = &config.Git{URL: need.GitURL, Ref: need.GitRef}
	default:
		at.http = &config.HTTP{URL: need.FileURL}
	}
	content, err := at.resolve(ctx, n.env)
	if err != nil {
		return fetch.Tree{}, err
	}
	return content.Fetch(ctx, into)
}

// renderSlots bound the render processes, and so their memory, across every Loader.
var renderSlots = newSlots(2, 3*time.Second)

// slots start a few jobs at a time. A job that runs long stops counting toward
// those, so that it holds up no queue, until twice as many are running in all.
type slots struct {
	running, recent *semaphore.Weighted
	slowAfter       time.Duration
}

func newSlots(width int64, slowAfter time.Duration) slots {
	return slots{semaphore.NewWeighted(2 * width), semaphore.NewWeighted(width), slowAfter}
}

// take fails only if the context ends first.
func (s slots) take(ctx context.Context) (release func(), err error) {
	if s.running.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	if s.recent.Acquire(ctx, 1) != nil {
		s.running.Release(1)
		return nil, context.Cause(ctx)
	}
	makeRoom := sync.OnceFunc(func() { s.recent.Release(1) })
	timer := time.AfterFunc(s.slowAfter, makeRoom)
	return func() { timer.Stop(); makeRoom(); s.running.Release(1) }, nil
}
