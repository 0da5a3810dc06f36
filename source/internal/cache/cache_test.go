package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func backdate(t *testing.T, path string, age time.Duration) {
	t.Helper()
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

// put stores 100 bytes that were last used age ago.
func put(t *testing.T, c *Cache, name string, age time.Duration) string {
	t.Helper()
	digest, err := c.Put(strings.NewReader(fmt.Sprintf("%100s", name)))
	must(t, err)
	backdate(t, c.blobPath(digest), age)
	return digest
}

func TestTrim(t *testing.T) {
	c := New(t.TempDir(), 400)
	digests := map[string]string{}
	for name, hours := range map[string]time.Duration{"kept": 9, "read": 8, "released": 7, "old": 6, "newer": 5, "fresh": 0} {
		digests[name] = put(t, c, name, hours*time.Hour)
	}
	must(t, c.Keep("owner", []string{digests["released"]}))
	must(t, c.Keep("owner", []string{digests["kept"]}))
	_, err := c.Read(digests["read"])
	must(t, err)
	check := func(want map[string]bool) {
		t.Helper()
		got := map[string]bool{}
		for name, digest := range digests {
			if c.Has(digest) {
				got[name] = true
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("entries (-want +got):\n%s", diff)
		}
	}
	c.Trim()
	check(map[string]bool{"kept": true, "read": true, "newer": true, "fresh": true})

	must(t, c.Keep("owner", nil))
	c = New(c.dir, 1)
	put(t, c, "fresh", 0)
	c.Trim()
	check(map[string]bool{"read": true, "fresh": true})
}

func TestKeepWritesOnlyAChange(t *testing.T) {
	c := New(t.TempDir(), 1)
	must(t, c.Keep("owner", []string{"a", "b"}))
	before, err := os.Stat(c.keyPath(keepDir, "owner"))
	must(t, err)
	must(t, c.Keep("owner", []string{"b", "a"}))
	after, err := os.Stat(c.keyPath(keepDir, "owner"))
	must(t, err)
	if !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
		t.Error("the same list was written again")
	}
}

func TestTrimRemovesOnlyAbandonedWorkspaces(t *testing.T) {
	c := New(t.TempDir(), 1)
	live, err := c.NewWorkspace()
	must(t, err)
	defer live.Remove()
	dead, err := c.NewWorkspace()
	must(t, err)
	must(t, dead.lock.Close())
	backdate(t, filepath.Dir(live.Dir), time.Hour)
	backdate(t, filepath.Dir(dead.Dir), time.Hour)
	put(t, c, "anything", 0)
	c.Trim()
	_, liveErr := os.Stat(live.Dir)
	if _, deadErr := os.Stat(dead.Dir); liveErr != nil || deadErr == nil {
		t.Errorf("the live workspace: %v; the abandoned one: %v", liveErr, deadErr)
	}
}

func TestDigestIsNeverAPath(t *testing.T) {
	c := New(t.TempDir(), 1)
	put(t, c, "anything", 0)
	beside := filepath.Join(c.dir, "beside")
	must(t, os.WriteFile(beside, nil, 0o600))
	if _, err := c.Read("sha256:../beside"); !errors.Is(err, fs.ErrNotExist) || c.Has("sha256:../beside") {
		t.Errorf("a file beside the blobs was found: %v", err)
	}
	_, err := os.Stat(beside)
	must(t, err)
}

func TestProcessesShareAFolder(t *testing.T) {
	const variable = "CRDSYNC_TEST_SHARED_CACHE"
	dir, other := os.Getenv(variable), (*exec.Cmd)(nil)
	if dir == "" {
		dir = t.TempDir()
		other = exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		other.Env, other.Stdout = append(os.Environ(), variable+"="+dir), os.Stderr
		must(t, other.Start())
	}
	c := New(dir, 1)
	for i := range 300 {
		content := strings.Repeat(fmt.Sprint(i%3), 10_000)
		digest, err := c.Put(strings.NewReader(content))
		must(t, err)
		must(t, c.Store("key", content))
		c.Trim()
		var record string
		if data, err := c.Read(digest); err != nil || string(data) != content || !c.Load("key", &record) {
			t.Fatalf("round %d read a partial entry: %v", i, err)
		}
	}
	if other != nil {
		must(t, other.Wait())
	}
}

var readers = map[string]func(c *Cache, digest string) error{
	"Read": func(c *Cache, digest string) error {
		_, err := c.Read(digest)
		return err
	},
	"Open": func(c *Cache, digest string) error {
		file, err := c.Open(digest)
		if err != nil {
			return err
		}
		return file.Close()
	},
}

func TestOnlyProvenDamageRemovesABlob(t *testing.T) {
	for name, tt := range map[string]struct {
		spoil   func(path string) error
		removed bool
	}{
		"other content is damage": {func(path string) error { return os.WriteFile(path, []byte("other"), 0o600) }, true},
		"so is an empty file":     {func(path string) error { return os.Truncate(path, 0) }, true},
		// A folder opens, and then fails to be read, even by root.
		"a failed read is not": {func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) }, false},
	} {
		for method, read := range readers {
			t.Run(name+" for "+method, func(t *testing.T) {
				c := New(t.TempDir(), 1)
				digest := put(t, c, "sound", 0)
				must(t, tt.spoil(c.blobPath(digest)))
				if err := read(c, digest); err == nil || errors.Is(err, fs.ErrNotExist) != tt.removed || c.Has(digest) == tt.removed {
					t.Errorf("got the error %v, and Has says %t", err, c.Has(digest))
				}
			})
		}
	}
}

func TestTrimEvictsNothingUnlessItKnowsWhatIsKept(t *testing.T) {
	for name, spoil := range map[string]func(list string) error{
		"a list cannot be read": func(list string) error { return errors.Join(os.Remove(list), os.Mkdir(list, 0o700)) },
		"their folder cannot be read": func(list string) error {
			return errors.Join(os.RemoveAll(filepath.Dir(list)), os.WriteFile(filepath.Dir(list), nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := New(t.TempDir(), 1)
			digest := put(t, c, "kept", time.Hour)
			must(t, c.Keep("owner", []string{digest}))
			must(t, spoil(c.keyPath(keepDir, "owner")))
			if c.Trim(); !c.Has(digest) {
				t.Error("the blob was evicted")
			}
		})
	}
}
