package source

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/render"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// How long a render keeps its process and its slot while it waits for a server.
const patience = 2 * time.Second

// needs fetches what one render asks for: dependencies and remote bases.
type needs struct {
	env     fetch.Env
	dir     string
	budget  *archive.Budget
	started map[render.Need]*download
	// slow is the download that ended the latest attempt, if one did.
	slow *download
}

type download struct {
	done chan struct{}
	dir  string
	err  error
}

func newNeeds(env fetch.Env, dir string, budget *archive.Budget) *needs {
	env.Keys = verify.Keys{} // They sign the source, not other people's charts.
	return &needs{env: env, dir: dir, budget: budget, started: map[render.Need]*download{}}
}

// run renders. If a server is slow, the render gives up its slot to other
// sources, and starts again when the download is there.
func (n *needs) run(ctx context.Context, req render.Request) (*render.Result, error) {
	req.Fetch = func(_ context.Context, need render.Need) (string, error) {
		d := n.start(ctx, need) // It outlives the attempt, and so the attempt's context.
		select {
		case <-d.done:
			return d.dir, d.err
		case <-time.After(patience):
			n.slow = d
			return "", errors.New("the download is still running")
		}
	}
	for {
		release, err := renderSlots.take(ctx)
		if err != nil {
			return nil, err
		}
		n.slow = nil
		result, err := render.Run(ctx, req)
		release()
		if n.slow == nil {
			return result, err
		}
		// The render judges a failure: a URL that is no repository may be a file.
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
