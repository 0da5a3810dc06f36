package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/prose"
)

var (
	admissionWebhook = regexp.MustCompile(`(?:admission|calling) webhook "([^"]+)"`)
	admissionPolicy  = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`)
	listIndex        = regexp.MustCompile(`\[[^\]]*\]`)
)

// Admitter returns the admission webhook or policy that an error comes from, or "".
func Admitter(err error) string {
	if err == nil {
		return ""
	}
	if match := admissionWebhook.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Sprintf("admission webhook %q", match[1])
	}
	if match := admissionPolicy.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Sprintf("ValidatingAdmissionPolicy %q", match[1])
	}
	return ""
}

// IsUnauthorized reports whether RBAC, rather than admission, forbade a request.
func IsUnauthorized(err error) bool {
	return apierrors.IsForbidden(err) && Admitter(err) == "" && strings.Contains(err.Error(), " cannot ")
}

// IsConversionFailure reports whether a conversion webhook failed a request.
func IsConversionFailure(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook")
}

// Explain says why a request about users' objects failed. The server's own
// message can quote an object, so only its safe parts are passed on.
func Explain(err error, verb string, resource schema.GroupResource) string {
	var status *apierrors.StatusError
	switch {
	case IsUnauthorized(err):
		return fmt.Sprintf("crdsync may not %s them; add the rule {apiGroups: [%q], resources: [%q], verbs: [%q]} to its ClusterRole",
			verb, resource.Group, resource.Resource, verb)
	case IsConversionFailure(err):
		return "the CRD's conversion webhook failed; check its Service, Pods and caBundle"
	case Admitter(err) != "":
		return Admitter(err) + " did not let it through; see that it admits a write that changes nothing"
	case !errors.As(err, &status):
		return err.Error()
	case apierrors.IsInvalid(err) && status.ErrStatus.Details != nil:
		fields := sets.New[string]()
		for _, cause := range status.ErrStatus.Details.Causes {
			fields.Insert(listIndex.ReplaceAllString(cause.Field, "[*]"))
		}
		return "the API server finds it invalid at " + prose.List(sets.List(fields), 5) + "; fix the object"
	}
	return fmt.Sprintf("the API server answered %d %s; its log says why", status.ErrStatus.Code, status.ErrStatus.Reason)
}
