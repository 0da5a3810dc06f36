package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/standin"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// inflate renders an entry of helmCharts as `kustomize build --enable-helm` does.
func (f *fileSystem) inflate(t *tree.Tree, dir string, k *types.Kustomization, entry types.HelmChart) ([]byte, error) {
	if entry.NameTemplate != "" {
		return nil, errors.New("nameTemplate may give another name at each render; set releaseName in its place")
	}
	holder, name, err := f.findChart(t, dir, k.HelmGlobals, entry)
	if err != nil {
		return nil, err
	}
	values, err := chartValues(t, dir, entry, holder, name)
	if err != nil {
		return nil, err
	}
	renderer := f.Helm
	renderer.Unpacked = entry.Repo != ""
	output, err := renderer.Render(holder, name, helm.Release{
		Name:        cmp.Or(entry.ReleaseName, "release-name"),
		Namespace:   cmp.Or(entry.Namespace, k.Namespace, "default"),
		KubeVersion: cmp.Or(entry.KubeVersion, f.KubeVersion),
		Command:     helm.Command{APIVersions: entry.ApiVersions},
		Values:      values,
	})
	if err != nil {
		return nil, err
	}
	f.chartHasCRDs = f.chartHasCRDs || output.HasCRDs
	var manifests []byte
	for _, file := range output.Files {
		if file.Static && !entry.IncludeCRDs {
			continue
		}
		if _, err := f.normalize(file.Text, Resource{File: file.Name, Static: file.Static}); err != nil {
			return nil, err
		}
		documents, _ := yamldoc.Parse(file.Text) // Text that does not parse has been checked to hold no CRD.
		if err := cmp.Or(standin.CheckText(file.Name, file.Text), standin.CheckDocuments(file.Name, documents, file.Static)); err != nil {
			return nil, err
		}
		manifests = appendObjects(manifests, documents, entry)
	}
	return manifests, nil
}

func appendObjects(manifests []byte, documents []any, entry types.HelmChart) []byte {
	for object := range crd.Objects(documents) {
		hooks := object.Hooks()
		if skipped := entry.SkipHooks && hooks != nil || entry.SkipTests && slices.Contains(hooks, "test"); !skipped {
			manifests = append(object.AppendJSON(append(manifests, "---\n"...)), '\n')
		}
	}
	return manifests
}

// findChart prefers a copy under chartHome to a download.
func (f *fileSystem) findChart(t *tree.Tree, dir string, globals *types.HelmGlobals, entry types.HelmChart) (*tree.Tree, string, error) {
	if entry.Name == "" {
		return nil, "", errors.New("name is missing")
	}
	home := types.HelmDefaultHome
	if globals != nil {
		home = cmp.Or(globals.ChartHome, home)
	}
	if entry.Repo != "" && entry.Version != "" {
		home = path.Join(home, entry.Name+"-"+entry.Version)
	}
	if name := join(dir, path.Join(home, entry.Name)); entry.Repo == "" || helm.IsChart(t, name) {
		return t, name, nil
	}
	if !helm.IsRepository(entry.Repo) {
		return nil, "", errors.New("repo has to be an https:// or oci:// URL")
	}
	anyVersion := "*"
	if entry.Devel {
		anyVersion = ">=0.0.0-0"
	}
	fetched, err := f.Helm.FetchChart(entry.Repo, entry.Name, cmp.Or(entry.Version, anyVersion))
	return fetched, ".", err
}

func chartValues(t *tree.Tree, dir string, entry types.HelmChart, holder *tree.Tree, chart string) (values map[string]any, err error) {
	switch defaults := path.Join(chart, "values.yaml"); {
	case entry.ValuesFile != "":
		values, err = helm.ReadValuesFile(t, join(dir, entry.ValuesFile))
	case entry.ValuesMerge == "merge" && holder.Has(defaults):
		values, err = helm.ReadValuesFile(holder, defaults)
	}
	if err != nil {
		return nil, err
	}
	switch entry.ValuesMerge {
	case "", "override":
		values = helmvalues.Merge(values, entry.ValuesInline)
	case "merge":
		values = helmvalues.Merge(entry.ValuesInline, values)
	case "replace":
		if len(entry.ValuesInline) > 0 {
			values = entry.ValuesInline
		}
	default:
		return nil, fmt.Errorf("valuesMerge is %q, but has to be merge, override or replace", entry.ValuesMerge)
	}
	for _, name := range entry.AdditionalValuesFiles {
		more, err := helm.ReadValuesFile(t, join(dir, name))
		if err != nil {
			return nil, err
		}
		values = helmvalues.Merge(values, more)
	}
	return values, nil
}
