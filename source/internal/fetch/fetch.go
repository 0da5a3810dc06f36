// Package fetch holds what the transports take and what they return.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/verify"
)

// Env is what a transport works with, beside its locator.
type Env struct {
	Cache       *cache.Cache
	Limits      config.Limits
	UserAgent   string
	Credentials credentials.Credentials
	Redactor    *credentials.Redactor
	Keys        verify.Keys
	// Insecure allows plain HTTP to a registry.
	Insecure bool
}

// VerifiedKey names the record of content that has passed verification. Other
// keys, or another build of crdsync, have to verify it again.
func (e Env) VerifiedKey(content ...any) string {
	return fmt.Sprintf("verified %q %q %q", content, e.Keys.Digests, e.UserAgent)
}

// Revision is one state of a source.
type Revision struct {
	// Version is as published, or empty.
	Version string
	// Digest identifies the content, as ALGORITHM:HEX.
	Digest string
	// Locator is fit to show, and equal for every version.
	Locator string
	// Fetch verifies the content that has Digest and writes it out.
	Fetch func(ctx context.Context, into archive.Folder) (Tree, error)
}

// ParseURL parses a URL that has a host. Its error does not quote the URL,
// which may hold a credential.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return nil, errors.New("the URL is not of the form SCHEME://HOST/PATH")
	}
	return u, nil
}
