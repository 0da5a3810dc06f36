package helm

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// capabilities returns what a server of the given version has built in. Helm's
// default has removed APIs too, so a chart could choose to emit v1beta1 CRDs.
func capabilities(kubeVersion string, extraAPIs []string) (*chartutil.Capabilities, error) {
	server, err := version.ParseGeneric(kubeVersion)
	if err != nil {
		return nil, fmt.Errorf("%q is not a Kubernetes version; write one like v1.34.3", kubeVersion)
	}
	builtIn := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(builtIn), apiextensionsv1.AddToScheme(builtIn)); err != nil {
		return nil, err
	}
	apis := append([]string{"apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}, extraAPIs...)
	for kind, goType := range builtIn.AllKnownTypes() {
		object, ok := reflect.New(goType).Interface().(metav1.Object)
		if ok && !strings.Contains(kind.Version, "alpha") && serves(server, object) {
			apis = append(apis, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	slices.Sort(apis)
	return &chartutil.Capabilities{
		KubeVersion: chartutil.KubeVersion{Version: "v" + server.String(), Major: fmt.Sprint(server.Major()), Minor: fmt.Sprint(server.Minor())},
		APIVersions: slices.Compact(apis),
	}, nil
}

func serves(server *version.Version, object metav1.Object) bool {
	reached := func(major, minor int) bool {
		return server.AtLeast(version.MajorMinor(uint(max(major, 0)), uint(max(minor, 0))))
	}
	if api, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok && !reached(api.APILifecycleIntroduced()) {
		return false
	}
	api, ok := object.(interface{ APILifecycleRemoved() (int, int) })
	return !ok || !reached(api.APILifecycleRemoved())
}
