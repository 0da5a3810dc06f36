package source

import (
	"strings"
	"syscall"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

// A limit on the size of files stands in for a full disk, which a test cannot mount.
func TestFullCache(t *testing.T) {
	const room = 4 << 20
	host, l := server.NewChartRepo(t), newLoader(t)
	large := crd("apples") + "#" + strings.Repeat("-", room)
	sources := []config.Source{
		{HTTP: &config.HTTP{URL: host.Put("fills-while-downloading", []byte(large))}},
		{HTTP: &config.HTTP{URL: host.Put("fills-while-unpacking", gzipped(t, large))}},
	}
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	restore := func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	defer restore()
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: usual.Max}))
	for _, src := range sources {
		wantFailure(t, l, src, "cannot write to the cache folder", "--cache-dir")
	}
	restore()
	for _, src := range sources {
		wantCRDs(t, l, src, "apples")
	}
}
