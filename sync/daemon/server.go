package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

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
func (d *daemon) listen(ctx context.Context) ([]server, error) {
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

	reviews, secure, err := d.admission(ctx)
	if err != nil {
		return nil, err
	}

	var servers []server
	for _, endpoint := range []struct {
		flag, address string
		handler       http.Handler
		tls           *tls.Config
	}{{"listen", d.Listen, mux, nil}, {"ui", d.UI, statuspage.Handler(d.status), nil}, {"admission", d.Admission, reviews, secure}} {
		if endpoint.address == "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", endpoint.address)
		if err != nil {
			for _, s := range servers {
				_ = s.listener.Close()
			}
			return nil, fmt.Errorf("%w; choose another address with --%s", err, endpoint.flag)
		}
		if endpoint.tls != nil {
			listener = tls.NewListener(listener, endpoint.tls)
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
	if d.registration.awaitsCertificate() {
		http.Error(w, "admission has no certificate yet; see the log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s server) serve(ctx context.Context, log *zap.Logger) error {
	httpServer := &http.Server{Handler: s.handler, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	httpServer.ErrorLog = zap.NewStdLog(log)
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
