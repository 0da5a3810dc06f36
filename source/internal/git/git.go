// Package git fetches one commit of a Git repository.
//
// It keeps no clone: each commit comes as a pack of its own, with nothing to
// negotiate. So a rewritten history is no special case, and neither is a server
// that demands multi_ack.
package git

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/verify"
)

var scpLike = regexp.MustCompile(`^(?:([\w.-]+)@)?([\w.-]+):(.+)$`)

// remote is a repository, and the means to reach it.
type remote struct {
	env fetch.Env
	url *url.URL
	// path is what git-upload-pack is given over SSH.
	path string
}

// ParseURL reads an HTTP or SSH URL, or the short form USER@HOST:PATH.
func ParseURL(text string) (*url.URL, error) {
	r, err := newRemote(fetch.Env{}, text)
	return r.url, err
}

func newRemote(env fetch.Env, text string) (remote, error) {
	if m := scpLike.FindStringSubmatch(text); m != nil && !strings.Contains(text, "://") {
		return remote{env, &url.URL{Scheme: "ssh", User: url.User(m[1]), Host: m[2], Path: "/" + strings.TrimPrefix(m[3], "/")}, m[3]}, nil
	}
	u, err := fetch.ParseURL(text)
	if err != nil {
		return remote{}, err
	}
	if u.Scheme != "https" && u.Scheme != "http" && u.Scheme != "ssh" {
		return remote{}, fmt.Errorf("%s: Git is fetched over https, http or ssh", credentials.Display(u))
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	if strings.HasPrefix(u.Path, "/~") {
		return remote{env, u, u.Path[1:]}, nil
	}
	return remote{env, u, u.Path}, nil
}

func (r remote) String() string { return credentials.Display(r.url) }

// Resolve lists the repository's refs and picks one. A full commit needs no
// request. If commit is set it is fetched, and the locator gives only its version.
func Resolve(ctx context.Context, env fetch.Env, locator config.Git, commit string) (*fetch.Revision, error) {
	r, err := newRemote(env, locator.URL)
	if err != nil {
		return nil, err
	}
	at, err := r.resolve(ctx, locator, commit)
	if err != nil {
		return nil, fmt.Errorf("repository %s: %w", r, err)
	}
	return &fetch.Revision{
		Version: strings.TrimPrefix(at.tag, locator.TagPrefix),
		Digest:  "sha1:" + at.commit,
		Locator: "git:" + strings.TrimSuffix(r.String(), ".git"),
		Fetch: func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
			if err := r.fetch(ctx, at, into); err != nil {
				return fetch.Tree{}, fmt.Errorf("repository %s at %s: %w", r, at.commit, err)
			}
			return fetch.Find(ctx, into.Dir, locator.Path, into)
		},
		Published: func(ctx context.Context) ([]string, error) {
			ctx, hangUp := context.WithCancel(ctx)
			defer hangUp()
			s, err := r.connect(ctx)
			if err != nil {
				return nil, fmt.Errorf("repository %s: %w", r, err)
			}
			return namesUnder(s.refs, tagsPrefix+locator.TagPrefix), nil
		},
	}, nil
}

// verify accepts a good signature on the commit, or on the tag that led to it.
func (o objects) verify(keys openpgp.EntityList, at position, commit *object.Commit) error {
	commitErr := verify.GitObject(keys, commit.EncodeWithoutSignature, commit.PGPSignature)
	if commitErr == nil {
		return nil
	}
	if at.object == at.commit {
		return fmt.Errorf("verify.gitKeys demands a signature, and the commit %w", commitErr)
	}
	if tagErr := o.verifyTag(keys, at, commit); tagErr != nil {
		return fmt.Errorf("verify.gitKeys demands a signature, and the tag %q %w, and its commit %w", at.tag, tagErr, commitErr)
	}
	return nil
}

func (o objects) verifyTag(keys openpgp.EntityList, at position, commit *object.Commit) error {
	var tag object.Tag
	if err := o.decode(plumbing.NewHash(at.object), &tag); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	// Without this check a server could offer any signed tag under a newer name, or beside another commit.
	if tag.Name != at.tag || tag.Target != commit.Hash {
		return errors.New("was made under another name or for another commit")
	}
	return verify.GitObject(keys, tag.EncodeWithoutSignature, tag.PGPSignature)
}
