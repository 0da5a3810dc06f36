// Package helmrepo fetches charts from Helm's chart repositories.
package helmrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/oci"
	"github.com/crdsync/crdsync/source/internal/verify"
	"github.com/crdsync/crdsync/source/internal/version"
	"github.com/crdsync/crdsync/source/internal/web"
)

// Resolve picks a version from the repository's index or, for an oci:// URL,
// from the registry's tags. A digest pins the manifest in a registry.
func Resolve(ctx context.Context, env fetch.Env, locator config.Helm, digest string) (*fetch.Revision, error) {
	repo, err := fetch.ParseURL(locator.URL)
	if err != nil {
		return nil, err
	}
	repo.Path, repo.RawPath = trimIndex(repo.Path), trimIndex(repo.RawPath)
	if repo.Scheme == "oci" {
		return oci.Resolve(ctx, env, config.OCI{URL: repo.JoinPath(locator.Chart).String(), Version: locator.Version, Digest: digest})
	}
	if env.Credentials, err = env.Credentials.ForChartRepository(repo); err != nil {
		return nil, err
	}
	client := web.New(env)
	defer client.Close()

	where := credentials.Display(repo) + "/" + locator.Chart
	chosen, published, err := choose(ctx, env, client, repo, locator)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", where, err)
	}
	rev, err := resolveEntry(ctx, env, client, repo, locator.Chart, chosen)
	if err != nil {
		return nil, fmt.Errorf("chart %s %s: %w", where, chosen.Version, err)
	}
	rev.Version, rev.Locator = chosen.Version, "helm:"+where
	rev.Published = func(context.Context) ([]string, error) { return published, nil }
	return rev, nil
}

func trimIndex(repoPath string) string {
	return strings.TrimRight(strings.TrimSuffix(repoPath, "/index.yaml"), "/")
}

func choose(ctx context.Context, env fetch.Env, client *web.Client, repo *url.URL, locator config.Helm) (_ entry, published []string, err error) {
	index := web.File{URL: repo.JoinPath("index.yaml"), Compress: true}
	open := func(digest string) (*os.File, error) { return client.Open(ctx, index, digest) }
	var digest string
	if env.IndexFile == "" {
		digest, err = client.Current(ctx, index)
	} else {
		open = func(string) (*os.File, error) { return os.Open(env.IndexFile) }
		digest, err = cache.DigestFile(env.IndexFile, nil)
		defer func() {
			if err != nil {
				err = fmt.Errorf(`in Helm's copy of the index: %w; try "helm repo update"`, err)
			}
		}()
	}
	if err != nil {
		return entry{}, nil, err
	}
	// The chart's entries are cached, so a poll of an unchanged index parses nothing.
	entries, err := cache.LoadOrCompute(env.Cache, "index "+digest+" "+locator.Chart, func() ([]entry, error) {
		blob, err := open(digest)
		if err != nil {
			return nil, err
		}
		defer blob.Close()
		return readIndex(blob, locator.Chart)
	})
	if err != nil {
		return entry{}, nil, err
	}
	versions := make([]string, len(entries))
	for i, e := range entries {
		versions[i] = e.Version
	}
	chosen, err := version.Select(locator.Version, versions)
	if err != nil {
		return entry{}, nil, err
	}
	return entries[slices.Index(versions, chosen)], versions, nil
}

func resolveEntry(ctx context.Context, env fetch.Env, client *web.Client, repo *url.URL, name string, e entry) (*fetch.Revision, error) {
	address, err := chartURL(repo, e.URLs[0])
	if err != nil {
		return nil, err
	}
	if address.Scheme == "oci" {
		return oci.ResolveListed(ctx, env, registryLocator(address, e.Version), verify.Chart{Name: name, Version: e.Version})
	}
	if env.Keys.Cosign != nil {
		return nil, errors.New("it is not in a registry, so verify.cosignKey cannot check it; use verify.helmKeyring")
	}
	file := web.File{URL: address}
	chart := verify.Chart{Name: name, Version: e.Version, Digest: "sha256:" + strings.TrimPrefix(strings.ToLower(e.Digest), "sha256:")}
	if !cache.IsDigest(chart.Digest) {
		if chart.Digest, err = client.Current(ctx, file); err != nil {
			return nil, err
		}
	}
	return &fetch.Revision{
		Digest: chart.Digest,
		Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
			defer client.Close()
			if env.Keys.Helm != nil {
				_, err := cache.LoadOrCompute(env.Cache, env.VerifiedKey(address.String(), chart), func() (bool, error) {
					return true, verifyChart(ctx, env.Keys, client, address, chart)
				})
				if err != nil {
					return fetch.Tree{}, fmt.Errorf("verifying %s: %w", credentials.Display(address), err)
				}
			}
			blob, err := client.Open(ctx, file, chart.Digest)
			if _, mismatch := errors.AsType[*web.MismatchError](err); mismatch {
				return fetch.Tree{}, fmt.Errorf("%w as its index says; have the repository indexed again, or name the file in an http source", err)
			} else if err != nil {
				return fetch.Tree{}, err
			}
			defer blob.Close()
			return fetch.Unpack(ctx, blob, path.Base(address.Path), "", into)
		},
	}, nil
}

// chartURL resolves a URL of the index as Helm does: a relative one keeps the
// repository's query, which may be its access token.
func chartURL(repo *url.URL, text string) (*url.URL, error) {
	ref, err := url.Parse(text)
	if err != nil {
		return nil, errors.New("the index gives it a malformed URL")
	}
	address := repo.JoinPath("index.yaml").ResolveReference(ref)
	if ref.Host == "" && ref.RawQuery == "" {
		address.RawQuery = repo.RawQuery
	}
	return address, nil
}

// registryLocator reads oci://HOST/PATH[:TAG][@DIGEST].
func registryLocator(address *url.URL, chartVersion string) config.OCI {
	repository, digest, _ := strings.Cut(address.Path, "@")
	repository, tag, _ := strings.Cut(repository, ":")
	return config.OCI{URL: "oci://" + address.Host + repository, Version: cmp.Or(tag, chartVersion), Digest: digest}
}

func verifyChart(ctx context.Context, keys verify.Keys, client *web.Client, address *url.URL, chart verify.Chart) error {
	beside := *address
	beside.Path += ".prov"
	if beside.RawPath != "" {
		beside.RawPath += ".prov"
	}
	resp, err := client.Do(ctx, http.MethodGet, &beside, nil, nil)
	if web.IsNotFound(err) {
		return errors.New("it has no provenance file, which verify.helmKeyring demands; publish its .prov file beside it")
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	provenance, err := io.ReadAll(io.LimitReader(resp.Body, verify.MaxSignatureSize))
	if err != nil {
		return err
	}
	return verify.Provenance(keys.Helm, provenance, chart)
}
