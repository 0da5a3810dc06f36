package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/web"
)

// origins resolves where the parts of one release, and its values files, come from.
type origins struct {
	*Loader
	// own has the source's own credentials, keys and settings.
	own     target
	hasAuth bool
	// loginOnlyIfAsked holds a password back until a server asks for it. An Application can
	// name a public repository beside the private one that auth is meant for.
	loginOnlyIfAsked bool
	// resolved remembers each origin, so that every part sees a branch at the same commit.
	resolved map[string]*Revision
}

// resolve lets an origin that only provides values files go unverified if no key is of its kind.
func (o *origins) resolve(ctx context.Context, origin follow.Origin, isRendered bool, valuesFiles ...string) (rev *Revision, err error) {
	t := target{
		locator:  locator{git: origin.Git, oci: origin.OCI, helm: origin.Helm, pin: origin.Pin},
		insecure: origin.Insecure || o.own.insecure,
		verify:   keysFor(origin, o.own.verify, isRendered),
	}
	key, err := json.Marshal([]any{origin, t.verify})
	if known := o.resolved[string(key)]; known != nil || err != nil {
		return known, err
	}
	switch {
	case origin.Artifact != nil:
		rev, err = o.resolveArtifact(ctx, t, *origin.Artifact)
	case o.readsWorkTree(origin):
		inWorkTree := locator{local: &config.Local{Path: origin.WorkTree, Inner: origin.Git.Path}, also: append([]string{".gitmodules"}, valuesFiles...)}
		if rev, err = o.resolveCopy(ctx, inWorkTree, t.locator); err == nil {
			// A chart's dependencies get the login that they would get beside the original.
			host, _ := t.locator.url() // resolveCopy has parsed it.
			rev.resolved.env.Credentials, rev.resolved.env.Insecure = o.own.credentials.GivenFor(host), t.insecure
		}
	default:
		rev, err = o.logIn(ctx, t, origin)
	}
	o.resolved[string(key)] = rev
	return rev, err
}

// readsWorkTree is false for a source that asks for signed commits, which a work tree is not.
func (o *origins) readsWorkTree(origin follow.Origin) bool {
	return origin.WorkTree != "" && o.own.verify == nil
}

// resolveCopy reads a copy without credentials. The Locator still names the original.
func (o *origins) resolveCopy(ctx context.Context, copied, original locator) (*Revision, error) {
	rev, err := o.Loader.resolve(ctx, target{locator: copied})
	if err == nil {
		rev.Locator, err = locatorOf(original)
	}
	return rev, err
}

// keysFor picks the keys that can verify an origin, so that one source can
// cover charts of several kinds. If none can, resolving says so.
func keysFor(origin follow.Origin, all *config.Verify, required bool) *config.Verify {
	if all == nil {
		return nil
	}
	fitting := config.Verify{CosignKey: all.CosignKey, HelmKeyring: all.HelmKeyring}
	if origin.Git != nil {
		fitting = config.Verify{GitKeys: all.GitKeys}
	}
	switch {
	case fitting != config.Verify{}:
		return &fitting
	case required:
		return all
	}
	return nil
}

func (o *origins) logIn(ctx context.Context, t target, origin follow.Origin) (rev *Revision, err error) {
	switch own := o.own.credentials; {
	case o.hasAuth && o.loginOnlyIfAsked:
		t.credentials = own
		t.credentials.Username, t.credentials.Password, t.credentials.BearerToken = "", "", ""
		return o.logInIfAsked(ctx, t, func(context.Context) (credentials.Credentials, error) { return own, nil })
	case o.hasAuth:
		t.credentials = own
	case origin.LoginListsSecrets:
		return o.logInIfAsked(ctx, t, origin.Login)
	default:
		if t.credentials, err = origin.Login(ctx); err != nil {
			return nil, err
		}
	}
	return o.Loader.resolve(ctx, t)
}

