// Package follow reads what a Flux HelmRelease or an Argo CD Application
// deploys: where its chart comes from, at which version, and with which values.
// The controller that deploys a release is called the neighbour.
package follow

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

// ErrUnfollowable matches the error of a release for another cluster, or of a
// form that cannot be rendered faithfully.
var ErrUnfollowable = errors.New("cannot be followed")

// ErrUnresolved matches the error of a release whose controller has yet to resolve its version.
var ErrUnresolved = errors.New("it is not resolved yet")

// ErrGone matches the error of a release that does not exist, or is being deleted.
var ErrGone = errors.New("the release is gone")

// ErrElsewhere matches the error of an Application whose destination is not this cluster.
var ErrElsewhere = errors.New("it is for another cluster")

type goneError struct{ error }

func (e goneError) Unwrap() []error { return []error{e.error, ErrGone} }

const ownLocator = "give the source a git, oci or helm locator in place of follow"

func unfollowable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfollowable, fmt.Sprintf(format, args...))
}

// Part is a chart or a folder that a release deploys.
type Part struct {
	Origin                 Origin
	ReleaseName, Namespace string
	Values                 map[string]any
	// Secrets has the UID of each Secret that some of Values came from.
	Secrets []types.UID
	// ValuesFiles are in the source, and take the place of the chart's values.yaml.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool

	// KubeVersion, if set, takes the place of the cluster's.
	KubeVersion string
	// Form says whether the neighbour reads a folder as a chart, a kustomization or manifests.
	Form form.Preference
	// PostRenderers are a HelmRelease's, and Patches those of an Application's kustomization.
	PostRenderers kustomize.PostRenderers
	Patches       []kustomize.Patch
	// Directory, if set, selects the manifests of a folder.
	Directory *Directory
	// SkipsCRDs says that the neighbour leaves out the chart's crds/ folder.
	SkipsCRDs bool
	// WatchesDrift says that Flux keeps comparing the live objects with the release's.
	WatchesDrift bool
	// UnsupportedSetting, if set, names a setting that crdsync does not apply, and that may change the CRDs.
	UnsupportedSetting string
	// VerifiedBy, if set, names the object that has Flux check a signature, which Flux has not done yet.
	VerifiedBy string

	placeholders Placeholders
	// missingValues are the entries of valuesFrom that the files do not have in the clear.
	missingValues []helm.Unknown
}

// CheckSupported fails if crdsync may render the part's CRDs differently from the
// neighbour. That matters only for a part that ships CRDs.
func (p Part) CheckSupported() error {
	if p.UnsupportedSetting == "" {
		return nil
	}
	return unfollowable("its %s may change the CRDs; %s, with values and patches of its own", p.UnsupportedSetting, ownLocator)
}

// Origin is where content comes from. Exactly one of its locators is set.
type Origin struct {
	Git  *config.Git
	OCI  *config.OCI
	Helm *config.Helm
	// Pin is the commit or the manifest's digest that the neighbour resolved.
	Pin      string
	Insecure bool
	// Artifact, if set, is Flux's copy. The locator then only names the content,
	// and there is none for a source that only Flux can read.
	Artifact *config.HTTP
	// WorkTree, if set, is a folder to read in place of Git.
	WorkTree string

	// Login returns the neighbour's own credentials. It is nil if there are none.
	Login func(context.Context) (credentials.Credentials, error) `json:"-"`
	// LoginListsSecrets says that Login needs the right to list Secrets, so it is tried last.
	LoginListsSecrets bool
}

// File is a file of an origin, by its path from the root.
type File struct {
	Name string
	Data []byte
}

// Reader reads releases.
type Reader struct {
	Objects Objects
	// Folder is set if the objects come from files, and so have no status.
	Folder       *Folder
	Destinations Destinations
	// Artifact asks for Flux's copy of a chart.
	Artifact bool
	// Files returns the files of an origin that have a name, or match a glob.
	Files func(ctx context.Context, from Origin, pattern string) ([]File, error)
}

// Parts returns what a release deploys.
func (r Reader) Parts(ctx context.Context, release Ref, selector string) ([]Part, error) {
	object, err := r.get(ctx, release)
	if errors.Is(err, ErrMissing) {
		return nil, goneError{err}
	} else if err != nil {
		return nil, err
	}
	if wanted, err := labels.Parse(selector); err != nil || !wanted.Matches(labels.Set(object.GetLabels())) {
		return nil, fmt.Errorf("%s does not match follow.selector; label it, or remove the selector", release)
	}
	var parts []Part
	if release.Kind == Application {
		parts, err = r.applicationParts(ctx, object)
	} else {
		parts, err = r.helmReleaseParts(ctx, object)
	}
	// Flux removes a release's HelmChart before the release itself.
	if err != nil && object.GetDeletionTimestamp() != nil {
		err = goneError{err}
	}
	return parts, About(release, err)
}

// About puts the release's name before an error.
func About(release Ref, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnfollowable):
		return fmt.Errorf("%s %w", release, err)
	}
	return fmt.Errorf("%s: %w", release, err)
}
