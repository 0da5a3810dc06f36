// Package faultproxy stands between crdsync and a real API server, and spoils
// one chosen write.
package faultproxy

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/crdsync/crdsync/test/harness"
)

// Kind is what goes wrong.
type Kind string

// The faults.
const (
	KillBefore Kind = "kill before"
	KillAfter  Kind = "kill after"
	Answer500  Kind = "answer 500"
	Answer409  Kind = "answer 409"
	DropReply  Kind = "drop the reply"
)

// Kinds lists every fault.
func Kinds() []Kind {
	return []Kind{KillBefore, KillAfter, Answer500, Answer409, DropReply}
}

// Fault spoils a write, counted from 1. The zero Fault spoils none.
type Fault struct {
	Kind    Kind
	AtWrite int
}

type proxy struct {
	fault      Fault
	upstream   http.Handler
	afterWrite func()

	// mu puts the writes in one order, so that none slips past a kill.
	mu      sync.Mutex
	writes  int
	process *os.Process
	killed  bool
}

// Run runs crdsync through the proxy, and returns how many writes it tried.
// afterWrite, if set, is called after each that reached the server.
func Run(e *harness.Env, fault Fault, afterWrite func(), args ...string) (writes int) {
	e.Helper()
	p := &proxy{fault: fault, upstream: upstreamOf(e), afterWrite: afterWrite}
	listener := httptest.NewServer(p)
	cmd := e.Command(append(slices.Clone(args), "--kubeconfig", kubeconfigFor(e, listener))...)
	p.mu.Lock()
	err := cmd.Start()
	p.process = cmd.Process
	p.mu.Unlock()
	e.Must(err)
	if err := cmd.Wait(); err != nil && fault == (Fault{}) {
		e.Errorf("crdsync %s, undisturbed: %v", strings.Join(args, " "), err)
	}
	listener.Close()
	return p.writes
}

// Intercept puts a handler before each request of crdsync's, from here on. The
// request goes to the server when the handler calls forward.
func Intercept(e *harness.Env, handler func(r *http.Request, forward func())) {
	e.Helper()
	upstream := upstreamOf(e)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler(r, func() { upstream.ServeHTTP(w, r) })
	}))
	e.Cleanup(listener.Close)
	e.Kubeconfig = kubeconfigFor(e, listener)
}

func upstreamOf(e *harness.Env) http.Handler {
	target, err := url.Parse(e.Config.Host)
	e.Must(err)
	upstream := httputil.NewSingleHostReverseProxy(target)
	upstream.ErrorLog = log.New(io.Discard, "", 0) // A killed client leaves its reads unfinished.
	upstream.Transport, err = rest.TransportFor(e.Config)
	e.Must(err)
	return upstream
}

func kubeconfigFor(e *harness.Env, listener *httptest.Server) string {
	kubeconfig := filepath.Join(e.Dir, ".kube", "proxy")
	e.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: listener.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig))
	return kubeconfig
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
		p.upstream.ServeHTTP(w, r)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.killed {
		return
	}
	var kind Kind
	if p.writes++; p.writes == p.fault.AtWrite {
		kind = p.fault.Kind
	}
	switch kind {
	case KillBefore:
		p.kill()
	case KillAfter:
		p.forward(httptest.NewRecorder(), r)
		p.kill()
	case Answer500:
		refuse(w, apierrors.NewInternalError(errors.New("injected")))
	case Answer409:
		refuse(w, apierrors.NewConflict(schema.GroupResource{}, path.Base(r.URL.Path), errors.New("injected")))
	case DropReply:
		p.forward(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		p.forward(w, r)
	}
}

func (p *proxy) forward(w http.ResponseWriter, r *http.Request) {
	p.upstream.ServeHTTP(w, r)
	if p.afterWrite != nil {
		p.afterWrite()
	}
}

func (p *proxy) kill() {
	p.killed = p.process.Kill() == nil
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}
