package harness

import (
	"context"
	"io"
	"net"
	"sync"
)

// service does kube-proxy's part. A control plane's cluster IPs are on loopback, so it can listen on one.
type service struct {
	mu      sync.Mutex
	backend string
	// route ends, and its connections with it, when the backend changes.
	route    context.Context
	endRoute context.CancelFunc
}

// newService leads nowhere at first. It listens until the test ends.
func (e *Env) newService(address string) *service {
	e.Helper()
	listener, err := new(net.ListenConfig).Listen(e.Context(), "tcp", address)
	e.Must(err)
	s := &service{}
	s.route, s.endRoute = context.WithCancel(context.Background())
	e.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(client)
		}
	}()
	return s
}

func (s *service) leadTo(backend string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endRoute()
	s.backend = backend
	s.route, s.endRoute = context.WithCancel(context.Background())
}

func (s *service) forward(client net.Conn) {
	defer client.Close()
	s.mu.Lock()
	backend, route := s.backend, s.route
	s.mu.Unlock()
	pod, err := new(net.Dialer).DialContext(route, "tcp", backend)
	if err != nil {
		return
	}
	defer context.AfterFunc(route, func() { _ = pod.Close() })()
	// Either side's end closes the other, which is how it learns of an error.
	go func() {
		_, _ = io.Copy(pod, client)
		_ = pod.Close()
	}()
	_, _ = io.Copy(client, pod)
}

func (e *Env) freePort() int {
	e.Helper()
	listener, err := new(net.ListenConfig).Listen(e.Context(), "tcp", "127.0.0.1:0")
	e.Must(err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
