//go:build flux

package flux

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
)

// The versions of an operator. The harmful one drops a field that an object has.
const (
	first    = "2.20.2"
	harmless = "2.21.0"
	harmful  = "3.0.0"
)

var fieldsAt = map[string][]string{first: {"colour"}, harmless: {"colour", "size"}, harmful: {"size"}}

func widgetAt(version string) fixture.CRD {
	return fixture.CRD{Kind: "Widget", Group: "test.keda.sh"}.WithFields(fieldsAt[version]...)
}

func (c *cluster) deploymentAt(version string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, namespace: %s},
 spec: {selector: {matchLabels: {app: operator}}, template: {metadata: {labels: {app: operator}}, spec: {containers: [{name: operator, image: "operator:%s"}]}}}}`,
		c.Namespace, version)
}

func (c *cluster) createRedWidget() {
	c.Helper()
	c.Create("user", widgetAt(first).Object("v1", "one", "{colour: red}"))
}

// wantDeployment also checks how many versions it has had, so that none can have come and gone.
func (c *cluster) wantDeployment(version string, generation int64) {
	c.Helper()
	deployment, err := c.Core.AppsV1().Deployments(c.Namespace).Get(c.Context(), "operator", metav1.GetOptions{})
	c.Must(err)
	if image := deployment.Spec.Template.Spec.Containers[0].Image; image != "operator:"+version || deployment.Generation != generation {
		c.Fatalf("the Deployment has %s at generation %d; want %s at generation %d", image, deployment.Generation, version, generation)
	}
}

// wantCRD also checks that the red widget still has its colour.
func (c *cluster) wantCRD(version string) {
	c.Helper()
	widget := widgetAt(version)
	fields := slices.Sorted(maps.Keys(crdspec.Schema(c.CRD(widget.Name()), "v1").Properties["spec"].Properties))
	if !slices.Equal(fields, fieldsAt[version]) {
		c.Fatalf("the CRD has the fields %v; want those of %s", fields, version)
	}
	if colour, _, _ := unstructured.NestedString(c.Get(widget.Resource("v1"), "one").Object, "spec", "colour"); colour != "red" {
		c.Fatalf("the widget's colour is %q; want red", colour)
	}
}

// parents are the states of the Kustomization that applies the others, as what each adds to its folder.
var parents = map[string]string{
	"while the parent Kustomization is Ready":   "",
	"while the parent Kustomization is failing": "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, namespace: missing}}",
}

// besideParent returns the files with one of parents.
func besideParent(files map[string]string, parent string) map[string]string {
	if parent != "" {
		files["cluster/stray.yaml"] = parent
	}
	return files
}

func (c *cluster) awaitParent(parent, revision string) {
	c.Helper()
	if parent == "" {
		c.awaitApplied(fluxSystem, revision)
	} else {
		wantText(c, c.awaitFailure(fluxSystem, revision), "stray")
	}
}

func wantText(tb testing.TB, text string, phrases ...string) {
	tb.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			tb.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}