func (o *origins) logInIfAsked(ctx context.Context, t target, login func(context.Context) (credentials.Credentials, error)) (*Revision, error) {
	host, err := t.locator.url()
	if err != nil {
		return nil, err
	}
	isRefusal := func(err error) bool { return errors.Is(err, web.ErrRefused) || err != nil && host.Scheme == "ssh" }
	again := func(ctx context.Context, refusal error) (_ *Revision, err error) {
		withLogin := t
		if withLogin.credentials, err = login(ctx); err != nil {
			return nil, fmt.Errorf("%w; %w", refusal, err)
		}
		return o.Loader.resolve(ctx, withLogin)
	}
	rev, err := o.Loader.resolve(ctx, t)
	if isRefusal(err) {
		return again(ctx, err)
	} else if err != nil {
		return nil, err
	}
	// A digest resolves without a request, so the refusal may come only now.
	withoutLogin := rev.resolved.content.Fetch
	rev.resolved.content.Fetch = func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
		tree, err := withoutLogin(ctx, into)
		if !errors.Is(err, web.ErrRefused) {
			return tree, err
		}
		second, err := again(ctx, err)
		if err != nil {
			return tree, err
		}
		if second.ID != rev.ID {
			return tree, errors.New("the source changed while it was being read; try again")
		}
		tree, err = second.resolved.content.Fetch(ctx, into)
		return tree, second.resolved.env.Redactor.Redact(err)
	}
	return rev, nil
}

func (o *origins) resolveArtifact(ctx context.Context, t target, artifact config.HTTP) (*Revision, error) {
	if t.verify != nil {
		return nil, errors.New("the copy that Flux serves has no signature; remove follow.artifact, or move verify to Flux's source")
	}
	rev, err := o.resolveCopy(ctx, locator{http: &artifact}, t.locator)
	if err != nil {
		return nil, err
	}
	download := rev.resolved.content.Fetch
	rev.resolved.content.Fetch = func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
		tree, err := download(ctx, into)
		if mismatch, ok := errors.AsType[*web.MismatchError](err); ok {
			err = fmt.Errorf("%w as Flux's status says; reconcile its source, or remove follow.artifact", mismatch)
		} else if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() || err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w; Flux's default NetworkPolicies let only its own namespace reach source-controller, "+
				"so add one that admits crdsync to port 9090, or remove follow.artifact", err)
		}
		return tree, err
	}
	return rev, nil
}

// locatorOf returns the Locator that resolving would give, without a request.
func locatorOf(at locator) (string, error) {
	address, err := at.url()
	if address == nil {
		return "flux:artifact", err
	}
	switch shown := strings.TrimRight(credentials.Display(address), "/"); {
	case at.git != nil:
		return "git:" + strings.TrimSuffix(shown, ".git"), nil
	case at.oci != nil:
		return shown, nil
	case address.Scheme == "oci":
		return shown + "/" + at.helm.Chart, nil
	default:
		return "helm:" + shown + "/" + at.helm.Chart, nil
	}
}

func (o *origins) files(ctx context.Context, origin follow.Origin, pattern string) ([]follow.File, error) {
	if o.readsWorkTree(origin) {
		return follow.ReadFiles(origin.WorkTree, pattern, o.opts.Limits.Files)
	}
	rev, err := o.resolve(ctx, origin, false)
	if err != nil {
		return nil, err
	}
	return o.readFiles(ctx, rev, func(fetch.Tree) string { return pattern }, pattern)
}

// readFiles caches the files, so that a poll unpacks nothing. The pattern can depend
// on the unpacked tree, so the cache knows it by label.
func (l *Loader) readFiles(ctx context.Context, rev *Revision, pattern func(fetch.Tree) string, label string) ([]follow.File, error) {
	key := fmt.Sprintf("files %q", []string{rev.Locator, rev.ID, rev.Inputs, label})
	files, err := cache.LoadOrCompute(l.cache, key, func() ([]follow.File, error) {
		work, err := l.cache.NewWorkspace()
		if err != nil {
			return nil, err
		}
		defer work.Remove()
		tree, err := rev.resolved.content.Fetch(ctx, archive.Folder{Dir: filepath.Join(work.Dir, "source"), Budget: archive.NewBudget(l.opts.Limits)})
		if err != nil {
			return nil, err
		}
		return follow.ReadFiles(tree.Root, pattern(tree), l.opts.Limits.Files)
	})
	return files, rev.resolved.env.Redactor.Redact(l.cache.Explain(err))
}
