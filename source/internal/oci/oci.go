// Package oci fetches Helm charts and Flux artifacts from registries.
package oci

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/verify"
	"github.com/crdsync/crdsync/source/internal/version"
)

const (
	// This stops a registry whose list of tags never ends.
	maxTags = 500_000
)

var validTag = regexp.MustCompile(`^\w[\w.-]*$`)

// Resolve finds the digest of a manifest, and downloads nothing. A locator that
// has a digest needs no request, and its version is taken as given.
func Resolve(ctx context.Context, env fetch.Env, locator config.OCI) (*fetch.Revision, error) {
	return ResolveListed(ctx, env, locator, verify.Chart{})
}

// ResolveListed is Resolve for an entry of a chart repository's index. A
// provenance file has to vouch for that entry, wherever its URL leads.
func ResolveListed(ctx context.Context, env fetch.Env, locator config.OCI, listed verify.Chart) (*fetch.Revision, error) {
	repo, err := newRepository(env, locator.URL)
	if err != nil {
		return nil, err
	}
	repo.listed = listed
	defer repo.client.Close()
	tag, digest := locator.Version, strings.ToLower(locator.Digest)
	if digest == "" {
		if tag, digest, err = repo.resolve(ctx, locator.Version); err != nil {
			return nil, err
		}
	}
	return &fetch.Revision{
		Version: tag,
		Digest:  digest,
		Locator: repo.String(),
		Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
			session := *repo // A revision may be fetched by several goroutines.
			defer session.client.Close()
			return session.fetch(ctx, config.OCI{Version: tag, Digest: digest, Path: locator.Path}, into)
		},
		Published: func(ctx context.Context) ([]string, error) {
			session := *repo
			defer session.client.Close()
			if err := session.connect(ctx); err != nil {
				return nil, err
			}
			tags, err := session.tags(ctx)
			return tags, session.explain(err)
		},
	}, nil
}

func (r *repository) resolve(ctx context.Context, want string) (tag, digest string, err error) {
	if err := r.connect(ctx); err != nil {
		return "", "", err
	}
	// An exact tag needs no list, which is long, and which some registries forbid.
	if tag = strings.ReplaceAll(want, "+", "_"); validTag.MatchString(tag) {
		digest, err = r.digestOf(ctx, tag)
		if code := statusOf(err); code != http.StatusNotFound && code != http.StatusForbidden {
			return tag, digest, r.explain(err)
		}
	}
	tags, err := r.tags(ctx)
	if err != nil {
		return "", "", r.explain(err)
	}
	if tag, err = version.Select(want, tags); err == nil {
		digest, err = r.digestOf(ctx, tag)
	}
	return tag, digest, r.explain(err)
}

func (r *repository) digestOf(ctx context.Context, tag string) (string, error) {
	head, err := r.puller.Head(ctx, r.name.Tag(tag))
	if err == nil {
		return head.Digest.String(), nil
	}
	if code := statusOf(err); code != 0 && code != http.StatusMethodNotAllowed {
		return "", err
	}
	// Not every registry gives the digest in answer to HEAD.
	found, err := r.puller.Get(ctx, r.name.Tag(tag))
	if err != nil {
		return "", err
	}
	return found.Digest.String(), nil
}

// tags returns every page of the list or an error, since a part of it could
// pick an old version.
func (r *repository) tags(ctx context.Context) ([]string, error) {
	pages, err := r.puller.Lister(ctx, r.name)
	if err != nil {
		return nil, err
	}
	var tags []string
	for listed := 0; pages.HasNext(); {
		page, err := pages.Next(ctx)
		if err != nil {
			return nil, err
		}
		const leastPerPage = 50
		if listed += max(len(page.Tags), leastPerPage); listed > maxTags {
			return nil, fmt.Errorf("it lists more than %d tags; name an exact version", maxTags)
		}
		tags = append(tags, slices.DeleteFunc(page.Tags, func(tag string) bool { return strings.HasPrefix(tag, "sha256-") })...)
	}
	return tags, nil
}
