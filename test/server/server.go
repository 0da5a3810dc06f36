// Package server runs real registries, Git servers and chart repositories on
// loopback, for tests. Each stops when its test ends.
package server

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Server is what the servers have in common.
type Server struct {
	// Host is the address, as 127.0.0.1:PORT.
	Host string

	t    testing.TB
	base string

	mu       sync.Mutex
	handler  http.Handler
	requests []string
	down     bool
}

// Option changes how a server listens.
type Option func(*httptest.Server)

// WithTLS serves HTTPS.
func WithTLS(settings *tls.Config) Option {
	return func(s *httptest.Server) { s.TLS = settings }
}

// New serves any handler.
func New(t testing.TB, handler http.Handler, options ...Option) *Server {
	t.Helper()
	s := &Server{t: t, handler: handler}
	listener := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	listener.Config.ErrorLog = quiet()
	for _, option := range options {
		option(listener)
	}
	if listener.TLS != nil {
		listener.StartTLS()
	} else {
		listener.Start()
	}
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.Host, s.base = listener.Listener.Addr().String(), listener.URL
	return s
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	handler, down := s.handler, s.down
	s.mu.Unlock()
	if down {
		w.Header().Set("Retry-After", "0") // Clients give up quickly.
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	handler.ServeHTTP(w, r)
}

// BaseURL returns the scheme and the address.
func (s *Server) BaseURL() string { return s.base }

// Requests returns the requests so far, each like "GET /index.yaml". What a
// test publishes through this package makes none.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count returns the number of requests that contain text.
func (s *Server) Count(text string) int {
	return len(slices.DeleteFunc(s.Requests(), func(request string) bool { return !strings.Contains(request, text) }))
}

// ResetRequests forgets the requests so far.
func (s *Server) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// Down makes the server answer 503 until Up is called.
func (s *Server) Down() { s.setDown(true) }

// Up ends Down.
func (s *Server) Up() { s.setDown(false) }

func (s *Server) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// Intercept puts a function in front of the server, to demand a login or to misbehave.
func (s *Server) Intercept(intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.handler
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, next) })
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
