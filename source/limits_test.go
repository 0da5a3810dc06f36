package source

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func TestLimits(t *testing.T) {
	// The second file is a delta of the first in Git, and has to count in full.
	tree := files{"crd.yaml": crd("apples"), "noise": noise(20 << 10), "a": strings.Repeat("0", 1<<20), "b": strings.Repeat("0", 1<<20) + "1"}
	for i := range 20 {
		tree[fmt.Sprint("empty/", i)] = ""
	}
	host, registry, repo := server.NewChartRepo(t), server.NewRegistry(t), server.NewGit(t)
	repo.Commit(tree)
	registry.PushFlux("charts/shop", "1.0.0", tree)
	host.Add(server.Chart(t, "shop", "1.0.0", files{"crds/crd.yaml": crd("apples")}))
	download := func(name string, data []byte) config.Source {
		return config.Source{HTTP: &config.HTTP{URL: host.Put(name, data)}}
	}
	limited := func(limits config.Limits) *Loader { return NewLoader(Options{CacheDir: t.TempDir(), Limits: limits}) }
	for name, src := range map[string]config.Source{
		"tgz": download("tgz", server.TarGz(t, tree)), "tar": download("tar", gunzipped(t, server.TarGz(t, tree))), "zip": download("zip", zipped(t, tree)),
		"git": {Git: &config.Git{URL: repo.URL}}, "oci": inRegistry(registry, ""), "folder": onDisk(folder(t, tree)),
	} {
		t.Run(name, func(t *testing.T) {
			wantCRDs(t, limited(config.Limits{Download: 3 << 20, Unpacked: 3 << 20, Files: 30}), src, "apples")
			wantFailure(t, limited(config.Limits{Unpacked: 2 << 20}), src, "more than 2.0 MiB", "limits.unpacked")
			wantFailure(t, limited(config.Limits{Files: 20}), src, "more than 20 files", "limits.files")
			if src.Local == nil {
				wantFailure(t, limited(config.Limits{Download: 10 << 10}), src, "larger than 10 KiB", "limits.download")
			}
		})
	}

	t.Run("a download without end", func(t *testing.T) {
		endless := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("#", 1<<10))
			}
		}))
		wantFailure(t, limited(config.Limits{Download: 1 << 20}), config.Source{HTTP: &config.HTTP{URL: endless.BaseURL()}}, "limits.download")
	})
	t.Run("one gzipped file", func(t *testing.T) {
		wantFailure(t, limited(config.Limits{Unpacked: 1 << 19}), download("gz", gzipped(t, tree["a"])), "limits.unpacked")
	})
	t.Run("dependencies count toward the revision", func(t *testing.T) {
		metadata := "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: shop, version: 1.0.0, repository: '" + host.URL + "'}]"
		src := onDisk(folder(t, files{"Chart.yaml": metadata, "a": "", "b": ""}))
		wantCRDs(t, limited(config.Limits{Files: 10}), src, "apples")
		wantFailure(t, limited(config.Limits{Files: 6}), src, "limits.files")
	})
}

// A few trees that each name the next ten times stand for a billion folders.
func TestGitTreeBomb(t *testing.T) {
	repo := server.NewGit(t)
	repo.Commit(files{"a": ""})
	tree := repo.Run("rev-parse", "HEAD^{tree}")
	for range 9 {
		hash, err := hex.DecodeString(tree)
		must(t, err)
		var entries []byte
		for i := range 10 {
			entries = fmt.Appendf(entries, "40000 %d\x00%s", i, hash)
		}
		tree = repo.Run("hash-object", "-t", "tree", "-w", file(t, "tree", string(entries)))
	}
	repo.Run("update-ref", "HEAD", repo.Run("commit-tree", "-m", "Bomb", tree))
	l := NewLoader(Options{CacheDir: t.TempDir(), Limits: config.Limits{Files: 200}})
	wantFailure(t, l, config.Source{Git: &config.Git{URL: repo.URL}}, "limits.files")
}

func TestHangingServerHoldsUpNoOtherSource(t *testing.T) {
	t.Parallel()
	const hanging = allRenderSlots + 1
	asked, answer := make(chan struct{}, hanging), make(chan struct{})
	repo := server.NewChartRepo(t)
	repo.Add(chart(t, "1.0.0", "slow"))
	repo.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "index.yaml") {
			asked <- struct{}{}
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	src := onDisk(folder(t, files{"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: shop, version: 1.0.0, repository: '" + repo.URL + "'}]"}))
	var group errgroup.Group
	for range hanging {
		l := newLoader(t)
		l.downloadWait = time.Millisecond
		group.Go(func() error {
			_, err := load(t.Context(), l, src)
			return err
		})
	}
	for range hanging {
		<-asked
	}
	wantCRDs(t, newLoader(t), onDisk(file(t, "crd.yaml", crd("apples"))), "apples")
	close(answer)
	must(t, group.Wait())
	equal(t, "requests for the index", repo.Count("index.yaml"), hanging)
}

func TestSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, started := newSlots(2, time.Second), time.Now()
		var releases []func()
		var waits []time.Duration
		for range 4 {
			release, err := s.take(t.Context())
			must(t, err)
			releases, waits = append(releases, release), append(waits, time.Since(started))
		}
		equal(t, "waits behind endless jobs", waits, []time.Duration{0, 0, time.Second, time.Second})

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := s.take(ctx)
		equal(t, "a fifth is kept out", errors.Is(err, context.DeadlineExceeded), true)

		for _, release := range releases {
			release()
		}
		equal(t, "every slot is free", s.running.TryAcquire(4) && s.recent.TryAcquire(2), true)
	})
}
