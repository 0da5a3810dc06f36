// Package cache keeps downloads and rendered CRDs on disk.
//
// Blobs are named by their digest, and records carry a checksum, so damage is
// found on reading. Every entry appears by a rename, so processes can share
// the folder without a lock.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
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
	added   atomic.Int64 // It counts the bytes since the last trim.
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

// DigestFile returns a file's digest. Unless read is nil, it is given the very bytes that are hashed.
func DigestFile(path string, read func(io.Reader) error) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	if read != nil {
		if err := read(io.TeeReader(file, sum)); err != nil {
			return "", err
		}
	}
	_, err = io.Copy(io.Discard, io.TeeReader(file, sum)) // Unlike a copy to sum, this reuses its buffer.
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

// IsDigest reports whether text has the form that Digest returns.
var IsDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString

// blobPath is empty for text that is no digest, so that such text can name no file.
func (c *Cache) blobPath(digest string) string {
	if !IsDigest(digest) {
		return ""
	}
	return filepath.Join(c.dir, blobsDir, strings.TrimPrefix(digest, "sha256:"))
}

func (c *Cache) keyPath(dir, key string) string {
	return filepath.Join(c.dir, dir, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

// Has reports whether a blob is present, without checking its content.
func (c *Cache) Has(digest string) bool {
	_, err := os.Stat(c.blobPath(digest))
	return err == nil
}

// Open returns a blob after checking it. The error is fs.ErrNotExist if the blob
// is missing or damaged.
func (c *Cache) Open(digest string) (*os.File, error) {
	found, err := DigestFile(c.blobPath(digest), nil)
	if err := c.check(digest, found, err); err != nil {
		return nil, err
	}
	return os.Open(c.blobPath(digest))
}

// Read is like Open, but returns the content.
func (c *Cache) Read(digest string) ([]byte, error) {
	data, err := os.ReadFile(c.blobPath(digest))
	if err := c.check(digest, Digest(data), err); err != nil {
		return nil, err
	}
	return data, nil
}

// check removes a blob only if all of it was read and it has another digest. A
// read can fail for a passing reason, and the blob may be the only copy for repairs.
func (c *Cache) check(digest, found string, readErr error) error {
	if readErr != nil {
		return fmt.Errorf("reading from the cache: %w", readErr)
	}
	path := c.blobPath(digest)
	if found != digest {
		_ = os.Remove(path)
		return fmt.Errorf("%s was damaged in the cache: %w", digest, fs.ErrNotExist)
	}
	touch(path)
	return nil
}

// touch marks an entry as used. A read-only cache still serves it.
func touch(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now())
}

// Put stores a blob and returns its digest.
func (c *Cache) Put(content io.Reader) (string, error) {
	return c.write(content, c.blobPath)
}

// Adopt moves a file from a workspace into the cache as the blob digest.
func (c *Cache) Adopt(file, digest string) error {
	if !IsDigest(digest) {
		return fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	return c.commit(file, c.blobPath(digest))
}

// Load reads the record under key into value, and reports whether there was an
// undamaged one.
func (c *Cache) Load(key string, value any) bool {
	path := c.keyPath(recordsDir, key)
	data, err := os.ReadFile(path)
	if err != nil || !decodeRecord(data, value) {
		return false
	}
	touch(path)
	return true
}

// Store writes value as the record under key.
func (c *Cache) Store(key string, value any) error {
	return c.storeRecord(c.keyPath(recordsDir, key), value)
}

// LoadOrCompute returns the record under key. If there is none, it stores what
// compute returns, unless that fails.
func LoadOrCompute[T any](c *Cache, key string, compute func() (T, error)) (value T, err error) {
	if c.Load(key, &value) {
		return value, nil
	}
	if value, err = compute(); err != nil {
		return value, err
	}
	return value, c.Store(key, value)
}

func decodeRecord(data []byte, value any) bool {
	sum, body, _ := bytes.Cut(data, []byte("\n"))
	return string(sum) == Digest(body) && json.Unmarshal(body, value) == nil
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
	_, err = c.write(bytes.NewReader(record), func(string) string { return path })
	return err
}

// write stores content at the path that pathOf gives for its digest, and returns that digest.
func (c *Cache) write(content io.Reader, pathOf func(digest string) string) (string, error) {
	dir := filepath.Join(c.dir, tempDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", c.unwritable(err)
	}
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return "", c.unwritable(err)
	}
	defer os.Remove(file.Name())
	digest, _, err := v1.SHA256(io.TeeReader(content, file))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	return digest.String(), c.commit(file.Name(), pathOf(digest.String()))
}

func (c *Cache) commit(temp, path string) error {
	info, err := os.Stat(temp)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return c.unwritable(err)
	}
	// Windows refuses to replace a blob that another process has open.
	if err := os.Rename(temp, path); err != nil && !c.Has("sha256:"+filepath.Base(path)) {
		return c.unwritable(err)
	}
	c.added.Add(info.Size())
	return nil
}

var errUnwritable = errors.New("cannot write to the cache folder")

func (c *Cache) unwritable(cause error) error {
	return fmt.Errorf("%w %s: %w; make it writable and give it room, or name another with --cache-dir", errUnwritable, c.dir, cause)
}

// Explain says what to do about an error that comes from a full disk, and
// returns any other unchanged. The disk can fill at any write to a workspace.
func (c *Cache) Explain(err error) error {
	if err == nil || errors.Is(err, errUnwritable) {
		return err
	}
	const onWindows = "not enough space on the disk"
	for _, full := range []string{syscall.ENOSPC.Error(), syscall.EDQUOT.Error(), syscall.EFBIG.Error(), onWindows} {
		// Only the text of an error comes back from a render's process.
		if strings.Contains(err.Error(), full) {
			return c.unwritable(err)
		}
	}
	return err
}
