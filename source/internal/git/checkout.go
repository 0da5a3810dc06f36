package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"golang.org/x/sync/semaphore"

	"github.com/crdsync/crdsync/source/internal/archive"
)

// Indexing a large pack takes some hundred MiB, so few run at once. It waits
// on no server, and the limits bound its time.
var unpacking = semaphore.NewWeighted(2)

var errNoCommit = errors.New("no branch or tag leads to that commit; check ref")

// objects are those of one pack.
type objects struct {
	*packfile.Packfile
	index idxfile.Index
}

func (r remote) fetch(ctx context.Context, at position, into archive.Folder) error {
	file, pack, err := r.openPack(ctx, at)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unpacking.Acquire(ctx, 1); err != nil {
		return err
	}
	defer unpacking.Release(1)

	found, err := readPack(ctx, file, r.env.Limits, pack.History)
	var commit *object.Commit
	if err == nil {
		defer found.Close()
		commit, err = found.commit(at.commit)
	}
	if errors.Is(err, errNoCommit) || errors.Is(err, errDamagedPack) {
		// The server may do better next time, so do not hold on to this pack.
		err = errors.Join(err, r.env.Cache.Store(r.packKey(at), cachedPack{}))
	}
	if err != nil {
		return err
	}
	if r.env.Keys.Git != nil {
		if err := found.verify(r.env.Keys.Git, at, commit); err != nil {
			return err
		}
	}
	return into.Write(func(w *archive.Writer) error { return found.writeTree(ctx, w, ".", commit.TreeHash) })
}

func (o objects) decode(hash plumbing.Hash, into object.Object) error {
	encoded, err := o.Get(hash)
	if err != nil {
		return fmt.Errorf("reading object %s: %w", hash, err)
	}
	return into.Decode(encoded)
}

// commit returns the one commit whose hash begins with prefix.
func (o objects) commit(prefix string) (*object.Commit, error) {
	entries, err := o.index.Entries()
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	var found *object.Commit
	for {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errNoCommit
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case !strings.HasPrefix(entry.Hash.String(), prefix):
			continue
		}
		if commit := new(object.Commit); o.decode(entry.Hash, commit) == nil {
			if found != nil {
				return nil, errors.New("several commits begin like that; write the whole hash")
			}
			found = commit
		}
	}
}

func (o objects) writeTree(ctx context.Context, w *archive.Writer, dir string, hash plumbing.Hash) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var tree object.Tree
	if err := errors.Join(w.Dir(dir), o.decode(hash, &tree)); err != nil {
		return err
	}
	for _, entry := range tree.Entries {
		var err error
		switch name := path.Join(dir, entry.Name); {
		case path.Base(name) != entry.Name || entry.Name == ".":
			err = fmt.Errorf("it has a file named %.200q, which Git does not allow", entry.Name)
		case entry.Mode == filemode.Dir:
			err = o.writeTree(ctx, w, name, entry.Hash)
		case entry.Mode == filemode.Submodule:
			err = w.Dir(name) // It stays empty, as after git clone.
		default:
			err = o.writeBlob(ctx, w, name, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o objects) writeBlob(ctx context.Context, w *archive.Writer, name string, entry object.TreeEntry) error {
	blob, err := o.Get(entry.Hash)
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	content, err := blob.Reader()
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	defer content.Close()
	if entry.Mode == filemode.Symlink {
		return w.Link(name, content)
	}
	return w.File(ctx, name, blob.Size(), content)
}
