package crd

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/yamldoc"
)

// Annotations that speak to the tool that renders, not to the cluster.
var toolAnnotationPrefixes = []string{
	"helm.sh/hook",
	"internal.config.kubernetes.io/",
	"kustomize.config.k8s.io/",
	"alpha.config.kubernetes.io/transformations",
	"config.kubernetes.io/origin",
	"config.kubernetes.io/path",
	"config.kubernetes.io/index",
	"config.k8s.io/id",
	"kubectl.kubernetes.io/last-applied-configuration",
}

var crdShape = sync.OnceValue(func() *shape {
	textMap := &shape{values: textShape}
	metadata := &shape{fields: map[string]*shape{"name": textShape, "labels": textMap, "annotations": textMap}}
	return &shape{fields: map[string]*shape{"apiVersion": textShape, "kind": textShape, "metadata": metadata, "spec": specShape()}}
})

// Normalize reduces a CRD to what is applied, and returns the paths of the
// keys that it dropped because the API does not know them.
func (o Object) Normalize() (unknown []string, err error) {
	if err := o.checkType(); err != nil {
		return nil, err
	}
	delete(o, "status")
	metadata := o.at("metadata")
	for field := range reflect.TypeFor[metav1.ObjectMeta]().Fields() {
		if name := jsonName(field); crdShape().fields["metadata"].fields[name] == nil {
			delete(metadata, name)
		}
	}
	maps.DeleteFunc(metadata.at("annotations"), isToolAnnotation)

	var p pruner
	p.pruneObject(o, crdShape())
	switch {
	case len(p.mistyped) > 0:
		return nil, errors.New(slices.Min(p.mistyped))
	case o.Name() == "":
		return nil, errors.New("metadata.name is missing")
	case o["spec"] == nil:
		return nil, errors.New("spec is missing")
	}
	for _, key := range []string{"labels", "annotations"} {
		if len(metadata.at(key)) == 0 {
			delete(metadata, key)
		}
	}
	if !holdsCertificate(o.CABundle()) {
		o.DropCABundle()
	}
	slices.Sort(p.unknown)
	return p.unknown, nil
}

func (o Object) checkType() error {
	switch version := o.text("apiVersion"); {
	case version == group+"/v1beta1":
		return fmt.Errorf("it is written for %s, which Kubernetes 1.22 removed; use a newer version of the source, or exclude this CRD", version)
	case version != apiVersion:
		return fmt.Errorf("its apiVersion is %q, but has to be %s", version, apiVersion)
	case o.text("kind") != kind:
		return fmt.Errorf("its kind is %q, but has to be %s", o.text("kind"), kind)
	}
	return nil
}

func isToolAnnotation(key string, _ any) bool {
	return slices.ContainsFunc(toolAnnotationPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// CABundle returns the conversion webhook's caBundle as written, or "".
func (o Object) CABundle() string {
	return o.clientConfig().text("caBundle")
}

// DropCABundle removes the conversion webhook's caBundle.
func (o Object) DropCABundle() {
	delete(o.clientConfig(), "caBundle")
}

func (o Object) clientConfig() Object {
	return o.at("spec", "conversion", "webhook", "clientConfig")
}

func holdsCertificate(bundle string) bool {
	pem, err := base64.StdEncoding.DecodeString(bundle)
	return err == nil && x509.NewCertPool().AppendCertsFromPEM(pem)
}

// Names returns spec.names of a normalized CRD.
func (o Object) Names() (names apiextensionsv1.CustomResourceDefinitionNames, err error) {
	err = json.Unmarshal(o.at("spec", "names").AppendJSON(nil), &names)
	return names, err
}

// AppendJSON appends the object as compact JSON with sorted keys.
func (o Object) AppendJSON(out []byte) []byte {
	return yamldoc.AppendJSON(out, map[string]any(o))
}

// Hooks returns the events at which Helm would run the object, or nil if it is no hook.
func (o Object) Hooks() []string {
	events, isHook := o.at("metadata", "annotations")["helm.sh/hook"].(string)
	if !isHook {
		return nil
	}
	return strings.Split(strings.ToLower(strings.ReplaceAll(events, " ", "")), ",")
}

// IsLocalConfig reports whether kustomize would leave the object out of its output.
func (o Object) IsLocalConfig() bool {
	value := o.at("metadata", "annotations")["config.kubernetes.io/local-config"]
	return value != nil && value != "false" && value != false
}
