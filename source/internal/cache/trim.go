package cache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// An entry used this recently may be part of a sync that is still running.
	inUse = 10 * time.Minute
	// The process of a download that has not grown for this long has died.
	abandoned    = time.Hour
	trimInterval = time.Minute
	trimStamp    = "trimmed"
)

// Keep protects blobs from eviction, in place of the owner's earlier list.
func (c *Cache) Keep(owner string, digests []string) error {
	path := c.keyPath(keepDir, owner)
	if len(digests) > 0 {
		return c.storeRecord(path, slices.Compact(slices.Sorted(slices.Values(digests))))
	}
	if _, err := os.Stat(path); err == nil {
		if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
			return c.unwritable(err)
		}
	}
	return nil
}

// Trim evicts the least recently used entries until the cache fits its size.
// It reads the whole folder, so it does nothing unless enough has been added
// or enough time has passed. What cannot be removed waits for the next trim.
func (c *Cache) Trim() {
	added, stamp := c.added.Load(), filepath.Join(c.dir, trimStamp)
	if added == 0 {
		return
	}
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()) < trimInterval && added < c.maxSize/16 {
		return
	}
	c.added.Add(-added)
	_ = os.WriteFile(stamp, nil, 0o600)
	c.removeAbandoned()
	c.evict()
}

type entry struct {
	fs.FileInfo
	path string
}

func (c *Cache) list(dir string) []entry {
	var entries []entry
	found, _ := os.ReadDir(filepath.Join(c.dir, dir))
	for _, file := range found {
		if info, err := file.Info(); err == nil {
			entries = append(entries, entry{info, filepath.Join(c.dir, dir, file.Name())})
		}
	}
	return entries
}

func (c *Cache) evict() {
	entries := append(c.list(blobsDir), c.list(recordsDir)...)
	excess := -c.maxSize
	for _, e := range entries {
		excess += e.Size()
	}
	if excess <= 0 {
		return
	}
	kept, err := c.kept()
	if err != nil {
		return // Any blob may be the only copy for a repair.
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.ModTime().Compare(b.ModTime()) })
	for _, e := range entries {
		if excess <= 0 || time.Since(e.ModTime()) < inUse {
			return
		}
		if !kept.Has("sha256:"+e.Name()) && os.Remove(e.path) == nil {
			excess -= e.Size()
		}
	}
}

func (c *Cache) kept() (sets.Set[string], error) {
	kept, dir := sets.New[string](), filepath.Join(c.dir, keepDir)
	lists, err := os.ReadDir(dir)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	for _, list := range lists {
		data, err := os.ReadFile(filepath.Join(dir, list.Name()))
		if err != nil {
			return nil, err
		}
		var digests []string
		decodeRecord(data, &digests) // Its owner replaces a damaged list at the next sync.
		kept.Insert(digests...)
	}
	return kept, nil
}

func (c *Cache) removeAbandoned() {
	for _, e := range c.list(tempDir) {
		switch age := time.Since(e.ModTime()); {
		case !e.IsDir() && age > abandoned:
			_ = os.Remove(e.path)
		case e.IsDir() && age > trimInterval:
			lock := flock.New(filepath.Join(e.path, lockFile))
			free, _ := lock.TryLock()
			_ = lock.Close()
			if free {
				_ = os.RemoveAll(e.path)
			}
		}
	}
}
