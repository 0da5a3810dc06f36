package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

var (
	commitHash      = regexp.MustCompile(`^(?i)[0-9a-f]{40}$`)
	shortCommitHash = regexp.MustCompile(`^(?i)[0-9a-f]{7,39}$`)
	semverRange     = regexp.MustCompile(`[*<>=~^|, ]|^v?\d+(\.\d+)?\.[xX]`)
)

// application is what matters here of
// https://argo-cd.readthedocs.io/en/stable/user-guide/application-specification/.
type application struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		appSources
		Project        string
		Destination    destination
		SourceHydrator *struct{}
	}
	Status struct {
		SourceType  string
		SourceTypes []string
		Sync        struct {
			ComparedTo appSources
			Revision   string
			Revisions  []string
		}
	}
}

type appSources struct {
	Source  *appSource
	Sources []appSource
}

// appLocator is all that decides which revision a source resolves to.
type appLocator struct {
	RepoURL, Chart, Path, TargetRevision, TagPrefix string
}

type appSource struct {
	appLocator
	Ref       string
	Helm      appHelm
	Directory Directory
	Plugin    *struct{}
	Kustomize struct {
		Namespace, NamePrefix, NameSuffix, KubeVersion string
		Components                                     []string
		Patches                                        []kustomize.Patch
	}
}

func (s appSources) all() []appSource {
	if len(s.Sources) > 0 || s.Source == nil {
		return s.Sources
	}
	return []appSource{*s.Source}
}

func (r Reader) applicationParts(ctx context.Context, object *unstructured.Unstructured) ([]Part, error) {
	var app application
	if err := Decode(object.Object, &app); err != nil {
		return nil, err
	}
	switch {
	case !r.Destinations.include(app.Spec.Destination):
		to := cmp.Or(app.Spec.Destination.Server, app.Spec.Destination.Name)
		return nil, fmt.Errorf("%w: %w, %q; if that is this one, add it to follow.destinations", ErrUnfollowable, ErrElsewhere, to)
	case app.Status.SourceType == "Plugin" || slices.Contains(app.Status.SourceTypes, "Plugin"):
		return nil, unfollowable("its status says that a plugin renders it; %s", ownLocator)
	case app.Spec.SourceHydrator != nil:
		return nil, unfollowable("it has a sourceHydrator; %s", ownLocator)
	}
	var parts []Part
	for i, source := range app.Spec.all() {
		if source.Ref != "" && source.Path == "" && source.Chart == "" {
			continue // It only provides values files to the other sources.
		}
		part, err := r.applicationPart(ctx, app, i, specOfSource(object, i))
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return nil, errors.New("it has no source with a chart or a path")
	}
	return parts, nil
}

// specOfSource returns a source as it is written. The caller has decoded it, so it exists.
func specOfSource(app *unstructured.Unstructured, index int) any {
	spec, _ := app.Object["spec"].(map[string]any)
	if sources, _ := spec["sources"].([]any); len(sources) > index {
		return sources[index]
	}
	return spec["source"]
}

// Use is a path that an Application reads in a Git repository: a folder that it renders, or a values file.
type Use struct {
	Git        *config.Git
	IsRendered bool
}

// Uses returns those of an Application.
func Uses(object map[string]any) (uses []Use) {
	var app application
	_ = Decode(object, &app) // Following it reports what is wrong.
	values := appValues{app: app}
	for _, source := range app.Spec.all() {
		uses, values.source = append(uses, Use{source.origin().Git, source.Path != ""}), source
		for _, name := range source.Helm.ValueFiles {
			if ref, inner := values.locate(name); ref != "" {
				lender := app.Spec.all()[values.refSource(ref)].appLocator
				lender.Path = inner
				uses = append(uses, Use{Git: lender.origin().Git})
			}
		}
	}
	return slices.DeleteFunc(uses, func(use Use) bool { return use.Git == nil })
}

func (r Reader) applicationPart(ctx context.Context, app application, index int, written any) (part Part, err error) {
	source := app.Spec.all()[index]
	if source.Plugin == nil {
		if part.Origin, err = r.applicationOrigin(app, index); err != nil {
			return part, err
		}
		if source, err = r.overridden(ctx, part.Origin, app, source, written); err != nil {
			return part, err
		}
	}
	switch settings := source.Kustomize; {
	case source.Plugin != nil:
		return part, unfollowable("a plugin renders it; %s", ownLocator)
	case len(settings.Components) > 0:
		return part, unfollowable("it has kustomize.components; move them into its kustomization")
	case len(kustomize.ForCRDs(settings.Patches)) > 0:
		part.UnsupportedSetting = "kustomize.patches"
	case settings.Namespace+settings.NamePrefix+settings.NameSuffix != "":
		part.UnsupportedSetting = "kustomize.namespace, namePrefix or nameSuffix"
	}
	part.ReleaseName = cmp.Or(source.Helm.ReleaseName, app.Metadata.Name)
	part.Namespace = cmp.Or(source.Helm.Namespace, app.Spec.Destination.Namespace, "default")
	part.SkipsCRDs, part.KubeVersion = source.Helm.SkipCrds, cmp.Or(source.Helm.KubeVersion, source.Kustomize.KubeVersion)
	if source.Chart == "" {
		part.Form, part.Directory, part.Patches = source.form(), &source.Directory, source.Kustomize.Patches
	}
	part.Values, err = appValues{r, app, source, part.Origin}.merge(ctx)
	return part, err
}

