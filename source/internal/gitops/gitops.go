// Package gitops finds the releases in a repository, by building it as Flux or Argo CD would.
// It runs templates and kustomize, and so belongs in the render's process.
package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Real repositories nest three or four deep, and deploy a few thousand things at the most.
const (
	maxRounds  = 32
	maxParents = 10_000
)

// Repository is a work tree, and the means to build it.
type Repository struct {
	Tree *tree.Tree
	// Entry is the folder or file to start from.
	Entry string
	// Scratch is an empty folder.
	Scratch string
	Limits  config.Limits
	Builder kustomize.Builder
}

// Query says what to find.
type Query struct {
	// Kind is HelmRelease or Application.
	Kind follow.Kind
	// Destinations are those whose Applications may deploy more for the same Argo CD.
	Destinations follow.Destinations
	// WorkTree and Branch are what Git says of the tree. IsCheckout is false if it says nothing.
	WorkTree   follow.WorkTree
	Branch     string
	IsCheckout bool
}

// Result is what the cluster would get.
type Result struct {
	Manifests   []*follow.Manifest
	WorkTree    follow.WorkTree
	Unknown     follow.Placeholders
	NotFollowed []NotFollowed
	Stamps      Stamps
}

// NotFollowed is something that may deploy releases which the Result lacks.
type NotFollowed struct {
	Ref    follow.Ref
	Reason string
	// FailsToo says that Ref is a release which, if it is followed, fails for the same reason.
	FailsToo bool
	// OptedOut says that its file asks for this.
	OptedOut bool
}

// notFollowed is an error that is reported, and stops nothing else.
type notFollowed struct {
	error
	failsToo bool
}

func skip(format string, args ...any) error { return notFollowed{error: fmt.Errorf(format, args...)} }

// output is what a parent deploys. A parent is a Kustomization, an Application, an ApplicationSet, or a file or folder of the entry.
type output struct {
	// input is all that decided it.
	input     string
	manifests []*follow.Manifest
	// read has the names in the tree that it was made from.
	read sets.Set[string]
	// err counts only once nothing changes any more, since a later round may bring what was missing.
	err error
}

type finder struct {
	Repository
	Query
	// folder is the cluster as of the last round.
	folder  *follow.Folder
	entry   map[string]*output
	outputs map[follow.Ref]*output
	stamps  Stamps
	// reading is the read of the output that is being made.
	reading sets.Set[string]
	flux    fluxState
}

// Find builds the entry, and then each parent in what has been built, until nothing changes.
// So the order does not matter in which a repository defines a variable, a source and a patch.
func Find(repository Repository, query Query) (*Result, error) {
	f := &finder{
		Repository: repository, Query: query, stamps: Stamps{}, reading: sets.New[string](), flux: newFluxState(),
		folder: &follow.Folder{WorkTree: query.WorkTree, Unknown: follow.Placeholders{}},
	}
	f.Tree.OnResolve = f.note
	if err := f.readEntry(); err != nil {
		return nil, err
	}
	for range maxRounds {
		f.merge()
		if changed, err := f.round(); err != nil {
			return nil, err
		} else if !changed {
			return f.result()
		}
	}
	return nil, fmt.Errorf("what the repository deploys is nested more than %d deep; look for a Kustomization or an Application that deploys a copy of itself", maxRounds)
}

func (f *finder) note(name string) {
	f.reading.Insert(name)
	f.stamps.add(f.Tree.Dir, name)
}

func (f *finder) reader() follow.Reader {
	return follow.Reader{Objects: f.folder, Folder: f.folder, Destinations: f.Destinations, Files: f.files}
}

// produce runs a build, and notes what it reads.
func (f *finder) produce(input string, build func() ([]*follow.Manifest, error)) *output {
	out := &output{input: input, read: sets.New[string]()}
	f.reading = out.read
	out.manifests, out.err = build()
	f.reading = sets.New[string]()
	return out
}

// work is what a parent asks for. Two that have the same input give the same output.
type work struct {
	input []any
	build func() ([]*follow.Manifest, error)
}

func failing(err error) work {
	return work{[]any{err.Error()}, func() ([]*follow.Manifest, error) { return nil, err }}
}

