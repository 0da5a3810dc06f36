package source

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// Revision is one state of a source, and the settings to render it with.
type Revision struct {
	// Version is the tag, without tagPrefix, or the version as published. It is
	// empty if there is neither, and then a chart's own is in the Bundle.
	Version string
	// ID is opaque, and changes with the content.
	ID string
	// Locator says where the content comes from. It is equal for every version,
	// and fit to show.
	Locator string
	// Path is the locator's path inside that content, or empty for its root. It
	// may move from one version to the next.
	Path string
	// Inputs is a digest of the source's settings that decide a render, and of
	// the keys that verify it.
	Inputs string

	// This is a pointer, so that printing a Revision shows no credential or value.
	resolved *resolved
	// followed takes the place of resolved for a source that follows a release.
	followed *followed
	// held says that the source holds its release.
	held bool
}

type resolved struct {
	content  *fetch.Revision
	env      fetch.Env
	settings settings
	locator  locator
}

// Resolve finds a source's current revision, and downloads no more than it must.
func (l *Loader) Resolve(ctx context.Context, src config.Source) (*Revision, error) {
	rev, err := l.resolveSource(ctx, src)
	if err == nil && src.Hold {
		rev.held, rev.Inputs = true, cache.Digest([]byte("held "+rev.Inputs))
	}
	return rev, err
}

func (l *Loader) resolveSource(ctx context.Context, src config.Source) (*Revision, error) {
	if src.Follow != nil {
		return l.resolveFollowed(ctx, src)
	}
	t, err := l.targetOf(ctx, src)
	if err != nil {
		return nil, err
	}
	rev, err := l.resolve(ctx, t)
	// Helm is given each version of a chart in whatever folder it was unpacked to, and an older one has to be known as that.
	if err == nil && src.HelmCommand != nil && src.Local != nil {
		rev.Locator = "chart:" + ChartName(src.Local.Path)
	}
	return rev, err
}

func (l *Loader) resolve(ctx context.Context, t target) (*Revision, error) {
	defer l.cache.Trim()
	host, err := t.locator.url()
	if err != nil {
		return nil, err
	}
	keys, err := verify.Load(t.verify)
	if err != nil {
		return nil, err
	}
	env := l.newEnv(t.credentials.GivenFor(host), keys)
	env.Insecure, env.IndexFile = t.insecure, t.indexFile
	path := fetch.Clean(t.locator.path())
	if path == "." {
		path = ""
	}
	inputs, err := json.Marshal(struct {
		Path     string
		Settings settings
		Keys     map[string]string
	}{path, t.settings, env.Keys.Digests})
	if err != nil {
		return nil, errors.New("values hold something that is not JSON, such as a number that is not finite")
	}
	content, err := t.locator.resolve(ctx, env)
	if err != nil {
		return nil, env.Redactor.Redact(l.cache.Explain(err))
	}
	return &Revision{
		Version:  content.Version,
		ID:       strings.TrimPrefix(content.Version+"@"+content.Digest, "@"),
		Locator:  content.Locator,
		Path:     path,
		Inputs:   cache.Digest(inputs),
		resolved: &resolved{content, env, t.settings, t.locator},
	}, nil
}

func (l *Loader) newEnv(login credentials.Credentials, keys verify.Keys) fetch.Env {
	return fetch.Env{
		Cache: l.cache, Limits: l.opts.Limits, UserAgent: strings.TrimSuffix("crdsync/"+l.opts.ToolVersion, "/"),
		Credentials: login, Redactor: new(credentials.Redactor), Keys: keys,
	}
}
