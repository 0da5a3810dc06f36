//go:build fleet

package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// This file takes the steps of helm-controller's internal/action and internal/reconcile, since it cannot be built as a module.

const controllerName = "helm-controller"

type crdPolicy string

const (
	create        crdPolicy = "Create"
	createReplace crdPolicy = "CreateReplace"
	skip          crdPolicy = "Skip"
)

// engine is the Helm that a controller is built on.
type engine int

const (
	helm3 engine = iota
	helm4
	// helm4Unforced is the helm command as it comes: it takes no ownership, forces no conflict, and upgrades nothing in crds/.
	helm4Unforced
)

var helm4Flags = map[engine][]string{helm4: {"--skip-crds", "--take-ownership", "--force-conflicts"}}

// release is a HelmRelease in the Env's namespace, with the controller's part.
type release struct {
	*harness.Env
	upgrade
	engine engine
}

// helm waits for the workloads if the upgrade is to fail: nothing here runs a Pod.
func (r *release) helm(fails bool) harness.Releaser {
	if r.engine != helm3 {
		if fails {
			return r.Helm4(append(slices.Clone(helm4Flags[r.engine]), "--wait", "--timeout=1s")...)
		}
		return r.Helm4(helm4Flags[r.engine]...)
	}
	helm := r.Helm()
	helm.AdjustUpgrade = func(u *action.Upgrade) {
		u.TakeOwnership, u.PostRenderer, u.Wait, u.Timeout = true, r, fails, time.Second
	}
	return helm
}

// Run is the post-renderer that labels each object as the HelmRelease's.
func (r *release) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	var labelled bytes.Buffer
	for _, object := range r.Parse(rendered.String()) {
		r.label(object)
		document, err := yaml.Marshal(object)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&labelled, "---\n%s", document)
	}
	return &labelled, nil
}

func (r *release) label(object *unstructured.Unstructured) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"helm.toolkit.fluxcd.io/name": r.chart, "helm.toolkit.fluxcd.io/namespace": r.Namespace}))
}

// archive leaves out a kustomization in crds/, which a chart's repository may have, and Helm cannot install.
func (r *release) archive(version string) []byte {
	packed, err := os.ReadFile(corpus.Get(r, r.chart, version).File)
	r.Must(err)
	files := server.Untar(r, packed)
	delete(files, r.chart+"/crds/kustomization.yaml")
	return server.TarGz(r, files)
}

func (r *release) file(version string) string {
	return r.WriteFile(version+".tgz", string(r.archive(version)))
}

func (r *release) parsedValues() map[string]any {
	values, err := chartutil.ReadValues([]byte(r.values))
	r.Must(err)
	return values
}

func (r *release) crdPolicy() crdPolicy {
	switch {
	case r.engine == helm4Unforced:
		return skip
	case r.policy == "":
		return create
	}
	return r.policy
}

// crdsFolder returns what a version has in crds/, with its subcharts'.
func (r *release) crdsFolder(version string) (crds []*unstructured.Unstructured) {
	chart, err := loader.Load(r.file(version))
	r.Must(err)
	r.Must(chartutil.ProcessDependencies(chart, r.parsedValues()))
	for _, file := range chart.CRDObjects() {
		crds = append(crds, r.Parse(string(file.File.Data))...)
	}
	return slices.DeleteFunc(crds, func(object *unstructured.Unstructured) bool { return object.GetKind() != "CustomResourceDefinition" })
}

// overwritesCRDs reports whether the controller writes over what is in crds/. Under server-side apply, Create does too.
func (r *release) overwritesCRDs() bool {
	return (r.engine == helm4 || r.crdPolicy() == createReplace) && len(r.crdsFolder(r.to)) > 0
}

// applyCRDs comes before the record. Create stops at the first error, and CreateReplace goes on.
func (r *release) applyCRDs(version string) (err error) {
	if r.crdPolicy() == skip {
		return nil
	}
	crds := r.crdsFolder(version)
	for _, crd := range crds {
		r.label(crd)
		if err = errors.Join(err, r.applyCRD(crd)); err != nil && r.crdPolicy() == create {
			break
		}
	}
	if err != nil {
		return err
	}
	for _, crd := range crds {
		r.AwaitEstablished(crd.GetName())
	}
	return nil
}

func (r *release) applyCRD(crd *unstructured.Unstructured) error {
	client := r.Dynamic.Resource(crdspec.Resource)
	if r.engine == helm4 {
		_, err := client.Apply(r.Context(), crd.GetName(), crd, metav1.ApplyOptions{FieldManager: controllerName, Force: true})
		return err
	}
	live, err := client.Get(r.Context(), crd.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if _, err = client.Create(r.Context(), crd, metav1.CreateOptions{FieldManager: controllerName}); apierrors.IsAlreadyExists(err) {
			return nil
		}
	case err == nil && r.crdPolicy() == createReplace:
		crd.SetResourceVersion(live.GetResourceVersion())
		_, err = client.Update(r.Context(), crd, metav1.UpdateOptions{FieldManager: controllerName})
	}
	return err
}

func (r *release) install() {
	r.Must(r.applyCRDs(r.from))
	r.Must(r.helm(false).Install(r.chart, r.file(r.from), r.parsedValues()))
}

// attempt is one go at the upgrade.
func (r *release) attempt(fails bool) error {
	if err := r.applyCRDs(r.to); err != nil {
		return err
	}
	return r.helm(fails).Upgrade(r.chart, r.file(r.to), r.parsedValues())
}

var backoff = wait.Backoff{Duration: 750 * time.Millisecond, Factor: 2, Steps: 6}

// reconcile tries again for as long as no record was stored. Only a failure after that counts, and is remediated.
func (r *release) reconcile(fails bool) error {
	stored := len(r.records())
	return retry.OnError(backoff, func(err error) bool {
		r.Logf("the upgrade ended with: %v", err)
		return len(r.records()) == stored
	}, func() error { return r.attempt(fails) })
}

var helmRecords = metav1.ListOptions{LabelSelector: "owner=helm"}

// records returns the status of each revision, in order.
func (r *release) records() (statuses []string) {
	secrets, err := r.Core.CoreV1().Secrets(r.Namespace).List(r.Context(), helmRecords)
	r.Must(err)
	for _, secret := range secrets.Items {
		statuses = append(statuses, secret.Labels["status"])
	}
	return statuses
}
