package scan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/test/fixture"
)

// specChanged is when the spec of every live CRD was last written. The times of writes count in seconds from it.
var specChanged = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var effectNames = map[Effect]string{
	Dropped: "Dropped", Mistyped: "Mistyped", Overwritten: "Overwritten", Invalid: "Invalid", Expendable: "Expendable",
	Defaulted: "Defaulted", Redefaulted: "Redefaulted", HiddenElsewhere: "HiddenElsewhere", InvalidElsewhere: "InvalidElsewhere",
	InvalidAgain: "InvalidAgain", InvalidLater: "InvalidLater", Reowned: "Reowned", Untracked: "Untracked", Restricted: "Restricted",
	Resurfaced: "Resurfaced", Unfit: "Unfit", InRelease: "InRelease",
}

// effects returns each detail of a result, like "Dropped spec.colour".
func effects(r *Result) []string {
	var lines []string
	for effect, name := range effectNames {
		for _, detail := range r.Of(effect).Details() {
			lines = append(lines, name+" "+detail)
		}
	}
	slices.Sort(lines)
	return lines
}

func v1(fields ...string) fixture.Version {
	return fixture.Version{Name: "v1", Spec: fixture.Fields(fields...)}
}

func v2(fields ...string) fixture.Version { return named("v2", fields...) }

func beta(fields ...string) fixture.Version { return named("v1beta1", fields...) }

func named(name string, fields ...string) fixture.Version {
	return fixture.Version{Name: name, Spec: fixture.Fields(fields...)}
}

func unserved(v fixture.Version) fixture.Version {
	v.Unserved = true
	return v
}

// withSpec adds keywords to the schema of a version's spec.
func withSpec(keywords string, v fixture.Version) fixture.Version {
	v.Spec = "{" + keywords + ", " + strings.TrimPrefix(v.Spec, "{")
	return v
}

// crd returns a CRD that stores its first version, and whose spec has changed since its creation.
func crd(versions ...fixture.Version) *crdspec.CRD {
	built := fixture.CRD{Kind: "Widget", Group: "example.com"}.With(versions...).Build()
	built.Generation, built.Status.StoredVersions = 2, []string{crdspec.Storage(built)}
	built.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "crdsync", Time: &metav1.Time{Time: specChanged}}}
	return built
}

func storedIn(crd *crdspec.CRD, versions ...string) *crdspec.CRD {
	crd.Status.StoredVersions = versions
	return crd
}

func withWebhook(crd *crdspec.CRD) *crdspec.CRD {
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
	return crd
}

func release(gitVersion string) crschema.Server {
	return must(crschema.NewServer(&apiversion.Info{GitVersion: gitVersion}))
}

// object returns a Widget. Its content is YAML, like "spec: {size: a}", and its managers come from applies and updates.
func object(name, content string, managers ...string) crschema.Object {
	var o crschema.Object
	text := fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s, managedFields: [%s]}, %s}", name, strings.Join(managers, ", "), content)
	if err := yaml.Unmarshal([]byte(text), &o); err != nil {
		panic(err)
	}
	return o
}

// applies returns a managedFields entry. owned is the part of fieldsV1 under f:spec.
func applies(manager, version string, second int, owned string) string {
	return entry(manager, version, second, fmt.Sprintf(`operation: Apply, fieldsV1: {"f:spec": {%s}}`, owned))
}

func updates(manager, version string, second int, owned string) string {
	return entry(manager, version, second, fmt.Sprintf(`operation: Update, fieldsV1: {"f:spec": {%s}}`, owned))
}

func entry(manager, version string, second int, rest string) string {
	at := specChanged.Add(time.Duration(second) * time.Second).Format(time.RFC3339)
	return fmt.Sprintf("{manager: %s, apiVersion: example.com/%s, time: %q, %s}", manager, version, at, rest)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
