package source

import (
	"context"
	"errors"

	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/version"
)

// EarlierReleases returns the versions that a revision's repository published before it, oldest first.
// There are none for a file or a download, or if the revision has no version.
func (l *Loader) EarlierReleases(ctx context.Context, rev *Revision) ([]string, error) {
	main := rev.main().resolved
	if main == nil || main.content.Published == nil || rev.Version == "" {
		return nil, nil
	}
	published, err := main.content.Published(ctx)
	return version.Before(rev.Version, published), main.env.Redactor.Redact(err)
}

// ResolveRelease returns one of a revision's EarlierReleases, under the same settings, credentials and keys.
func (l *Loader) ResolveRelease(ctx context.Context, rev *Revision, release string) (*Revision, error) {
	other := *rev.main()
	if other.resolved == nil {
		return nil, errors.New("the revision did not come from Resolve")
	}
	at := *other.resolved
	at.locator = at.locator.at(release)
	var err error
	if at.content, err = at.locator.resolve(ctx, at.env); err != nil {
		return nil, at.env.Redactor.Redact(l.cache.Explain(err))
	}
	// A neighbour may leave files out that this render reads, so the two share no entry of the cache.
	other.Inputs = cache.Digest([]byte("another release " + other.Inputs))
	other.Version, other.ID, other.resolved = at.content.Version, at.content.Version+"@"+at.content.Digest, &at
	return &other, nil
}

// main returns the part of a followed release that gives it its version, or else the revision itself.
func (r *Revision) main() *Revision {
	if r.followed != nil {
		return r.followed.parts[r.followed.main].ours
	}
	return r
}

func (c locator) at(release string) locator {
	switch c.pin = ""; {
	case c.git != nil:
		c.git = new(*c.git)
		c.git.Version, c.git.Ref = release, ""
	case c.oci != nil:
		c.oci = new(*c.oci)
		c.oci.Version, c.oci.Digest = release, ""
	case c.helm != nil:
		c.helm = new(*c.helm)
		c.helm.Version = release
	}
	return c
}
