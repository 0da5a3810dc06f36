package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/gitops"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/standin"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// job is one render, in the child.
type job struct {
	Request
	source  *tree.Tree
	patches []crd.Patch
	remote  *remote
	// name is Path as a name in source.
	name string
}

func renderHere(req Request, fetch func(Need) (string, error)) (*Result, error) {
	source, err := tree.Open(req.Root, "")
	if err != nil {
		return nil, err
	}
	patches, err := crd.ParsePatches(req.Patches)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(req.OutDir, 0o700); err != nil {
		return nil, err
	}
	j := &job{
		Request: req, source: source, patches: patches,
		remote: &remote{fetch: fetch, trees: map[Need]*tree.Tree{}},
		name:   path.Clean(filepath.ToSlash(req.Path)),
	}
	if j.Releases != nil {
		return j.releases()
	}
	produce, err := j.choose()
	if err != nil {
		return nil, err
	}
	c := newCollector(j, nil)
	if err := c.finish(produce(c)); err != nil {
		return nil, err
	}
	// A certificate that a template makes anew each time shows in a second render.
	if bundles := c.unconfirmedBundles(); len(bundles) > 0 {
		c = newCollector(j, bundles)
		if err := c.finish(produce(c)); err != nil {
			return nil, err
		}
	}
	return c.result()
}

func (j *job) releases() (*Result, error) {
	found, err := gitops.Find(gitops.Repository{Tree: j.source, Entry: j.name, Scratch: j.OutDir, Limits: j.Limits, Builder: j.kustomize()}, *j.Releases)
	if err != nil {
		return nil, err
	}
	for i, n := range found.NotFollowed {
		found.NotFollowed[i].Reason = printable(yamldoc.Redact(n.Reason))
	}
	return &Result{Releases: found}, nil
}

// choose decides by what is at the path how it is rendered.
func (j *job) choose() (func(*collector) error, error) {
	_, info, err := j.source.Resolve(j.name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("path: %w", err)
	case !info.IsDir() && helm.IsArchive(j.name), j.Form.Of(j.source, j.name) == form.Chart:
		return j.chart, nil
	case !info.IsDir():
		return j.manifest, nil
	case j.Form.Of(j.source, j.name) == form.Kustomization:
		return j.kustomization, nil
	case j.Form == form.OnlyManifests:
		return j.manifests, nil
	}
	names, err := j.source.List(j.name)
	if len(names) == 1 && helm.IsChart(j.source, path.Join(j.name, names[0])) {
		j.name, j.Packaged = path.Join(j.name, names[0]), false
		return j.chart, nil
	}
	return j.manifests, err
}

func (j *job) helm() helm.Renderer {
	return helm.Renderer{Limits: j.Limits, Unpacked: j.Packaged, FetchChart: j.remote.chart}
}

func (j *job) kustomize() kustomize.Builder {
	return kustomize.Builder{Helm: j.helm(), KubeVersion: j.KubeVersion, RemoteBases: j.RemoteBases, FetchGit: j.remote.git, FetchFile: j.remote.file}
}

func (j *job) chart(c *collector) error {
	values, err := j.values()
	if err != nil {
		return err
	}
	release := helm.Release{Name: j.ReleaseName, Namespace: j.Namespace, KubeVersion: j.KubeVersion, Values: values, SecretValues: j.SecretValues, Unknown: j.Unknown}
	if j.Command != nil {
		release.Command = *j.Command
	}
	if j.SwitchOn {
		release.Values = j.helm().SwitchOn(j.source, j.name, release)
	}
	output, err := j.helm().Render(j.source, j.name, release)
	if err != nil {
		return err
	}
	c.chartName, c.chartVersion = output.Name, output.Version
	c.explainNone = func() error {
		advice, hidden := j.helm().Advise(j.source, j.name, release), c.hidden()
		if advice.HasCRDs {
			hidden = SwitchedOff
		}
		if advice.Text == "" && output.SkippedFailure != nil {
			advice.Text = output.SkippedFailure.Error()
		} else if advice.Text == "" {
			advice.Text = j.advisePath()
		}
		return noCRDs(hidden, "the chart %s yields no CRDs with these values; %s", output.Name, advice.Text)
	}
	return j.postRender(c, output.Files)
}

