// Package httpfile fetches a manifest or an archive from a URL.
package httpfile

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/web"
)

const placeholder = "{version}"

// URL returns the locator's URL with its version filled in.
func URL(locator config.HTTP) (*url.URL, error) {
	return fetch.ParseURL(strings.ReplaceAll(locator.URL, placeholder, locator.Version))
}

// Resolve makes a conditional request, or none if the locator has a checksum.
func Resolve(ctx context.Context, env fetch.Env, locator config.HTTP) (*fetch.Revision, error) {
	u, err := URL(locator)
	if err != nil {
		return nil, err
	}
	client, file := web.New(env), web.File{URL: u}
	defer client.Close()
	digest := "sha256:" + strings.TrimPrefix(strings.ToLower(locator.SHA256), "sha256:")
	if locator.SHA256 == "" {
		if digest, err = client.Current(ctx, file); err != nil {
			return nil, err
		}
	}
	return &fetch.Revision{
		Version: locator.Version,
		Digest:  digest,
		Locator: "http:" + display(locator, u),
		Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
			defer client.Close()
			blob, err := client.Open(ctx, file, digest)
			if _, mismatch := errors.AsType[*web.MismatchError](err); mismatch && locator.SHA256 != "" {
				return fetch.Tree{}, fmt.Errorf("%w; if the change is expected, update sha256", err)
			} else if err != nil {
				return fetch.Tree{}, err
			}
			defer blob.Close()
			return fetch.Unpack(ctx, blob, path.Base(u.Path), locator.Path, into)
		},
	}, nil
}

// display keeps the placeholder, so that every version has the same locator.
func display(locator config.HTTP, filled *url.URL) string {
	const standIn = "0version0" // Unlike braces, it is valid anywhere in a URL.
	u, err := url.Parse(strings.ReplaceAll(locator.URL, placeholder, standIn))
	if err != nil {
		u = filled
	}
	return strings.ReplaceAll(credentials.Display(u), standIn, placeholder)
}
