package marks

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Claim is a neighbour's word that it deploys a CRD.
type Claim struct {
	Kind ClaimKind
	// Name is NAMESPACE/NAME. An Application in Argo CD's own namespace has only its name.
	Name string
}

func (c Claim) String() string { return string(c.Kind) + " " + c.Name }

// ClaimKind is what makes a claim.
type ClaimKind string

// The kinds of claim.
const (
	ByHelmRelease       ClaimKind = "Helm release"
	ByFluxHelmRelease   ClaimKind = "Flux HelmRelease"
	ByFluxKustomization ClaimKind = "Flux Kustomization"
	ByArgoApplication   ClaimKind = "Argo CD Application"
)

// Claims returns the claims on a CRD.
func Claims(crd metav1.Object) (claims []Claim) {
	labels := crd.GetLabels()
	byFlux := func(kind ClaimKind, group string) {
		if name := labels[group+"/name"]; name != "" {
			claims = append(claims, Claim{kind, labels[group+"/namespace"] + "/" + name})
		}
	}
	byFlux(ByFluxHelmRelease, "helm.toolkit.fluxcd.io")
	if release := HelmRelease(crd); release != "" {
		claims = append(claims, Claim{ByHelmRelease, release})
	}
	byFlux(ByFluxKustomization, "kustomize.toolkit.fluxcd.io")
	if application, _, _ := strings.Cut(crd.GetAnnotations()["argocd.argoproj.io/tracking-id"], ":"); application != "" {
		claims = append(claims, Claim{ByArgoApplication, strings.Replace(application, "_", "/", 1)})
	}
	return claims
}
