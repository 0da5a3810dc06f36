package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/gitops"
	"github.com/crdsync/crdsync/source/internal/local"
	"github.com/crdsync/crdsync/source/internal/render"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// repository is what a follow.path deploys.
type repository struct {
	*follow.Folder
	notFollowed []gitops.NotFollowed
}

// search remembers the last repository of one follow.path, since each of a glob's matches asks for it.
type search struct {
	mu    sync.Mutex
	found *repository
	// request, stamps and expiry say whether found still holds. It expires only if something was downloaded for it.
	request string
	stamps  gitops.Stamps
	expiry  time.Time
	checked time.Time
}

// repositoryOf builds the source's follow.path, unless nothing that it is built from has changed.
func (l *Loader) repositoryOf(ctx context.Context, src config.Source) (*repository, error) {
	// On a hub, an Application that deploys others may know the hub by any name.
	asked, query := time.Now(), gitops.Query{Kind: follow.RefOf(src.Follow).Kind, Destinations: follow.Destinations{Names: src.Follow.Destinations.List(), Any: src.Follow.OnlyDestinations}}
	known, _ := l.searches.LoadOrStore(fmt.Sprint(src.Follow.Path, query, src.RemoteBases, src.Auth, src.Insecure), new(search))
	s, _ := known.(*search)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checked.After(asked) {
		return s.found, nil // Another match has looked while this one waited.
	}
	began := time.Now()
	req, err := searchRequest(src.Follow.Path, query)
	if err != nil {
		return nil, fmt.Errorf("follow.path: %w", err)
	}
	req.RemoteBases, req.Limits = src.RemoteBases, l.opts.Limits
	if key := fmt.Sprint(req.Path, *req.Releases); key != s.request || !s.stamps.Hold(req.Root) || !s.expiry.IsZero() && began.After(s.expiry) {
		result, downloaded, err := l.search(ctx, src, req)
		if err != nil {
			return nil, fmt.Errorf("follow.path: %w", err)
		}
		folder := &follow.Folder{Manifests: map[follow.Ref]*follow.Manifest{}, WorkTree: result.WorkTree, Unknown: result.Unknown}
		for _, m := range result.Manifests {
			folder.Manifests[m.Ref] = m
		}
		if s.found, s.request, s.stamps, s.expiry = (&repository{folder, result.NotFollowed}), key, result.Stamps, (time.Time{}); downloaded {
			s.expiry = time.Now().Add(cmp.Or(src.Interval, config.Default().Interval))
		}
	}
	s.checked = began
	return s.found, nil
}

func searchRequest(location string, query gitops.Query) (render.Request, error) {
	current, err := local.Follow(location)
	if err != nil {
		return render.Request{}, err
	}
	dir := current
	if info, err := os.Stat(current); err == nil && !info.IsDir() {
		dir = filepath.Dir(current)
	}
	checkout := local.CheckoutOf(dir)
	query.WorkTree.Root, query.Branch, query.IsCheckout = checkout.Root, checkout.Branch, checkout.IsGit
	for _, remote := range checkout.Remotes {
		if name := follow.RepositoryOf(remote); name != "" {
			query.WorkTree.Repositories = append(query.WorkTree.Repositories, name)
		}
	}
	entry, err := filepath.Rel(checkout.Root, current)
	return render.Request{Root: checkout.Root, Path: entry, Releases: &query}, err
}

func (l *Loader) search(ctx context.Context, src config.Source, req render.Request) (_ *gitops.Result, downloaded bool, err error) {
	login, err := l.readAuth(ctx, src.Auth)
	if err != nil {
		return nil, false, err
	}
	work, err := l.cache.NewWorkspace()
	if err != nil {
		return nil, false, l.cache.Explain(err)
	}
	defer work.Remove()
	req.OutDir = filepath.Join(work.Dir, "out")
	env := l.newEnv(login.GivenFor(nil), verify.Keys{})
	env.Insecure = src.Insecure
	n := l.newNeeds(env, work.Dir, archive.NewBudget(l.opts.Limits))
	result, err := n.run(ctx, req)
	if err != nil {
		return nil, false, n.env.Redactor.Redact(err)
	}
	return result.Releases, len(n.started) > 0, nil
}
