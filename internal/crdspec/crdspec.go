// Package crdspec decodes a CRD as the API server would, and answers questions
// about its spec.
package crdspec

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"
)

// CRD is short for the API's type.
type CRD = apiextensionsv1.CustomResourceDefinition

// Resource is that of CRDs themselves.
var Resource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// AdmissionResources are those whose rules can name a version of a CRD.
var AdmissionResources = []schema.GroupResource{
	admissionv1.Resource("mutatingadmissionpolicies"),
	admissionv1.Resource("mutatingadmissionpolicybindings"),
	admissionv1.Resource("mutatingwebhookconfigurations"),
	admissionv1.Resource("validatingadmissionpolicies"),
	admissionv1.Resource("validatingadmissionpolicybindings"),
	admissionv1.Resource("validatingwebhookconfigurations"),
}

// Decode returns a rendered CRD with the spec that the server would give back:
// defaulted, and with the values in defaults and enums spelled its way.
func Decode(data []byte) (*CRD, error) {
	var written CRD
	if err := json.Unmarshal(data, &written); err != nil {
		return nil, fmt.Errorf("decoding the CRD: %w", err)
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&written)
	internal, err := Internal(&written)
	if err != nil {
		return nil, err
	}
	var crd CRD
	if err := apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(internal, &crd, nil); err != nil {
		return nil, fmt.Errorf("converting the CRD: %w", err)
	}
	return &crd, nil
}

// Internal converts a CRD to the form that the server's validation takes.
func Internal(crd *CRD) (*apiextensions.CustomResourceDefinition, error) {
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, &internal, nil); err != nil {
		return nil, fmt.Errorf("converting the CRD: %w", err)
	}
	return &internal, nil
}

// SameSpec reports whether two defaulted CRDs have equal specs.
func SameSpec(a, b *CRD) bool {
	return equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

// Shape is equal for two defaulted CRDs whose specs differ at most in their conversion, which an operator may set by itself.
type Shape [sha256.Size]byte

// ShapeOf returns a CRD's Shape.
func ShapeOf(crd *CRD) Shape {
	spec := crd.Spec
	spec.Conversion = nil
	data, _ := spec.Marshal() // This protobuf has its keys sorted, and cannot fail.
	return sha256.Sum256(data)
}

// GroupResource returns the resource that the CRD of this name defines.
func GroupResource(name string) schema.GroupResource {
	plural, group, _ := strings.Cut(name, ".")
	return schema.GroupResource{Group: group, Resource: plural}
}

// CompareGroups orders the names of CRDs by their API group.
func CompareGroups(a, b string) int {
	return strings.Compare(GroupResource(a).Group, GroupResource(b).Group)
}

// Version returns the named version, or nil.
func Version(crd *CRD, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	for i := range crd.Spec.Versions {
		if crd.Spec.Versions[i].Name == name {
			return &crd.Spec.Versions[i]
		}
	}
	return nil
}

// Storage returns the name of the storage version.
func Storage(crd *CRD) string {
	name, _ := apihelpers.GetCRDStorageVersion(crd) // The server refuses a CRD without one, and says so.
	return name
}

// Served returns the names of the served versions.
func Served(crd *CRD) []string {
	var names []string
	for _, version := range crd.Spec.Versions {
		if version.Served {
			names = append(names, version.Name)
		}
	}
	return names
}

// Preferred returns the served version that kubectl picks, or "".
func Preferred(crd *CRD) string {
	served := Served(crd)
	if len(served) == 0 {
		return ""
	}
	return slices.MaxFunc(served, kubeversion.CompareKubeAwareVersionStrings)
}

// Withdrawn returns the versions that before serves and after does not.
func Withdrawn(before, after *CRD) []string {
	return slices.DeleteFunc(Served(before), func(version string) bool { return Serves(after, version) })
}

// Serves reports whether the named version is served.
func Serves(crd *CRD, version string) bool {
	return apihelpers.HasServedCRDVersion(crd, version)
}

// Stale returns the stored versions other than the storage version.
func Stale(crd *CRD) []string {
	return slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(version string) bool { return version == Storage(crd) })
}

// Removed returns the versions that before has and after lacks.
func Removed(before, after *CRD) []string {
	var names []string
	for _, version := range before.Spec.Versions {
		if Version(after, version.Name) == nil {
			names = append(names, version.Name)
		}
	}
	return names
}

// RemovedStored returns those removed versions that objects may be stored in.
func RemovedStored(live, next *CRD) []string {
	return slices.DeleteFunc(slices.Clone(live.Status.StoredVersions), func(version string) bool {
		return Version(next, version) != nil
	})
}

// Schema returns a version's schema. A version without one accepts anything.
func Schema(crd *CRD, version string) *apiextensionsv1.JSONSchemaProps {
	if v := Version(crd, version); v != nil && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
		return v.Schema.OpenAPIV3Schema
	}
	return &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)}
}

// HasWebhook reports whether a webhook converts between the versions.
func HasWebhook(crd *CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// WebhookClient returns how the server reaches the conversion webhook, or nil.
func WebhookClient(crd *CRD) *apiextensionsv1.WebhookClientConfig {
	if !HasWebhook(crd) || crd.Spec.Conversion.Webhook == nil {
		return nil
	}
	return crd.Spec.Conversion.Webhook.ClientConfig
}

// HasWorkingCA reports whether the conversion webhook's caBundle holds a certificate.
func HasWorkingCA(crd *CRD) bool {
	client := WebhookClient(crd)
	return client != nil && x509.NewCertPool().AppendCertsFromPEM(client.CABundle)
}

// IsMetaField reports whether the server, not the schema, defines this field of
// a resource.
func IsMetaField(name string) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}
