package gitops

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// bootstrapSource is the one that "flux bootstrap" and the Flux Operator make for the cluster's own repository.
var bootstrapSource = follow.Ref{Kind: follow.GitRepository, Namespace: "flux-system", Name: "flux-system"}

// unnamedRepository is the name of a work tree that has no remote.
const unnamedRepository = "work-tree.invalid/repository"

// AddRemote says how to have a repository recognized.
const AddRemote = `if that is this one, run "git remote add" with its URL, on a branch of the name that it tracks`

// addBootstrapSource stands in for it where only the cluster has it, so that a chart can be taken from there.
func (f *finder) addBootstrapSource() {
	if f.Kind != follow.HelmRelease || f.folder.Manifests[bootstrapSource] != nil {
		return
	}
	repository := append(slices.Clone(f.WorkTree.Repositories), unnamedRepository)[0]
	spec := map[string]any{"url": "https://" + repository, "ref": map[string]any{"branch": f.folder.WorkTree.Branch}}
	f.folder.Manifests[bootstrapSource] = &follow.Manifest{Ref: bootstrapSource, Object: map[string]any{"spec": spec}}
}

// recognize learns the branch that the parents track, and the URLs by which they name this repository, which may be a mirror's.
func (f *finder) recognize(ctx context.Context, parents []follow.Ref) {
	var uses []*config.Git
	for _, ref := range parents {
		switch object := f.folder.Manifests[ref].Object; ref.Kind {
		case follow.Application:
			for _, use := range follow.Uses(object) {
				uses = append(uses, use.Git)
			}
		case follow.ApplicationSet:
			uses = append(uses, usesOfSet(object)...)
		default:
			uses = append(uses, f.usesOfKustomization(ctx, f.folder.Manifests[ref])...)
		}
	}
	f.flux.chooseBootstrap()
	own := &f.folder.WorkTree
	if git, err := f.reader().GitOf(ctx, bootstrapSource); err == nil && f.IsCheckout {
		f.claim(git)
	}
	// What follows is less to go by, and so counts only until something is known to be this repository.
	isUnknown := func() bool { return f.flux.bootstrap == (follow.Ref{}) && !slices.ContainsFunc(uses, own.IsOf) }
	for _, git := range uses {
		branch, _ := follow.BranchOf(git)
		if leads := f.leadsToEntry(fetch.Clean(git.Path)); own.IsOf(git) && (leads || branch == f.Branch) || leads && isUnknown() {
			f.claim(git)
		}
	}
	for _, git := range uses {
		if name := fetch.Clean(git.Path); name != "." && len(f.WorkTree.Repositories) == 0 && isUnknown() {
			if found, _ := f.Tree.Glob(name, f.Limits.Files); len(found) > 0 {
				f.claim(git)
			}
		}
	}
}

// leadsToEntry reports whether a path or a glob names the entry, or the folder of an entry that is a file.
func (f *finder) leadsToEntry(pattern string) bool {
	entry := f.Entry
	if f.entry[entry] != nil {
		entry = path.Dir(entry)
	}
	matched, _ := path.Match(pattern, entry)
	return matched && entry != "." && pattern != "*"
}

func (f *finder) claim(git *config.Git) {
	own := &f.folder.WorkTree
	if repository := follow.RepositoryOf(git.URL); repository != "" && !slices.Contains(own.Repositories, repository) {
		own.Repositories = append(own.Repositories, repository)
	}
	if branch, isBranch := follow.BranchOf(git); isBranch {
		own.Branch = cmp.Or(own.Branch, branch)
	}
}
