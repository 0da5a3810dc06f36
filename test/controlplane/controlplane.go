// Package controlplane starts a real kube-apiserver and etcd on loopback.
package controlplane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: None, users: [admin, "system:apiserver"]}
  - {level: Metadata}
`

func init() {
	// Without a logger, envtest prints a stack trace to ask for one.
	ctrllog.SetLogger(logr.Discard())
}

// ControlPlane is a running API server.
type ControlPlane struct {
	// Config and Kubeconfig are a cluster admin's, whose requests are not audited.
	Config     *rest.Config
	Kubeconfig string

	env   *envtest.Environment
	dir   string
	flags []string
	mu    sync.Mutex
}

// Start returns once the API server is ready. flags are more of its flags, as NAME=VALUE.
func Start(flags ...string) (*ControlPlane, error) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if _, err := os.Stat(filepath.Join(assets, "kube-apiserver")); assets == "" || err != nil {
		return nil, errors.New(`KUBEBUILDER_ASSETS has to name a folder with kube-apiserver and etcd; "make test" sees to that`)
	}
	dir, err := os.MkdirTemp("", "crdsync-control-plane-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{dir: dir, flags: flags, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := untilThePortsAreOurs(3, c.start); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), os.RemoveAll(dir))
	}
	return c, nil
}

// untilThePortsAreOurs starts again after a failure: a port is free for a moment
// before its server binds it, and any other test's socket may take it then.
func untilThePortsAreOurs(tries int, start func() error) error {
	return retry.OnError(wait.Backoff{Steps: tries, Duration: time.Second}, func(error) bool { return true }, start)
}

func (c *ControlPlane) start() (err error) {
	policy := filepath.Join(c.dir, "audit-policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	c.env = &envtest.Environment{
		UseExistingCluster:       ptr.To(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	// envtest does not fill these in for a server that is started by itself, as after a restart.
	c.env.ControlPlane.GetAPIServer().CertDir = c.dir
	c.env.ControlPlane.GetAPIServer().Configure().
		Set("audit-policy-file", policy).
		Set("audit-log-path", c.auditLog()).
		Set("audit-log-maxsize", "0").
		// A webhook's Service then leads to this machine, and nowhere else.
		Set("service-cluster-ip-range", "127.255.0.0/24").
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("shutdown-watch-termination-grace-period", "1s")
	for _, flag := range c.flags {
		name, value, _ := strings.Cut(flag, "=")
		c.env.ControlPlane.GetAPIServer().Configure().Set(name, value)
	}
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	return os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600)
}

// Stop ends both servers and removes their data.
func (c *ControlPlane) Stop() error {
	return errors.Join(c.env.Stop(), os.RemoveAll(c.dir))
}

// AddUser returns the client config and the kubeconfig of a new user.
func (c *ControlPlane) AddUser(name string, groups ...string) (*rest.Config, []byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, c.Config)
	if err != nil {
		return nil, nil, err
	}
	kubeconfig, err := user.KubeConfig()
	return user.Config(), kubeconfig, err
}

// EtcdURL is for a benchmark that needs more objects than the API can create in its time.
func (c *ControlPlane) EtcdURL() string {
	return c.env.ControlPlane.Etcd.URL.String()
}

// StopAPIServer takes the API server down, and leaves etcd running.
func (c *ControlPlane) StopAPIServer() error {
	return c.env.ControlPlane.APIServer.Stop()
}

// StartAPIServer brings it back at the same address.
func (c *ControlPlane) StartAPIServer() error {
	// No other port will do, and a test that took this one holds it until it ends.
	return untilThePortsAreOurs(60, c.env.ControlPlane.APIServer.Start)
}
