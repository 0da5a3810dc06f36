// Package harness runs the crdsync binary against a real control plane.
package harness

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/crdsync/crdsync/test/controlplane"
)

var (
	scratch  string
	numbered atomic.Int64
)

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "crdsync-test-"); err != nil {
		log.Fatal(err)
	}
	// A benchmark measures against servers as they come.
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		if err := tradeMemoryForCPU(); err != nil {
			log.Fatal(err)
		}
	}
	status := m.Run()
	if err = errors.Join(planes.close(), os.RemoveAll(scratch)); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// Env is one test's view of a cluster. Its names are its own, so tests can share a server.
type Env struct {
	testing.TB
	*controlplane.ControlPlane
	// Namespace holds the inventory, and the test's objects.
	Namespace string
	// Group is an API group for the test's CRDs.
	Group string
	// Dir is where crdsync runs.
	Dir string
	// User is who crdsync runs as, a cluster admin unless the test changes Kubeconfig.
	User, Kubeconfig string
	// Binary is the crdsync to run, if it is not the working tree's.
	Binary string
	// Environ is added to crdsync's otherwise empty environment.
	Environ []string

	// Core and Dynamic are the test's own clients.
	Core    kubernetes.Interface
	Dynamic dynamic.Interface
}

// New marks the test as parallel, and gives it a share of a control plane.
func New(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return Shared(t)
}

// Shared is New for a test that is not to run in parallel, or already does.
// Two calls may give two servers; On gives a second Env on the same one.
func Shared(tb testing.TB) *Env {
	tb.Helper()
	plane, err := planes.share(tb)
	if err != nil {
		tb.Fatal(err)
	}
	return On(tb, plane)
}

// Isolated gives a test a control plane of its own: for real CRDs, whose names
// are fixed, and for what disturbs a whole server.
func Isolated(tb testing.TB, serverFlags ...string) *Env {
	tb.Helper()
	plane, err := controlplane.Start(serverFlags...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return On(tb, plane)
}

// On returns an Env on a running control plane.
func On(tb testing.TB, plane *controlplane.ControlPlane) *Env {
	tb.Helper()
	id := fmt.Sprintf("t%d", numbered.Add(1))
	e := &Env{
		TB: tb, ControlPlane: plane, Namespace: id, Group: id + ".example.com", Dir: tb.TempDir(),
		Core: kubernetes.NewForConfigOrDie(plane.Config), Dynamic: dynamic.NewForConfigOrDie(plane.Config),
	}
	e.BecomeUser(id, "system:masters")
	_, err := e.Core.CoreV1().Namespaces().Create(tb.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: id}}, metav1.CreateOptions{})
	e.Must(err)
	return e
}

// BecomeUser makes crdsync run as a new user from here on.
func (e *Env) BecomeUser(name string, groups ...string) {
	e.Helper()
	_, kubeconfig, err := e.AddUser(name, groups...)
	e.Must(err)
	e.User, e.Kubeconfig = name, e.WriteFile(".kube/"+name, string(kubeconfig))
}

// ServerIsAtLeast reports whether the API server has a feature of Kubernetes 1.minor.
func (e *Env) ServerIsAtLeast(minor uint) bool {
	e.Helper()
	info, err := e.Core.Discovery().ServerVersion()
	e.Must(err)
	return version.MustParseGeneric(info.GitVersion).AtLeast(version.MajorMinor(1, minor))
}

// NeedsServer skips a test of a feature that came with Kubernetes 1.minor.
func (e *Env) NeedsServer(minor uint, feature string) {
	e.Helper()
	if !e.ServerIsAtLeast(minor) {
		e.Skipf("skipped: %s came with Kubernetes 1.%d", feature, minor)
	}
}

// Must ends the test on an error.
func (e *Env) Must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// WriteFile replaces a file under Dir in one step, and returns its path.
func (e *Env) WriteFile(name, content string) string {
	e.Helper()
	path := filepath.Join(e.Dir, name)
	e.Must(os.MkdirAll(filepath.Dir(path), 0o750))
	temporary := filepath.Join(e.Dir, ".writing")
	e.Must(os.WriteFile(temporary, []byte(content), 0o600))
	e.Must(os.Rename(temporary, path))
	return path
}

// WriteConfig writes crdsync.yaml, with the Env's namespace.
func (e *Env) WriteConfig(format string, args ...any) {
	e.Helper()
	e.WriteFile("crdsync.yaml", "namespace: "+e.Namespace+"\n"+fmt.Sprintf(format, args...)+"\n")
}

// Patience is how long a test waits for a condition. It only ends a test that has failed, and measures nothing.
const Patience = 2 * time.Minute

// Eventually waits for a condition.
func (e *Env) Eventually(what string, holds func() bool) {
	e.Helper()
	for end := time.Now().Add(Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			e.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitNextSecond waits until a time that is kept in whole seconds, as in managedFields, would be later than now.
func AwaitNextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
}

// Audit returns the requests that crdsync makes while during runs.
func (e *Env) Audit(during func()) []controlplane.Request {
	e.Helper()
	before, err := e.Requests(e.User)
	e.Must(err)
	during()
	after, err := e.Requests(e.User)
	e.Must(err)
	return after[len(before):]
}

// Writes returns those of the requests that write one of the resources, or any if none is named.
func Writes(requests []controlplane.Request, resources ...string) []controlplane.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r controlplane.Request) bool {
		return !r.IsWrite() || len(resources) > 0 && !slices.Contains(resources, r.Resource)
	})
}
