// Package cache keeps downloads and rendered CRDs on disk.
//
// Blobs are named by their digest, and records carry a checksum, so damage is
// found on reading. Every entry appears by a rename, so processes can share
// the folder without a lock.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

const (
	blobsDir   = "blobs"
	recordsDir = "records"
	keepDir    = "keep"
	tempDir    = "tmp"
)

// Cache is a folder of blobs and records. It is safe for concurrent use.
type Cache struct {
	dir     string
	maxSize int64
	added   atomic.Int64 // bytes since the last trim
}

// New returns the cache in dir, which is created at the first write.
func New(dir string, maxSize int64) *Cache {
	return &Cache{dir: dir, maxSize: maxSize}
}

// Dir returns the cache's folder.
func (c *Cache) Dir() string { return c.dir }

// Digest returns the name that data has as a blob: "sha256:" and the hex sum.
func Digest(data []byte) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data))
}

func digestOf(sum hash.Hash) string {
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// IsDigest reports whether text has the form that Digest returns.
func IsDigest(text string) bool {
	sum, ok := strings.CutPrefix(text, "sha256:")
	decoded, err := hex.DecodeString(sum)
	return ok && err == nil && len(decoded) == sha256.Size
}

func (c *Cache) blobPath(digest string) (string, error) {
	if !IsDigest(digest) {
		return "", fmt.Errorf("%q is not a SHA-256 digest: %w", digest, fs.ErrNotExist)
	}
	return filepath.Join(c.dir, blobsDir, strings.TrimPrefix(digest, "sha256:")), nil
}

func (c *Cache) keyPath(dir, key string) string {
	return filepath.Join(c.dir, dir, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

// Has reports whether a blob is present, without checking its content.
func (c *Cache) Has(digest string) bool {
	path, err := c.blobPath(digest)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// Open returns a blob after checking it. A missing or damaged one is
// fs.ErrNotExist.
func (c *Cache) Open(digest string) (*os.File, error) {
	path, err := c.blobPath(digest)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, missing(digest)
	}
	sum := sha256.New()
	if _, err = io.Copy(sum, file); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil || digestOf(sum) != digest {
		_ = file.Close()
		_ = os.Remove(path)
		return nil, missing(digest)
	}
	touch(path)
	return file, nil
}

// Read is like Open, but returns the content.
func (c *Cache) Read(digest string) ([]byte, error) {
	path, err := c.blobPath(digest)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil || Digest(data) != digest {
		_ = os.Remove(path)
		return nil, missing(digest)
	}
	touch(path)
	return data, nil
}

func missing(digest string) error {
	return fmt.Errorf("%s is missing from the cache, or damaged: %w", digest, fs.ErrNotExist)
}

// touch marks an entry as used. A read-only cache still serves it.
func touch(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now())
}

// Put stores a blob and returns its digest.
func (c *Cache) Put(content io.Reader) (string, error) {
	sum := sha256.New()
	temp, err := c.writeTemp(io.TeeReader(content, sum))
	if err != nil {
		return "", err
	}
	defer os.Remove(temp)
	return digestOf(sum), c.Adopt(temp, digestOf(sum))
}

// Adopt moves a file from a workspace into the cache as the blob digest.
func (c *Cache) Adopt(file, digest string) error {
	path, err := c.blobPath(digest)
	if err != nil {
		return err
	}
	return c.commit(file, path)
}

// Load reads the record under key into value, and reports whether there was a
// sound one.
func (c *Cache) Load(key string, value any) bool {
	return loadRecord(c.keyPath(recordsDir, key), value)
}

// Store writes value as the record under key.
func (c *Cache) Store(key string, value any) error {
	return c.storeRecord(c.keyPath(recordsDir, key), value)
}

func loadRecord(path string, value any) bool {
	data, err := os.ReadFile(path)
	sum, body, _ := bytes.Cut(data, []byte("\n"))
	if err != nil || string(sum) != Digest(body) || json.Unmarshal(body, value) != nil {
		return false
	}
	if filepath.Base(filepath.Dir(path)) == recordsDir {
		touch(path)
	}
	return true
}

func (c *Cache) storeRecord(path string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	record := append([]byte(Digest(body)+"\n"), body...)
	if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, record) {
		return nil
	}
	temp, err := c.writeTemp(bytes.NewReader(record))
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	return c.commit(temp, path)
}

func (c *Cache) writeTemp(content io.Reader) (string, error) {
	dir := filepath.Join(c.dir, tempDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", c.unwritable(err)
	}
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return "", c.unwritable(err)
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}

func (c *Cache) commit(temp, path string) error {
	info, err := os.Stat(temp)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return c.unwritable(err)
	}
	if err := os.Rename(temp, path); err != nil {
		// Windows refuses to replace a blob that another process has open.
		if !c.Has("sha256:" + filepath.Base(path)) {
			return c.unwritable(err)
		}
	}
	c.added.Add(info.Size())
	return nil
}
