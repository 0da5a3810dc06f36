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
	// passingDetail differs between two failures that have the same cause.
	passingDetail = regexp.MustCompile(`\S+:\d+->|current time \S+ `)
	listIndex     = regexp.MustCompile(`\[[^\]]*\]`)
)

// ErrSlowConversion stands for a read that was given up on.
var ErrSlowConversion = errors.New("the CRD's conversion webhook does not answer in time")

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

// conversionFailure passes on why the server could not reach a webhook. What a
// webhook itself answers can quote an object.
func conversionFailure(err error) string {
	const check = "; check that it runs at the address in the CRD, and its caBundle"
	_, reason, _ := strings.Cut(err.Error(), " failed: ")
	switch {
	case strings.HasPrefix(reason, `Post "`), strings.HasPrefix(reason, "unable to load root certificates"):
		return "the API server cannot reach the CRD's conversion webhook: " + passingDetail.ReplaceAllString(reason, "") + check
	case errors.Is(err, ErrSlowConversion):
		return err.Error() + check
	}
	return "the CRD's conversion webhook answered with an error, which can quote an object and is left out; kubectl get shows it"
}

// Explain says why a request about users' objects failed. The server's own
// message can quote an object, so only its safe parts are passed on.
func Explain(err error, verb string, resource schema.GroupResource) string {
	var status *apierrors.StatusError
	switch {
	case IsUnauthorized(err):
		return fmt.Sprintf("crdsync may not %s them; add the rule {apiGroups: [%q], resources: [%q], verbs: [%[1]q]} to its ClusterRole, "+
			"or %[2]s to its chart's rbac.groups", verb, resource.Group, resource.Resource)
	case IsConversionFailure(err):
		return conversionFailure(err)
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

// IsGone reports whether just this object was not found. A version that is not
// served is a 404 too, and so is a missing namespace.
func IsGone(err error, resource schema.GroupResource, name string) bool {
	var status *apierrors.StatusError
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Group == resource.Group && details.Kind == resource.Resource && details.Name == name
}
