package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/sourceignore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// kustomization is what Flux's library leaves to its caller of https://fluxcd.io/flux/components/kustomize/api/v1/.
type kustomization struct {
	Spec struct {
		Path           string
		Components     []string
		SourceRef      follow.Ref
		KubeConfig     *struct{}
		CommonMetadata struct{ Labels map[string]string }
		PostBuild      *postBuild
	}
}

type fluxState struct {
	// deployers has the Kustomization that first deployed each other one, and folders what each one builds.
	deployers map[follow.Ref]follow.Ref
	folders   map[follow.Ref]string
	artifacts map[string]*artifact
	// copied counts the bytes of all artifacts.
	copied int64
	// bootstrap is the source that "flux bootstrap" has made, once a Kustomization uses it. missing has the sources that the files lack.
	bootstrap follow.Ref
	missing   sets.Set[follow.Ref]
}

// chooseBootstrap takes a source that only the cluster has for the bootstrap's under another name, unless there are several.
func (s *fluxState) chooseBootstrap() {
	if len(s.missing) == 1 {
		s.bootstrap = cmp.Or(s.bootstrap, s.missing.UnsortedList()[0])
	}
	s.missing.Clear()
}

func newFluxState() fluxState {
	return fluxState{missing: sets.New[follow.Ref](), deployers: map[follow.Ref]follow.Ref{}, folders: map[follow.Ref]string{}, artifacts: map[string]*artifact{}}
}

var errCycle = errors.New("take one of them out of the folder that the other builds")

func (f *finder) usesOfKustomization(ctx context.Context, m *follow.Manifest) []*config.Git {
	var k kustomization
	if follow.Decode(m.Object, &k) != nil || k.Spec.SourceRef.Kind != follow.GitRepository {
		return nil
	}
	source := k.Spec.SourceRef.In(m.Ref.Namespace)
	git, err := f.reader().GitOf(ctx, source)
	if source == bootstrapSource {
		f.flux.bootstrap = source
	} else if errors.Is(err, follow.ErrMissing) && f.Tree.Has(fetch.Clean(k.Spec.Path)) {
		f.flux.missing.Insert(source)
	}
	if err != nil {
		return nil
	}
	git.Path = k.Spec.Path
	return []*config.Git{git}
}

// checkOwn returns nil if the work tree has what a source has at dir.
func (f *finder) checkOwn(ctx context.Context, source follow.Ref, dir string) error {
	if source.Kind != follow.GitRepository {
		// The Flux Operator can bootstrap from a copy of the repository in a registry or a bucket.
		if source.Namespace == bootstrapSource.Namespace && source.Name == bootstrapSource.Name && dir != "." && f.Tree.Has(dir) {
			return nil
		}
		return skip("its source is the %s, which is not this repository; follow that one's files too, or the cluster", source)
	}
	switch git, err := f.reader().GitOf(ctx, source); {
	case errors.Is(err, follow.ErrMissing) && source == f.flux.bootstrap:
		return nil
	case err != nil && source != bootstrapSource:
		return skip("%w", err)
	case source != bootstrapSource && !f.folder.WorkTree.Holds(git):
		return skip("its source is the %s, which tracks another repository, branch or tag; %s", source, AddRemote)
	}
	if inserted := f.reader().Inserted(ctx, source, f.Tree, dir); inserted != "" {
		return skip("its %s takes %s from another repository; check that out there too", source, inserted)
	}
	return nil
}

// resourceSet reports one of the Flux Operator's that may deploy releases.
func resourceSet(m *follow.Manifest) work {
	if spec := fmt.Sprint(m.Object["spec"]); strings.Contains(spec, string(follow.HelmRelease)) || strings.Contains(spec, string(follow.Kustomization)) {
		return failing(skip("crdsync does not expand a ResourceSet; follow its releases in the cluster"))
	}
	return work{build: func() ([]*follow.Manifest, error) { return nil, nil }}
}

