package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/source/internal/credentials"
)

// chartSpec is a HelmChart's spec, and a HelmRelease's template for one.
type chartSpec struct {
	Chart, Version           string
	SourceRef                Ref
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
	Verify                   *struct{}
}

// fluxSource is any kind of https://fluxcd.io/flux/components/source/api/v1/.
type fluxSource struct {
	ref      Ref
	Metadata metav1.ObjectMeta
	Spec     struct {
		chartSpec
		URL                      string
		Ref                      struct{ Branch, Tag, Semver, SemverFilter, Name, Commit, Digest string }
		SecretRef, CertSecretRef struct{ Name string }
		Insecure                 bool
		RecurseSubmodules        bool
		Include                  []struct {
			Repository struct{ Name string }
			ToPath     string
		}
	}
	Status struct {
		ObservedGeneration int64
		Conditions         []metav1.Condition
		Artifact           *artifact
	}
}

type artifact struct{ URL, Revision, Digest string }

// chartSource is a release's chart: a spec with the HelmChart that Flux builds
// from it, or only an object that holds the chart itself.
type chartSource struct {
	spec *chartSpec
	// artifactOwner is the object whose artifact is the chart.
	artifactOwner Ref
	// repository is where the chart comes from.
	repository Ref
}

func (r Reader) source(ctx context.Context, ref Ref) (*fluxSource, error) {
	source := &fluxSource{ref: ref}
	return source, r.read(ctx, ref, source)
}

func (r Reader) chartSourceOf(ctx context.Context, release helmRelease) (chartSource, error) {
	namespace := release.Metadata.Namespace
	switch spec := release.Spec; {
	case spec.ChartRef == nil && spec.Chart == nil:
		return chartSource{}, errors.New("it has neither chart nor chartRef")
	case spec.ChartRef == nil:
		repository := spec.Chart.Spec.SourceRef.In(namespace)
		return chartSource{&spec.Chart.Spec, Ref{helmChart, repository.Namespace, namespace + "-" + release.Metadata.Name}, repository}, nil
	case spec.ChartRef.Kind == helmChart:
		chart, err := r.source(ctx, spec.ChartRef.In(namespace))
		return chartSource{&chart.Spec.chartSpec, chart.ref, chart.Spec.SourceRef.In(chart.ref.Namespace)}, err
	default:
		return chartSource{artifactOwner: spec.ChartRef.In(namespace), repository: spec.ChartRef.In(namespace)}, nil
	}
}

func (c chartSource) isFetchable() bool {
	if c.spec == nil {
		return c.repository.Kind == ociRepository
	}
	return c.repository.Kind == helmRepository || c.repository.Kind == GitRepository
}

func (r Reader) chartOf(ctx context.Context, release helmRelease) (part Part, err error) {
	chart, err := r.chartSourceOf(ctx, release)
	if err != nil {
		return part, err
	}
	var repository *fluxSource
	if chart.isFetchable() {
		if repository, err = r.source(ctx, chart.repository); errors.Is(err, ErrMissing) && r.Folder == nil {
			return part, fmt.Errorf("%w: %w", ErrUnresolved, err)
		} else if err != nil {
			return part, err
		}
		part.Origin = repository.origin(chart.spec)
	}
	switch {
	case r.Artifact && chart.artifactOwner.Kind.Resource().Group == fluxSources:
		part.Origin.Artifact, err = r.artifactOf(ctx, chart)
		return part, err
	case repository == nil:
		return part, unfollowable("only Flux can read its %s; set follow.artifact: true", chart.repository)
	case repository.Spec.RecurseSubmodules || len(repository.Spec.Include) > 0:
		return part, unfollowable("its %s has submodules or includes; set follow.artifact: true", chart.repository)
	case chart.spec != nil:
		part.ValuesFiles, part.IgnoreMissingValuesFiles = chart.spec.ValuesFiles, chart.spec.IgnoreMissingValuesFiles
	}
	part.Origin = r.inWorkTree(part.Origin)
	part.Origin.Login = r.fluxLogin(repository)
	if r.Folder != nil && repository.Spec.Verify != nil {
		part.VerifiedBy = repository.ref.String()
	} else if r.Folder != nil && chart.spec != nil && chart.spec.Verify != nil {
		part.VerifiedBy = chart.artifactOwner.String()
	}
	return part, r.pinToStatus(ctx, &part.Origin, chart, repository)
}

// GitOf returns what a GitRepository tracks.
func (r Reader) GitOf(ctx context.Context, ref Ref) (*config.Git, error) {
	repository, err := r.source(ctx, ref)
	return repository.origin(&chartSpec{}).Git, err
}

// origin returns the locator as the spec has it, with Flux's precedence and defaults.
func (s *fluxSource) origin(chart *chartSpec) Origin {
	origin, ref := Origin{Insecure: s.Spec.Insecure}, s.Spec.Ref
	switch s.ref.Kind {
	case helmRepository:
		origin.Helm = &config.Helm{URL: s.Spec.URL, Chart: chart.Chart, Version: chart.Version}
	case ociRepository:
		origin.OCI = &config.OCI{URL: s.Spec.URL, Digest: ref.Digest}
		if ref.Digest == "" {
			origin.OCI.Version = cmp.Or(ref.Semver, ref.Tag, "latest")
		}
	default:
		origin.Git = &config.Git{URL: s.Spec.URL, Path: chart.Chart, Ref: cmp.Or(ref.Commit, ref.Name)}
		switch {
		case origin.Git.Ref != "":
		case ref.Semver != "":
			origin.Git.Version = ref.Semver
		case ref.Tag != "":
			origin.Git.Ref = "refs/tags/" + ref.Tag
		default:
			origin.Git.Ref = "refs/heads/" + cmp.Or(ref.Branch, "master")
		}
	}
	return origin
}