// form follows https://argo-cd.readthedocs.io/en/stable/user-guide/tool_detection/:
// a tool's settings choose it, and Argo CD drops those that are empty.
func (s appSource) form() form.Preference {
	switch {
	case s.Directory != Directory{}:
		return form.OnlyManifests
	case !reflect.ValueOf(s.Helm).IsZero():
		return form.ChartFirst
	}
	return form.KustomizationFirst
}

// overridden applies the files by which a repository changes an Application's parameters.
func (r Reader) overridden(ctx context.Context, origin Origin, app application, source appSource, written any) (appSource, error) {
	if origin.Git == nil {
		return source, nil
	}
	files, err := r.Files(ctx, origin, path.Join(source.Path, ".argocd-source*.yaml"))
	if err != nil || len(files) == 0 {
		return source, err
	}
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + app.Metadata.Name + ".yaml"} {
		if at := slices.IndexFunc(files, func(file File) bool { return path.Base(file.Name) == name }); at >= 0 {
			if written, err = mergePatch(written, files[at].Data); err != nil {
				return source, fmt.Errorf("%s: %w", files[at].Name, err)
			}
		}
	}
	var changed appSource
	err = Decode(written, &changed)
	changed.appLocator = source.appLocator
	return changed, err
}

func mergePatch(fields any, patchFile []byte) (json.RawMessage, error) {
	changes, err := helmvalues.Parse(patchFile)
	if err != nil {
		return nil, err
	}
	original, errOriginal := json.Marshal(fields)
	patch, errPatch := json.Marshal(changes)
	if err := cmp.Or(errOriginal, errPatch); err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(original, patch)
}

// applicationOrigin returns a source at the revision that Argo CD resolved. An
// exact version needs no status.
func (r Reader) applicationOrigin(app application, index int) (Origin, error) {
	locator := app.Spec.all()[index].appLocator
	origin := r.inWorkTree(locator.origin())
	origin.Login, origin.LoginListsSecrets = r.argoLogin(app.Metadata.Namespace, locator.RepoURL), true
	switch revision := app.resolved(index); {
	case r.Folder != nil, origin.Helm != nil && semtag.IsExact(locator.TargetRevision):
	case origin.Git != nil && commitHash.MatchString(locator.TargetRevision):
		origin.Pin = locator.TargetRevision
	case origin.Git != nil && commitHash.MatchString(revision):
		origin.Pin = revision
	case origin.OCI != nil && strings.HasPrefix(revision, "sha256:"):
		if origin.Pin = revision; !semtag.IsExact(origin.OCI.Version) {
			origin.OCI.Version = ""
		}
	case origin.Helm != nil && semtag.IsExact(revision):
		origin.Helm.Version = revision
	case origin.OCI != nil && semtag.IsExact(revision):
		origin.OCI.Version = revision
	// Argo CD hands these to Helm and Git as they are, and reports them so.
	case origin.Helm != nil && semtag.IsVersion(locator.TargetRevision):
	case origin.Git != nil && shortCommitHash.MatchString(revision) && revision == locator.TargetRevision:
	case !semtag.IsExact(locator.TargetRevision) && !strings.HasPrefix(locator.TargetRevision, "sha256:"):
		return origin, fmt.Errorf("%w: status.sync has no revision for the targetRevision %q; if that lasts, see Argo CD's conditions on it",
			ErrUnresolved, cmp.Or(locator.TargetRevision, "HEAD"))
	}
	return origin, nil
}

// resolved returns "" if the status is of another spec. When Argo CD fails to
// resolve a revision, it reports the targetRevision itself.
func (a application) resolved(index int) string {
	sync := a.Status.Sync
	compared, revisions := sync.ComparedTo.all(), sync.Revisions
	if len(sync.ComparedTo.Sources) == 0 {
		revisions = []string{sync.Revision}
	}
	if index >= min(len(compared), len(revisions)) || compared[index].appLocator != a.Spec.all()[index].appLocator {
		return ""
	}
	return revisions[index]
}

func (l appLocator) origin() Origin {
	switch address := strings.TrimRight(l.RepoURL, "/"); {
	case strings.HasPrefix(address, "oci://"):
		oci := &config.OCI{URL: address, Version: l.TargetRevision, Path: l.Path}
		if l.Chart != "" && path.Base(address) != l.Chart {
			oci.URL += "/" + l.Chart
		}
		if strings.HasPrefix(l.TargetRevision, "sha256:") {
			oci.Version, oci.Digest = "", l.TargetRevision
		}
		return Origin{OCI: oci}
	case l.Chart != "":
		if !strings.Contains(address, "://") {
			address = "oci://" + address
		}
		return Origin{Helm: &config.Helm{URL: address, Chart: l.Chart, Version: l.TargetRevision}}
	case semverRange.MatchString(l.TargetRevision):
		return Origin{Git: &config.Git{URL: l.RepoURL, Path: l.Path, Version: l.TargetRevision, TagPrefix: l.TagPrefix}}
	}
	return Origin{Git: &config.Git{URL: l.RepoURL, Path: l.Path, Ref: l.TargetRevision, TagPrefix: l.TagPrefix}}
}
