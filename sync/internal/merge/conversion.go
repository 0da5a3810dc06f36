package merge

import (
	"maps"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/internal/crdspec"
)

const (
	strategyPath = "strategy"
	caBundlePath = "webhook.clientConfig.caBundle"
	urlPath      = "webhook.clientConfig.url"
	servicePath  = "webhook.clientConfig.service."
)

// mergeConversion returns the conversion that the CRD will have, and the part
// of it that crdsync applies. The fields that an operator or a CA injector set
// stay with that manager for as long as the CRD has a webhook.
func mergeConversion(rendered, live *crdspec.CRD, managers *managers) (*apiextensionsv1.CustomResourceConversion, map[string]any, error) {
	if !crdspec.HasWebhook(live) && !crdspec.HasWebhook(rendered) {
		// crdsync applies no conversion, so that an operator can set a webhook without a conflict.
		return rendered.Spec.Conversion, nil, nil
	}
	next, current := flatten(rendered.Spec.Conversion), flatten(live.Spec.Conversion)
	theirs := flatFields{}
	for path, value := range current {
		if crdspec.HasWebhook(live) && managers.operatorOwns(parsePath("spec.conversion."+path)) {
			theirs[path] = value
		}
	}

	switch {
	case crdspec.HasWebhook(rendered):
		if crdspec.HasWorkingCA(live) && next[caBundlePath] == nil {
			next[caBundlePath] = current[caBundlePath]
		}
		maps.Copy(next, theirs)
		keepOneAddress(next, theirs)
	case theirs[strategyPath] != nil:
		next = current // An operator set up the webhook at run time, so it stays.
	default:
		theirs = nil // The webhook goes, and an injected CA goes with it.
	}

	var whole apiextensionsv1.CustomResourceConversion
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(next.nest(), &whole); err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(next, func(path string, _ any) bool { return theirs[path] != nil })
	return &whole, next.nest(), nil
}

// keepOneAddress settles a clash between the render's kind of address and the
// operator's: a webhook has a URL or a Service, never both.
func keepOneAddress(next, theirs flatFields) {
	if theirs[servicePath+"name"] != nil {
		delete(next, urlPath)
	}
	if next[urlPath] != nil {
		maps.DeleteFunc(next, func(path string, _ any) bool { return strings.HasPrefix(path, servicePath) })
	}
}