// pinToStatus makes the origin what Flux resolved. An exact version needs no status,
// unless Flux has to check its signature first.
func (r Reader) pinToStatus(ctx context.Context, origin *Origin, chart chartSource, repository *fluxSource) error {
	if r.Folder != nil {
		if ref := repository.Spec.Ref; ref.SemverFilter != "" && ref.Semver != "" {
			return unfollowable("only Flux can resolve the semverFilter of its %s; follow the cluster's object in place of path", repository.ref)
		}
		return nil
	}
	if origin.Helm != nil {
		if semtag.IsExact(origin.Helm.Version) && chart.spec.Verify == nil {
			return nil
		}
		built, err := r.built(ctx, chart)
		if err == nil {
			origin.Helm.Version = chart.publishedVersion(built)
		}
		return err
	}
	fetched, err := repository.current()
	if err != nil {
		if origin.isExact() && repository.Spec.Verify == nil {
			return nil
		}
		return err
	}
	name, digest := splitRevision(fetched.Revision)
	if origin.Pin = strings.TrimPrefix(digest, "sha1:"); origin.OCI != nil {
		origin.OCI.Version = name
	}
	return nil
}

func (o Origin) isExact() bool {
	if o.OCI != nil {
		return o.OCI.Digest != "" || semtag.IsExact(o.OCI.Version)
	}
	return semtag.IsExact(o.Git.Version) || strings.HasPrefix(o.Git.Ref, "refs/tags/") || commitHash.MatchString(o.Git.Ref)
}

// splitRevision reads [NAME@]ALGORITHM:HEX. A branch's name may have an @.
func splitRevision(revision string) (name, digest string) {
	at := strings.LastIndex(revision, "@")
	return revision[:max(at, 0)], revision[at+1:]
}

// publishedVersion drops the +suffix that Flux adds when it repackages a chart with valuesFiles.
func (c chartSource) publishedVersion(built *artifact) string {
	if len(c.spec.ValuesFiles) == 0 {
		return built.Revision
	}
	version, _, _ := strings.Cut(built.Revision, "+")
	return version
}

func unresolved(ref Ref, why string) error {
	return fmt.Errorf("%w: %s %s; if that lasts, see Flux's status of it", ErrUnresolved, ref, why)
}

// current returns the artifact if helm-controller would take it.
func (s *fluxSource) current() (*artifact, error) {
	switch {
	case s.Status.Artifact == nil:
		return nil, unresolved(s.ref, "has no artifact")
	case s.ref.Kind != ExternalArtifact && s.Status.ObservedGeneration != s.Metadata.Generation:
		return nil, unresolved(s.ref, "has a status that is older than its spec")
	case meta.IsStatusConditionTrue(s.Status.Conditions, "Stalled"):
		return nil, unresolved(s.ref, "is stalled")
	}
	return s.Status.Artifact, nil
}

// built returns the artifact that is the release's chart as its spec is now.
func (r Reader) built(ctx context.Context, chart chartSource) (*artifact, error) {
	artifactOwner, err := r.source(ctx, chart.artifactOwner)
	switch {
	case errors.Is(err, ErrMissing) && chart.spec != nil:
		return nil, unresolved(chart.artifactOwner, "does not exist")
	case err != nil:
		return nil, err
	case chart.spec != nil && !chart.spec.isAsIn(artifactOwner.Spec.chartSpec):
		return nil, unresolved(chart.artifactOwner, "is still for an earlier spec")
	}
	return artifactOwner.current()
}

func (c *chartSpec) isAsIn(other chartSpec) bool {
	return c.Chart == other.Chart && cmp.Or(c.Version, "*") == cmp.Or(other.Version, "*") &&
		c.SourceRef.Kind == other.SourceRef.Kind && c.SourceRef.Name == other.SourceRef.Name &&
		slices.Equal(c.ValuesFiles, other.ValuesFiles) && (c.Verify == nil) == (other.Verify == nil)
}

func (r Reader) artifactOf(ctx context.Context, chart chartSource) (*config.HTTP, error) {
	built, err := r.built(ctx, chart)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(built.Digest, "sha256:") {
		return nil, unfollowable("the artifact of its %s has no SHA-256 digest to check; remove follow.artifact", chart.artifactOwner)
	}
	version, _ := splitRevision(built.Revision)
	if chart.spec != nil {
		version = chart.publishedVersion(built)
	}
	return &config.HTTP{URL: built.URL, SHA256: built.Digest, Version: version}, nil
}

func (s *fluxSource) secrets() (refs []Ref) {
	for _, name := range []string{s.Spec.SecretRef.Name, s.Spec.CertSecretRef.Name} {
		if name != "" {
			refs = append(refs, Ref{Secret, s.ref.Namespace, name})
		}
	}
	return refs
}

func (r Reader) fluxLogin(repository *fluxSource) func(context.Context) (credentials.Credentials, error) {
	return func(ctx context.Context) (credentials.Credentials, error) {
		var (
			names    []string
			contents []map[string][]byte
		)
		for _, ref := range repository.secrets() {
			switch data, _, err := r.Data(ctx, ref); {
			case r.Folder != nil && (errors.Is(err, ErrMissing) || errors.Is(err, ErrEncrypted)):
				// Repositories seldom hold their Secrets in the clear. The caller's own logins may do.
			case err != nil:
				return credentials.Credentials{}, fmt.Errorf("%w; or give the source its own auth", err)
			default:
				names, contents = append(names, ref.String()), append(contents, data)
			}
		}
		if len(names) == 0 {
			return credentials.Credentials{}, nil
		}
		return credentials.FromData(strings.Join(names, " and "), contents...)
	}
}
