// Package marks knows the labels and annotations by which crdsync and its
// neighbours claim a CRD or protect it.
package marks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/prose"
)

// crdsync's own annotations.
const (
	// Prune, set to Disabled, stops crdsync's pruning.
	Prune    = "crdsync.dev/prune"
	Disabled = "disabled"
	// AllowDelete lets a delete past the delete guard. Pruning is the value that
	// crdsync sets, which tells its annotation from a person's.
	AllowDelete = "crdsync.dev/allow-delete"
	Pruning     = "pruning"
	// AllowChange lets one change past admission. Its value is the digest that the refusal gave.
	AllowChange = "crdsync.dev/allow-change"
	// Conversion says that a CRD has a webhook, where no entry of its managedFields may.
	Conversion = "crdsync.dev/conversion"

	// OwningInventory names the inventory that has a CRD, as in cli-utils.
	OwningInventory = "config.k8s.io/owning-inventory"

	wave = "crdsync.dev/wave"
)

// The neighbours' annotations.
const (
	HelmReleaseName      = "meta.helm.sh/release-name"
	HelmReleaseNamespace = "meta.helm.sh/release-namespace"

	helmPolicy  = "helm.sh/resource-policy"
	fluxPrune   = "kustomize.toolkit.fluxcd.io/prune"
	argoOptions = "argocd.argoproj.io/sync-options"
	argoWave    = "argocd.argoproj.io/sync-wave"
)

var argoKeep = []string{"Prune=false", "Delete=false"}

// IsOwnership reports whether Helm, Flux or Argo CD tracks an object by this
// label or annotation.
func IsOwnership(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	switch prefix {
	case "meta.helm.sh", "helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io":
		return key != argoWave
	}
	return key == "app.kubernetes.io/managed-by" || key == "app.kubernetes.io/instance"
}

// IsOurs reports whether crdsync adds this label or annotation to the CRDs that it manages.
func IsOurs(key string) bool {
	return strings.HasPrefix(key, "crdsync.dev/") && key != wave || slices.Contains([]string{OwningInventory, helmPolicy, fluxPrune, argoOptions}, key)
}

// KeepFromNeighbours returns the annotations that stop Helm, Flux and Argo CD
// from pruning. Argo CD's holds other options too; those of the given
// annotations are kept, and a later one wins.
func KeepFromNeighbours(annotations ...map[string]string) map[string]string {
	var all []string
	for _, a := range annotations {
		all = append(all, syncOptions(a)...)
	}
	var merged []string
	for _, option := range append(all, argoKeep...) {
		name, _, _ := strings.Cut(option, "=")
		if at := slices.IndexFunc(merged, func(o string) bool { return o == name || strings.HasPrefix(o, name+"=") }); at >= 0 {
			merged[at] = option
		} else {
			merged = append(merged, option)
		}
	}
	return map[string]string{helmPolicy: "keep", fluxPrune: Disabled, argoOptions: strings.Join(merged, ",")}
}

// AsksToBeKept reports whether a CRD carries any neighbour's mark against pruning.
func AsksToBeKept(crd metav1.Object) bool {
	annotations := crd.GetAnnotations()
	return is(annotations[helmPolicy], "keep") ||
		is(annotations[fluxPrune], Disabled) || is(crd.GetLabels()[fluxPrune], Disabled) ||
		slices.ContainsFunc(syncOptions(annotations), func(option string) bool { return is(option, argoKeep[0]) || is(option, argoKeep[1]) })
}

// PruneDisabled reports whether the annotations stop crdsync's pruning.
func PruneDisabled(annotations map[string]string) bool {
	return is(annotations[Prune], Disabled)
}

// HelmRelease returns the NAMESPACE/NAME of the release that claims a CRD, or "".
func HelmRelease(crd metav1.Object) string {
	annotations := crd.GetAnnotations()
	if annotations[HelmReleaseName] == "" {
		return ""
	}
	return annotations[HelmReleaseNamespace] + "/" + annotations[HelmReleaseName]
}

// Wave returns a CRD's place in the order of its source's writes.
func Wave(crd metav1.Object) (int, error) {
	for _, key := range []string{wave, argoWave} {
		if text, ok := crd.GetAnnotations()[key]; ok {
			n, err := strconv.Atoi(strings.TrimSpace(text))
			if err != nil {
				return 0, fmt.Errorf("the annotation %s is %q, not a whole number; fix it in the source or with patches", key, text)
			}
			return n, nil
		}
	}
	return 0, nil
}

func syncOptions(annotations map[string]string) []string {
	return strings.FieldsFunc(annotations[argoOptions], func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

func is(value, want string) bool {
	return strings.EqualFold(strings.TrimSpace(value), want)
}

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

// The annotations that stop a neighbour from deleting a CRD, as kubectl annotate takes them.
const (
	KeepFromHelm   = helmPolicy + "=keep"
	KeepFromArgoCD = argoOptions + "=Prune=false,Delete=false"
)

// KeptByHelm reports whether an upgrade leaves the CRD in the cluster when it
// leaves the release. Helm takes no other spelling there.
func KeptByHelm(crd metav1.Object) bool {
	return crd.GetAnnotations()[helmPolicy] == "keep"
}

// Unkept is the CRDs that a neighbour deletes once they leave its release.
type Unkept struct {
	// CRDs are valid names of objects, and so need no quotes in a shell.
	CRDs []string
	// Annotation is the one that protects them.
	Annotation string
	// ListedAt is the CRD whose finding names them all, however many they are.
	ListedAt string
}

// A longer list is given once, or a report would grow with the square of its CRDs.
const longestRepeatedList = 20

// Advice returns, for the finding on a CRD, what is at stake and the step that protects it.
func (u Unkept) Advice(crd string) string {
	stake := fmt.Sprintf("Taking the CRDs out of it would delete %s that this source does not protect, objects included.", prose.Count(len(u.CRDs), "CRD"))
	if len(u.CRDs) > longestRepeatedList && u.ListedAt != "" && crd != u.ListedAt {
		return fmt.Sprintf("%s Before anything else, run the command in the finding on %s.", stake, u.ListedAt)
	}
	return fmt.Sprintf("%s Before anything else, run: kubectl annotate --overwrite crd %s %s", stake, strings.Join(u.CRDs, " "), u.Annotation)
}
