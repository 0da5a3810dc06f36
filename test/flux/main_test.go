//go:build flux

// Package flux tests crdsync beside Flux's real kustomize-controller. "make flux" runs it.
package flux

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestMain(m *testing.M) { harness.Main(m) }

const fluxSystem = "flux-system"

var (
	kustomizations  = schema.GroupVersionResource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"}
	gitRepositories = schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "gitrepositories"}
)

// cluster is a control plane on which kustomize-controller runs with its default settings.
// The test stands in for source-controller, and serves the commits of the GitRepository flux-system.
type cluster struct {
	*harness.Env
	artifacts         string
	artifactsURL      string
	commits, requests int
}

// startFlux bootstraps Flux on an Env that has a control plane of its own. The Kustomization flux-system applies the folder "cluster".
func startFlux(e *harness.Env) *cluster {
	e.Helper()
	folder := os.Getenv("KUSTOMIZE_CONTROLLER")
	crd, err := os.ReadFile(filepath.Join(folder, "crd.yaml"))
	if err != nil {
		e.Fatalf(`KUSTOMIZE_CONTROLLER has to name the folder that test/tools/kustomize-controller.sh prints; "make flux" sees to that: %v`, err)
	}
	for _, object := range e.Parse(string(crd) + otherFluxCRDs()) {
		manifest, err := object.MarshalJSON()
		e.Must(err)
		e.Create("flux", string(manifest))
		e.AwaitEstablished(object.GetName())
	}
	e.Create("flux", `{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}, spec: {interval: 1h}}
---
`+kustomization(fluxSystem, "cluster"))
	runController(e, filepath.Join(folder, "kustomize-controller"))

	c := &cluster{Env: e, artifacts: e.TempDir()}
	c.artifactsURL = server.New(e.TB, http.FileServer(http.Dir(c.artifacts))).BaseURL()
	return c
}

// otherFluxCRDs have the names of those whose controllers do not run here, and no schema.
func otherFluxCRDs() string {
	var manifest strings.Builder
	for _, fields := range []string{
		"GitRepository gitrepositories source v1", "OCIRepository ocirepositories source v1", "Bucket buckets source v1",
		"HelmRepository helmrepositories source v1", "HelmRelease helmreleases helm v2",
	} {
		f := strings.Fields(fields)
		fmt.Fprintf(&manifest, `
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.%[3]s.toolkit.fluxcd.io},
 spec: {group: %[3]s.toolkit.fluxcd.io, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s}, versions: [{name: %[4]s, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, f[0], f[1], f[2], f[3])
	}
	return manifest.String()
}

func runController(e *harness.Env, program string) {
	var log strings.Builder
	cmd := exec.CommandContext(e.Context(), program, "--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0")
	cmd.Env = []string{"KUBECONFIG=" + e.ControlPlane.Kubeconfig, "RUNTIME_NAMESPACE=" + fluxSystem, "HOME=" + e.Dir, "TMPDIR=" + e.TempDir()}
	cmd.Stdout, cmd.Stderr = &log, &log
	e.Must(cmd.Start())
	e.Cleanup(func() {
		_ = cmd.Wait() // The end of the test has killed it.
		if e.Failed() {
			e.Logf("kustomize-controller's log:\n%s", &log)
		}
	})
}

func kustomization(name, folder string) string {
	return fmt.Sprintf(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system},
 spec: {interval: 1h, prune: true, path: ./%s, sourceRef: {kind: GitRepository, name: flux-system}}}`, name, folder)
}

// commit makes the files the repository's content, and returns their revision.
func (c *cluster) commit(files map[string]string) string {
	c.Helper()
	c.commits++
	revision, name, artifact := fmt.Sprintf("main@sha1:%040d", c.commits), fmt.Sprint(c.commits, ".tar.gz"), server.TarGz(c.TB, files)
	server.WriteFiles(c.TB, c.artifacts, map[string]string{name: string(artifact)})
	c.Patch("source-controller", gitRepositories, fluxSystem, fluxSystem, fmt.Sprintf(`status: {artifact: {revision: %q, url: "%s/%s", digest: "sha256:%x"}}`,
		revision, c.artifactsURL, name, sha256.Sum256(artifact)), "status")
	return revision
}

type kustomizationStatus struct {
	LastAppliedRevision    string             `json:"lastAppliedRevision"`
	LastAttemptedRevision  string             `json:"lastAttemptedRevision"`
	LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
	Conditions             []metav1.Condition `json:"conditions"`
}

func (c *cluster) status(name string) kustomizationStatus {
	c.Helper()
	var typed struct {
		Status kustomizationStatus `json:"status"`
	}
	object, err := c.Dynamic.Resource(kustomizations).Namespace(fluxSystem).Get(c.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		c.Must(err)
		c.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
	}
	return typed.Status
}

// land commits the files, waits until a Kustomization has applied them, and logs how long that took.
func (c *cluster) land(what, name string, files map[string]string) {
	c.Helper()
	began := time.Now()
	c.awaitApplied(name, c.commit(files))
	c.Logf("%s landed in %.1f s", what, time.Since(began).Seconds())
}

func (c *cluster) awaitApplied(name, revision string) {
	c.Helper()
	c.Eventually(name+" has applied "+revision, func() bool { return c.status(name).LastAppliedRevision == revision })
}

// awaitFailure waits until a Kustomization has failed at a revision, and returns why.
func (c *cluster) awaitFailure(name, revision string) (message string) {
	c.Helper()
	c.Eventually(name+" has failed at "+revision, func() bool {
		status := c.status(name)
		if status.LastAttemptedRevision != revision || !meta.IsStatusConditionFalse(status.Conditions, "Ready") {
			return false
		}
		message = meta.FindStatusCondition(status.Conditions, "Ready").Message
		return true
	})
	return message
}

// reconcile does what "flux reconcile kustomization" does, and returns the condition Ready.
func (c *cluster) reconcile(name string) *metav1.Condition {
	c.Helper()
	c.requests++
	token := strconv.Itoa(c.requests)
	c.Patch("flux", kustomizations, fluxSystem, name, fmt.Sprintf("metadata: {annotations: {reconcile.fluxcd.io/requestedAt: %q}}", token))
	var status kustomizationStatus
	c.Eventually(name+" has been reconciled", func() bool {
		status = c.status(name)
		return status.LastHandledReconcileAt == token
	})
	return meta.FindStatusCondition(status.Conditions, "Ready")
}
