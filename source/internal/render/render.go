// Package render finds the CRDs in a chart, a kustomization or manifests.
//
// The work is done in a child process of the same binary, because templates
// are other people's programs, and Helm's engine can be neither cancelled nor
// held to an amount of memory.
package render

import (
	"context"
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/gitops"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

// DefaultKubeVersion is the version of Kubernetes that client-go is for.
const DefaultKubeVersion = "v1.37.0"

// ErrNoCRDs matches the error of a render that yields no CRDs.
var ErrNoCRDs = errors.New("no CRDs")

// Hidden says why a render that yields no CRDs is no proof that there are none.
type Hidden int

const (
	// SwitchedOff is a chart that holds CRDs.
	SwitchedOff Hidden = iota + 1
	// InOtherReleases is a source that deploys releases of its own.
	InOtherReleases
)

// NoCRDsError matches ErrNoCRDs.
type NoCRDsError struct {
	Message string
	Hidden  Hidden
}

func (e *NoCRDsError) Error() string { return e.Message }
func (*NoCRDsError) Unwrap() error   { return ErrNoCRDs }

func noCRDs(hidden Hidden, format string, args ...any) error {
	return &NoCRDsError{fmt.Sprintf(format, args...), hidden}
}

// Request says what to render, and how.
type Request struct {
	// Root is a folder. The render reads nothing outside it.
	Root string
	// Path is inside Root, and "" for Root itself. It names a chart, as a folder,
	// an archive or a folder with only that folder in it; a kustomization; a
	// folder of manifests; or one manifest of any name.
	Path string
	// Packaged says that a chart at Path was unpacked from its archive.
	Packaged bool
	// Form is what a folder is taken for, if it could be several things.
	Form form.Preference

	ReleaseName, Namespace string
	// KubeVersion is like v1.34.3. The default is DefaultKubeVersion.
	KubeVersion string
	// ChartValuesFiles are relative to Root, and merged in order beneath Values.
	ChartValuesFiles         []string
	IgnoreMissingValuesFiles bool
	Values                   map[string]any
	// SecretValues cuts Helm's errors down to a template's file and line.
	SecretValues bool
	// Command is nil unless Helm is about to deploy the chart.
	Command *helm.Command
	// Unknown are the values that could not be had.
	Unknown []helm.Unknown
	// SwitchOn renders a chart with its CRDs switched on, whatever Values say.
	SwitchOn      bool
	PostRenderers kustomize.PostRenderers

	// Releases, if set, asks for the releases at Path in place of CRDs.
	Releases *gitops.Query

	Include, Exclude []string
	Patches          []config.Patch
	RemoteBases      []string
	// Limits that are zero have their defaults.
	Limits config.Limits

	// OutDir gets a file for each CRD, named by the hex of its SHA-256. After an error, its files may be incomplete.
	OutDir string

	// Fetch is called in this process for what the render needs from the
	// network. It returns a folder: a chart's own, a repository's root, or one
	// that holds only the file. Its time does not count as render time.
	Fetch func(ctx context.Context, need Need) (dir string, err error) `json:"-"`
}

// Need is a chart, a Git repository or a file.
type Need struct {
	// ChartRepo is a repository's or a registry's URL. Version is exact or a range.
	ChartRepo, Chart, Version string
	// GitURL is allowed by RemoteBases. GitRef is empty for HEAD.
	GitURL, GitRef string
	// FileURL is allowed by RemoteBases.
	FileURL string
}

// Result is what a render found.
type Result struct {
	// ChartName and ChartVersion are empty unless Path is a chart.
	ChartName, ChartVersion string
	// CRDs are sorted by name. Include, Exclude and Patches are applied.
	CRDs []CRD
	// Duplicates are the CRDs that come with different contents. CRDs has the first.
	Duplicates []Duplicate
	// Skipped counts the objects that are not CRDs.
	Skipped int
	// Static names the CRDs that are in a crds/ folder, and in no template.
	Static []string

	// Releases is all that a Request with Releases gives.
	Releases *gitops.Result `json:",omitempty"`
}

// CRD describes one file in OutDir, which is canonical JSON: the same CRD
// has the same digest, whatever form it came in.
type CRD struct {
	Name string
	// Digest is sha256:HEX.
	Digest string
	// File is where the CRD came from, relative to Root.
	File  string
	Names apiextensionsv1.CustomResourceDefinitionNames
	// UnknownFields are the paths of the stray keys that were dropped.
	UnknownFields []string
}

// Duplicate is a name, and a file for each of its contents.
type Duplicate struct {
	Name  string
	Files []string
}
