package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/daemon/internal/statuspage"
)

const (
	headerTimeout   = 10 * time.Second
	requestTimeout  = time.Minute
	shutdownTimeout = 2 * time.Second
)

type server struct {
	listener net.Listener
	handler  http.Handler
}

// listen binds every address first, so that a taken port stops the start.
func (d *daemon) listen() ([]server, error) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", d.serveReady)
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.metrics.registry, promhttp.HandlerOpts{}))
	if d.WebhookTokenFile != "" {
		if _, err := d.webhookToken(); err != nil {
			return nil, err
		}
		mux.HandleFunc("POST /sync/{name}", d.serveWebhook)
	}

	var servers []server
	for _, endpoint := range []struct {
		flag, address string
		handler       http.Handler
	}{{"listen", d.Listen, mux}, {"ui", d.UI, statuspage.Handler(d.status)}} {
		if endpoint.address == "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", endpoint.address)
		if err != nil {
			for _, s := range servers {
				_ = s.listener.Close()
			}
			return nil, fmt.Errorf("%w; choose another address with --%s", err, endpoint.flag)
		}
		d.Log.Info("listening", zap.String("flag", endpoint.flag), zap.Stringer("address", listener.Addr()))
		servers = append(servers, server{listener, endpoint.handler})
	}
	return servers, nil
}

// serveReady ignores the sources: restarting crdsync would fix none of them.
func (d *daemon) serveReady(w http.ResponseWriter, _ *http.Request) {
	if !d.crds.HasSynced() {
		http.Error(w, "the watch on CRDs has not started; see the log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s server) serve(ctx context.Context) error {
	httpServer := &http.Server{Handler: s.handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(s.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving on %s: %w", s.listener.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if httpServer.Shutdown(grace) != nil {
		return httpServer.Close()
	}
	return nil
}

// webhookToken reads the file at each request, so that a rotated token counts at once.
func (d *daemon) webhookToken() ([]byte, error) {
	data, err := os.ReadFile(d.WebhookTokenFile)
	if err != nil {
		return nil, fmt.Errorf("reading --webhook-token-file: %w", err)
	}
	token := bytes.TrimSpace(charset.ToUTF8(data))
	if len(token) == 0 {
		return nil, fmt.Errorf("--webhook-token-file %s is empty; put a long random token in it", d.WebhookTokenFile)
	}
	return token, nil
}

func (d *daemon) serveWebhook(w http.ResponseWriter, r *http.Request) {
	token, err := d.webhookToken()
	if err != nil {
		d.Log.Error("a request to sync was refused", zap.Error(err))
		http.Error(w, "the token cannot be read; see the log", http.StatusInternalServerError)
		return
	}
	scheme, offered, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Digests, so that the time does not even tell the length.
	want, got := sha256.Sum256(token), sha256.Sum256([]byte(strings.TrimSpace(offered)))
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send the token as Authorization: Bearer TOKEN", http.StatusUnauthorized)
		return
	}
	switch t := d.term.Load(); {
	case t == nil || !t.started.Load():
		w.Header().Set("Retry-After", "1")
		http.Error(w, "this replica is not the leader, or is still starting; try again", http.StatusServiceUnavailable)
	case !t.follower.trigger(r.PathValue("name")):
		http.Error(w, "the config has no source of that name", http.StatusNotFound)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

const statusTimeout = 10 * time.Second

// status is what the page shows: the leader's own knowledge, or else the inventories.
func (d *daemon) status(ctx context.Context) statuspage.Status {
	cfg, broken := d.config.current()
	status := statuspage.Status{Version: build.Version(), Namespace: d.namespace, ConfigError: broken}
	if t := d.term.Load(); t != nil {
		for _, s := range t.controller.Statuses() {
			status.Sources = append(status.Sources, statuspage.Source{Source: s.Source, Wave: s.Wave, LastReady: s.LastReady})
		}
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	recorded, err := d.store.Status(ctx)
	status.Standby, status.ReadError = true, err
	for _, result := range recorded.Sources {
		wave, configured := waveOf(cfg, result.Name)
		status.Sources = append(status.Sources, statuspage.Source{Source: result, Wave: wave, Removed: !configured})
	}
	return status
}

// waveOf knows a glob's matches by their names, which begin with the glob's.
func waveOf(cfg *config.Config, name string) (wave int, configured bool) {
	at := slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return src.Name == name })
	if at < 0 {
		at = slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return source.IsGlob(src) && strings.HasPrefix(name, src.Name+"-") })
	}
	if at < 0 {
		return 0, false
	}
	return cfg.Sources[at].Wave, true
}
