package cache

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

const lockFile = "lock"

// Workspace is a scratch folder on the cache's disk.
type Workspace struct {
	// Dir is empty at first.
	Dir  string
	lock *flock.Flock
}

// NewWorkspace makes a scratch folder. If the process dies before it calls
// Remove, a later trim finds the lock free and removes the folder.
func (c *Cache) NewWorkspace() (*Workspace, error) {
	parent := filepath.Join(c.dir, tempDir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, c.unwritable(err)
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, c.unwritable(err)
	}
	w := &Workspace{Dir: filepath.Join(dir, "files"), lock: flock.New(filepath.Join(dir, lockFile))}
	_, _ = w.lock.TryLock() // If the file system has no locks, a trim cannot lock the folder either, and leaves it.
	if err := os.Mkdir(w.Dir, 0o700); err != nil {
		w.Remove()
		return nil, c.unwritable(err)
	}
	return w, nil
}

// Remove deletes the workspace.
func (w *Workspace) Remove() {
	_ = os.RemoveAll(w.Dir)
	_ = w.lock.Close()
	_ = os.RemoveAll(filepath.Dir(w.Dir))
}

var locks sync.Map // It maps a record's path to a channel that is closed on unlock.

// Lock waits until no other goroutine works on the record under key, so that
// sources which share a download make it once. Calling done unlocks it.
func (c *Cache) Lock(ctx context.Context, key string) (done func(), err error) {
	path, mine := c.keyPath(recordsDir, key), make(chan struct{})
	for {
		other, taken := locks.LoadOrStore(path, mine)
		if !taken {
			return func() { locks.Delete(path); close(mine) }, nil
		}
		ended, _ := other.(chan struct{})
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
