package harness

import (
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// BecomeServiceAccount makes crdsync run with a token of an account in the Env's namespace.
func (e *Env) BecomeServiceAccount(name string) {
	e.Helper()
	token, err := e.Core.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	e.Must(err)
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"pod": {Server: e.Config.Host, CertificateAuthorityData: e.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	})
	e.Must(err)
	e.User, e.Kubeconfig = "system:serviceaccount:"+e.Namespace+":"+name, e.WriteFile(".kube/"+name, string(kubeconfig))
}

// IsAuthorized asks the server whether crdsync's user may do something to
// RESOURCE.GROUP, or to RESOURCE.GROUP/NAME, in the Env's namespace.
func (e *Env) IsAuthorized(verb, what string) bool {
	e.Helper()
	attributes := authorizationv1.ResourceAttributes{Verb: verb, Namespace: e.Namespace}
	what, attributes.Name, _ = strings.Cut(what, "/")
	attributes.Resource, attributes.Group, _ = strings.Cut(what, ".")
	return e.isAuthorized(attributes)
}

// AwaitAuthorized waits until the server's authorizer has seen the role that makes IsAuthorized true.
func (e *Env) AwaitAuthorized(verb, what string) {
	e.Helper()
	e.Eventually("crdsync may "+verb+" "+what, func() bool { return e.IsAuthorized(verb, what) })
}

func (e *Env) isAuthorized(attributes authorizationv1.ResourceAttributes) bool {
	e.Helper()
	review, err := e.Core.AuthorizationV1().SubjectAccessReviews().Create(e.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: e.User, ResourceAttributes: &attributes},
	}, metav1.CreateOptions{})
	e.Must(err)
	return review.Status.Allowed
}