// round builds the parents that are new or have changed, and forgets those that are gone.
func (f *finder) round() (changed bool, err error) {
	ctx, kinds := context.Background(), []follow.Kind{follow.Kustomization, follow.ResourceSet}
	if f.Kind == follow.Application {
		kinds = []follow.Kind{follow.Application, follow.ApplicationSet}
	}
	parents := slices.DeleteFunc(f.folder.Refs(), func(ref follow.Ref) bool {
		return !slices.Contains(kinds, ref.Kind) || follow.HasOptedOut(f.folder.Manifests[ref].Object)
	})
	if len(parents) > maxParents {
		return false, fmt.Errorf("the repository has more than %d objects of the kind %s; point follow.path at one cluster's folder", maxParents, kinds[0])
	}
	f.recognize(ctx, parents)
	outputs := map[follow.Ref]*output{}
	for _, ref := range parents {
		next := f.workOf(ctx, f.folder.Manifests[ref])
		input, err := json.Marshal(next.input)
		if err != nil {
			return false, fmt.Errorf("%s holds something that is not JSON", ref)
		}
		if outputs[ref] = f.outputs[ref]; outputs[ref] == nil || outputs[ref].input != string(input) {
			outputs[ref], changed = f.produce(string(input), next.build), true
		}
		if errors.Is(outputs[ref].err, errCycle) {
			return false, outputs[ref].err
		}
	}
	changed, f.outputs = changed || len(outputs) != len(f.outputs), outputs
	return changed, nil
}

func (f *finder) workOf(ctx context.Context, parent *follow.Manifest) work {
	switch {
	case parent.Problem != "" && parent.Ref.Kind == follow.Application:
		return failing(notFollowed{errors.New(parent.Problem), true})
	case parent.Problem != "":
		return failing(errors.New(parent.Problem))
	case parent.Ref.Kind == follow.Kustomization:
		return f.kustomization(ctx, parent)
	case parent.Ref.Kind == follow.ResourceSet:
		return resourceSet(parent)
	case parent.Ref.Kind == follow.Application:
		return f.application(ctx, parent)
	}
	return f.applicationSet(parent)
}

// merge gathers the outputs. What a parent deploys wins over the entry's copy, which lacks that parent's patches.
func (f *finder) merge() {
	var deployed, written []*follow.Manifest
	for _, ref := range slices.SortedFunc(maps.Keys(f.outputs), func(a, b follow.Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		deployed = append(deployed, f.outputs[ref].manifests...)
	}
	for _, name := range f.unconsumed() {
		written = append(written, f.entry[name].manifests...)
	}
	f.folder.Manifests = byRef(written)
	maps.Copy(f.folder.Manifests, byRef(deployed))
	f.addBootstrapSource()
}

func byRef(manifests []*follow.Manifest) map[follow.Ref]*follow.Manifest {
	all := map[follow.Ref]*follow.Manifest{}
	for _, m := range manifests {
		if first := all[m.Ref]; first == nil {
			all[m.Ref] = m
		} else if first.Problem == "" && !reflect.DeepEqual(content(first), content(m)) {
			all[m.Ref] = new(*first)
			all[m.Ref].Problem = fmt.Sprintf("it differs between %s and %s; remove one, or point follow.path at one cluster's folder", first.From, m.From)
		}
	}
	return all
}

// content leaves out the labels that each kustomization may add to an object which several share.
func content(m *follow.Manifest) map[string]any {
	fields := maps.Clone(m.Object)
	delete(fields, "metadata")
	return fields
}

func (f *finder) result() (*Result, error) {
	result := &Result{WorkTree: f.folder.WorkTree, Unknown: f.folder.Unknown, Stamps: f.stamps}
	judge := func(ref follow.Ref, err error) error {
		skipped, isSkipped := errors.AsType[notFollowed](err)
		if isSkipped || errors.Is(err, kustomize.ErrRemote) {
			result.NotFollowed = append(result.NotFollowed, NotFollowed{Ref: ref, Reason: err.Error(), FailsToo: skipped.failsToo})
			return nil
		}
		return err
	}
	for _, name := range f.unconsumed() {
		if err := judge(follow.Ref{Kind: "file", Name: name}, f.entry[name].err); err != nil {
			return nil, err
		}
	}
	for _, ref := range f.folder.Refs() {
		m := f.folder.Manifests[ref]
		if follow.HasOptedOut(m.Object) && DeploysMore(m.Object) {
			result.NotFollowed = append(result.NotFollowed, NotFollowed{Ref: ref, Reason: "it has the annotation " + follow.OptOut + ": disabled", OptedOut: true})
		}
		if result.Manifests = append(result.Manifests, m); f.outputs[ref] == nil {
			continue
		}
		if err := judge(ref, f.outputs[ref].err); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
	}
	return result, nil
}
