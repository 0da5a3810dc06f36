package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/render"
)

// outcome is the cache's record of a render.
type outcome struct {
	Result render.Result
	// NoCRDs is the message of an error that matches ErrNoCRDs.
	NoCRDs string
	Hidden render.Hidden
}

type noCRDsError struct{ *render.NoCRDsError }

func (e noCRDsError) Unwrap() error { return e.NoCRDsError }

func (e noCRDsError) Is(target error) bool {
	return target == ErrHiddenCRDs && e.Hidden == render.SwitchedOff
}

// Render fetches, verifies and renders a revision that Resolve returned. The
// result is cached, and so is ErrNoCRDs. An empty kubeVersion is client-go's.
func (l *Loader) Render(ctx context.Context, rev *Revision, kubeVersion string) (*Bundle, error) {
	if rev.followed != nil {
		return l.renderFollowed(ctx, rev.followed, rev.held, kubeVersion)
	}
	if rev.resolved == nil {
		return nil, errors.New("the revision did not come from Resolve")
	}
	key := fmt.Sprintf("render %q", []string{rev.Locator, rev.ID, rev.Inputs, kubeVersion, l.opts.ToolVersion})
	var out outcome
	if !l.cache.Load(key, &out) || !l.isIntact(out.Result.CRDs) {
		defer l.cache.Trim()
		var err error
		if out, err = l.render(ctx, rev.resolved, kubeVersion); err == nil {
			err = l.cache.Store(key, out)
		}
		if err != nil {
			return nil, rev.resolved.env.Redactor.Redact(l.cache.Explain(err))
		}
	}
	if out.NoCRDs != "" {
		return nil, noCRDsError{&render.NoCRDsError{Message: out.NoCRDs, Hidden: out.Hidden}}
	}
	return newBundle(rev, out.Result), nil
}

func (l *Loader) isIntact(crds []render.CRD) bool {
	for _, crd := range crds {
		blob, err := l.cache.Open(crd.Digest)
		if err != nil {
			return false
		}
		_ = blob.Close()
	}
	return true
}

func newBundle(rev *Revision, result render.Result) *Bundle {
	bundle := &Bundle{Version: cmp.Or(rev.Version, result.ChartVersion), ChartVersion: result.ChartVersion, Skipped: result.Skipped, Static: result.Static}
	for _, crd := range result.CRDs {
		bundle.CRDs = append(bundle.CRDs, CRD{Name: crd.Name, Digest: crd.Digest, File: crd.File, Names: crd.Names, UnknownFields: crd.UnknownFields})
	}
	for _, duplicate := range result.Duplicates {
		bundle.Duplicates = append(bundle.Duplicates, Duplicate(duplicate))
	}
	if rev.held {
		noteOwnRelease(bundle, rev.resolved.settings)
	}
	return bundle
}

func (l *Loader) render(ctx context.Context, rev *resolved, kubeVersion string) (outcome, error) {
	work, err := l.cache.NewWorkspace()
	if err != nil {
		return outcome{}, err
	}
	defer work.Remove()
	outDir, budget := filepath.Join(work.Dir, "out"), archive.NewBudget(l.opts.Limits)
	tree, err := rev.content.Fetch(ctx, archive.Folder{Dir: filepath.Join(work.Dir, "source"), Budget: budget})
	if err != nil {
		return outcome{}, err
	}
	s := rev.settings
	result, err := l.newNeeds(rev.env, work.Dir, budget).run(ctx, render.Request{
		Root: tree.Root, Path: tree.Path, Packaged: tree.Packaged, Form: s.Form, OutDir: outDir, KubeVersion: kubeVersion, Limits: l.opts.Limits,
		ReleaseName: s.ReleaseName, Namespace: s.ReleaseNamespace,
		ChartValuesFiles: s.ChartValuesFiles, IgnoreMissingValuesFiles: s.IgnoreMissingValuesFiles, Values: s.Values, SecretValues: s.SecretValues, Command: s.Command,
		Unknown: s.Unknown, SwitchOn: s.SwitchOn, PostRenderers: s.PostRenderers,
		Include: s.Include, Exclude: s.Exclude, Patches: s.Patches, RemoteBases: s.RemoteBases,
	})
	if none, ok := errors.AsType[*render.NoCRDsError](err); ok {
		return outcome{NoCRDs: rev.env.Redactor.Redact(err).Error(), Hidden: none.Hidden}, nil
	} else if err != nil {
		return outcome{}, err
	}
	for _, crd := range result.CRDs {
		if err := l.cache.Adopt(filepath.Join(outDir, strings.TrimPrefix(crd.Digest, "sha256:")), crd.Digest); err != nil {
			return outcome{}, err
		}
	}
	return outcome{Result: *result}, nil
}
