package helmcli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// The files are included as they are, so that nothing in a CRD is taken for a template.
const includeAll = `{{ range $path, $_ := .Files.Glob "templated/*" }}
---
{{ $.Files.Get $path }}
{{ end }}`

// WriteChart fills a folder with a chart that has just the CRDs of the installed revision. complete is as for shipped.Finder.Of.
func (r *Release) WriteChart(ctx context.Context, dir string) (complete bool, err error) {
	if r.current == nil {
		return false, fmt.Errorf(`there is no Helm release %s; "helm list -A" shows them, and the form is helm://NAMESPACE/NAME`, r)
	}
	crds, complete, err := r.finder.Of(ctx, r.current)
	if err != nil {
		return false, fmt.Errorf("the Helm release %s: %w", r, err)
	}
	metadata, err := json.Marshal(map[string]string{"apiVersion": "v2", "name": r.current.Chart.Metadata.Name, "version": r.current.Chart.Metadata.Version})
	files := map[string][]byte{"Chart.yaml": metadata, "templates/crds.yaml": []byte(includeAll)}
	for i, name := range slices.Sorted(maps.Keys(crds)) {
		folder := "crds"
		if crds[name].Templated {
			folder = "templated"
		}
		files[fmt.Sprintf("%s/%d.json", folder, i)] = crds[name].JSON
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return complete, err
}