func (f *finder) kustomization(ctx context.Context, m *follow.Manifest) work {
	var k kustomization
	if err := follow.Decode(m.Object, &k); err != nil {
		return failing(err)
	}
	source, dir := k.Spec.SourceRef.In(m.Ref.Namespace), fetch.Clean(k.Spec.Path)
	if from := f.folder.Unknown.In(source, dir, k.Spec.Components); from != "" {
		return failing(skip("its source, path or components depend on %s", from))
	} else if k.Spec.KubeConfig != nil {
		return failing(skip("it has a kubeConfig, so it is for another cluster"))
	}
	var copies []copyStep
	var err error
	if source.Kind == follow.ExternalArtifact {
		copies, err = f.copiesOf(ctx, source)
	} else {
		err = f.checkOwn(ctx, source, dir)
	}
	if err != nil {
		return failing(err)
	}
	variables, err := f.variablesOf(ctx, m, k.Spec.PostBuild)
	if err != nil {
		return failing(err)
	}
	return work{[]any{m.Object["spec"], copies, variables}, func() ([]*follow.Manifest, error) {
		t, err := f.treeOf(source, copies)
		if err != nil {
			return nil, err
		}
		if _, info, err := t.Resolve(dir); errors.Is(err, fs.ErrNotExist) && !f.IsCheckout {
			return nil, skip("its path starts at the root of the Git work tree, follow.path is in none, and %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("spec.path: %w", err)
		} else if !info.IsDir() {
			return nil, fmt.Errorf("spec.path: %s is a file; name its folder", t.Show(dir))
		}
		resources, err := f.build(t, dir, m.Object)
		if err != nil {
			return nil, err
		}
		manifests, err := origin{from: m.Ref.String()}.built(resources, variables.substitute(ctx, k.Spec.CommonMetadata.Labels))
		return manifests, cmp.Or(err, f.flux.checkCycle(m.Ref, t.Abs(dir), manifests))
	}}
}

// build has Flux's library write the kustomization. Its own Build reads kustomize's OpenAPI schema
// anew each time, which takes far longer than a small folder does, and would let kustomize run git.
func (f *finder) build(t *tree.Tree, dir string, object map[string]any) (resmap.ResMap, error) {
	generator := fluxkustomize.NewGenerator(t.Dir, unstructured.Unstructured{Object: object})
	if name := kustomize.FileIn(t, dir); name != "" {
		if _, _, err := t.Resolve(name); err != nil {
			return nil, err
		}
	} else if ignored, err := f.ignoredIn(t, dir); err != nil {
		return nil, err
	} else {
		generator = fluxkustomize.NewGeneratorWithIgnore(t.Dir, ignored, unstructured.Unstructured{Object: object})
	}
	content, file, _, err := generator.GenerateManifest(t.Abs(dir))
	if err != nil {
		return nil, fmt.Errorf("%s: %s", t.Show(dir), strings.ReplaceAll(err.Error(), t.Dir+"/", ""))
	}
	return f.Builder.BuildAs(t, path.Join(dir, path.Base(file)), content)
}

// ignoredIn returns patterns for what source-controller leaves out of a folder. The library looks for a .sourceignore only inside it.
func (f *finder) ignoredIn(t *tree.Tree, dir string) (string, error) {
	rules, _ := t.Read(sourceignore.IgnoreFile) // Most repositories have none.
	matcher := sourceignore.NewDefaultMatcher(sourceignore.ReadPatterns(strings.NewReader(string(rules)), nil), nil)
	var patterns strings.Builder
	err := t.Walk(dir, f.Limits.Files, func(entry tree.Entry) error {
		isWhole := entry.Info.IsDir() && (path.Base(entry.Name) == ".git" || kustomize.FileIn(t, entry.Name) != "")
		if (isWhole || !entry.Info.IsDir()) && matcher.Match(strings.Split(entry.Name, "/"), isWhole) {
			patterns.WriteString("/" + strings.TrimPrefix(entry.Name, dir+"/") + "\n")
		}
		if isWhole {
			return fs.SkipDir
		}
		return nil
	})
	return patterns.String(), err
}

// checkCycle lets a Kustomization deploy itself, as the bootstrap's does.
func (s *fluxState) checkCycle(parent follow.Ref, folder string, deployed []*follow.Manifest) error {
	s.folders[parent] = folder
	ancestors := []follow.Ref{parent}
	for next, ok := s.deployers[parent]; ok; next, ok = s.deployers[next] {
		if ancestors = append(ancestors, next); s.folders[next] == folder {
			return fmt.Errorf("%s deploys %s, which builds the same folder again; %w", next, parent, errCycle)
		}
	}
	for _, child := range deployed {
		switch _, isKnown := s.deployers[child.Ref]; {
		case child.Ref.Kind != follow.Kustomization || child.Ref == parent:
		case slices.Contains(ancestors, child.Ref):
			return fmt.Errorf("%s and %s deploy each other; %w", child.Ref, parent, errCycle)
		case !isKnown:
			s.deployers[child.Ref] = parent
		}
	}
	return nil
}
