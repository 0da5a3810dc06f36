package cache

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"
)

func TestABlobOutlastsALackOfFileDescriptors(t *testing.T) {
	for name, read := range readers {
		t.Run(name, func(t *testing.T) {
			c := New(t.TempDir(), 1)
			digest := put(t, c, "sound", 0)
			var limit syscall.Rlimit
			must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
			must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
			err := read(c, digest)
			must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
			if !errors.Is(err, syscall.EMFILE) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v; want the system's error", err)
			}
			must(t, read(c, digest))
		})
	}
}