func (j *job) values() (map[string]any, error) {
	var values map[string]any
	for _, name := range j.ChartValuesFiles {
		more, err := helm.ReadValuesFile(j.source, filepath.ToSlash(name))
		if err != nil && (!j.IgnoreMissingValuesFiles || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		values = helmvalues.Merge(values, more)
	}
	return helmvalues.Merge(values, j.Values), nil
}

func (j *job) kustomization(c *collector) (err error) {
	chartHasCRDs := false
	c.explainNone = func() error {
		if chartHasCRDs {
			return noCRDs(SwitchedOff, "%s yields no CRDs, though one of its helmCharts has some; set includeCRDs there, or the value that switches them on", kustomize.FileIn(j.source, j.name))
		}
		return noCRDs(c.hidden(), "%s yields no CRDs; %s", kustomize.FileIn(j.source, j.name), j.advisePath())
	}
	if names, ok := kustomize.PlainFiles(j.source, j.name); ok {
		for _, name := range names {
			data, err := j.source.Read(name)
			if err != nil {
				return err
			}
			c.addFile(origin{file: name, resource: true}, data)
		}
		return nil
	}
	chartHasCRDs, err = j.kustomize().Build(j.source, j.name, func(r kustomize.Resource) {
		c.add(&task{origin: origin{file: r.File, static: r.Static, generated: true}, document: r.Document})
	})
	return err
}

func (j *job) manifest(c *collector) error {
	data, err := j.source.Read(j.name)
	c.addFile(origin{file: j.name, named: true}, data)
	return err
}

func (j *job) manifests(c *collector) error {
	return j.source.Walk(j.name, j.Limits.Files, func(entry tree.Entry) error {
		switch hidden := tree.IsHidden(entry.Name); {
		case hidden && (entry.Info.IsDir() || entry.Err != nil):
			return fs.SkipDir
		case entry.Err != nil && path.Ext(entry.Name) == "":
			return entry.Err // It may have been a folder of CRDs.
		case entry.Info.IsDir():
			return nil
		case path.Ext(entry.Name) == "" && entry.Info.Mode().IsRegular() && entry.Info.Size() <= standin.LongestLink:
			data, err := j.source.Read(entry.Name)
			return cmp.Or(err, standin.CheckFolder(entry.Name, data))
		case !tree.IsManifest(entry.Name):
			return nil
		}
		data, err := j.source.Read(entry.Name)
		c.addFile(origin{file: entry.Name, advice: j.adviseOnTemplate}, data)
		return err
	})
}

// remote gets things from the network through the parent, each of them once.
type remote struct {
	fetch func(Need) (string, error)
	trees map[Need]*tree.Tree
}

func (r *remote) open(need Need, url string) (*tree.Tree, error) {
	if t, ok := r.trees[need]; ok {
		return t, nil
	}
	dir, err := r.fetch(need)
	if err != nil {
		return nil, err
	}
	t, err := tree.Open(dir, kustomize.Redact(url))
	if err == nil {
		r.trees[need] = t
	}
	return t, err
}

func (r *remote) chart(repo, name, version string) (*tree.Tree, error) {
	return r.open(Need{ChartRepo: repo, Chart: name, Version: version}, strings.TrimSuffix(repo, "/")+"/"+name)
}

func (r *remote) git(url, ref string) (*tree.Tree, error) {
	return r.open(Need{GitURL: url, GitRef: ref}, url)
}

func (r *remote) file(url string) ([]byte, error) {
	t, err := r.open(Need{FileURL: url}, url)
	if err != nil {
		return nil, err
	}
	names, err := t.List(".")
	if err != nil {
		return nil, err
	}
	if len(names) != 1 {
		return nil, fmt.Errorf("%s is not one file", t.Show("."))
	}
	return t.Read(names[0])
}
