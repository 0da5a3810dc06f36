package follow

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"

	"github.com/crdsync/crdsync/internal/helmvalues"
)

type appHelm struct {
	ReleaseName, Namespace, KubeVersion string
	SkipCrds, IgnoreMissingValueFiles   bool
	ValueFiles                          []string
	Values                              string
	ValuesObject                        map[string]any
	Parameters                          []struct {
		Name, Value string
		ForceString bool
	}
	FileParameters []struct{ Name, Path string }
}

// appValues are the values of one source of an Application.
type appValues struct {
	Reader
	app    application
	source appSource
	origin Origin
}

// merge follows the helm command that Argo CD runs: files, inline values, and then parameters.
func (v appValues) merge(ctx context.Context) (map[string]any, error) {
	settings := v.source.Helm
	files, err := v.valueFiles(ctx)
	if err != nil {
		return nil, err
	}
	if settings.ValuesObject == nil {
		files = append(files, File{"helm.values", []byte(settings.Values)})
	}
	var merged map[string]any
	for _, file := range files {
		values, err := helmvalues.Parse(file.Data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		merged = helmvalues.Merge(merged, values)
	}
	merged = helmvalues.Merge(merged, settings.ValuesObject)
	for _, p := range settings.Parameters {
		set := strvals.ParseInto
		if p.ForceString {
			set = strvals.ParseIntoString
		}
		if set(p.Name+"="+escapeCommas(v.expand(p.Value)), merged) != nil { // The parser's error would quote the value.
			return nil, fmt.Errorf("helm.parameters: %s is not one that --set takes; correct its name or its value", p.Name)
		}
	}
	for _, p := range settings.FileParameters {
		found, err := v.find(ctx, p.Path)
		if err != nil {
			return nil, err
		}
		if len(found) != 1 || strvals.ParseLiteralInto(p.Name+"="+string(found[0].Data), merged) != nil {
			return nil, fmt.Errorf("helm.fileParameters: %s cannot be set from %s; check that the file exists", p.Name, p.Path)
		}
	}
	return merged, nil
}

var comma = regexp.MustCompile(`\\?,`)

// escapeCommas leaves only {a,b} to be a list.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return comma.ReplaceAllString(value, `\,`)
}

// valueFiles returns each file once. A file that is named exactly keeps that place
// in the order, even if a glob matches it too.
func (v appValues) valueFiles(ctx context.Context) ([]File, error) {
	var all []File
	named, seen := map[string]bool{}, map[string]bool{}
	for _, name := range v.source.Helm.ValueFiles {
		refSource, inner := v.locate(name)
		named[refSource+":"+inner] = true
	}
	for _, name := range v.source.Helm.ValueFiles {
		found, err := v.find(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && !v.source.Helm.IgnoreMissingValueFiles {
			return nil, fmt.Errorf("helm.valueFiles: %s does not exist; correct it, or set ignoreMissingValueFiles", name)
		}
		refSource, inner := v.locate(name)
		for _, file := range found {
			if key := refSource + ":" + file.Name; !seen[key] && (file.Name == inner || !named[key]) {
				all, seen[key] = append(all, file), true
			}
		}
	}
	return all, nil
}

// locate returns the ref of the source that has a file, if it is another, and the path from its root.
func (v appValues) locate(name string) (refSource, inner string) {
	first, rest, _ := strings.Cut(name, "/")
	if ref, ok := strings.CutPrefix(first, "$"); ok && v.refSource(ref) >= 0 {
		return ref, path.Clean(strings.TrimLeft(v.expand(rest), "/"))
	}
	if name = v.expand(name); !path.IsAbs(name) && v.source.Chart == "" {
		name = path.Join(v.source.Path, name)
	}
	return "", path.Clean(strings.TrimLeft(name, "/"))
}

func (v appValues) refSource(ref string) int {
	return slices.IndexFunc(v.app.Spec.all(), func(s appSource) bool { return s.Ref == ref && ref != "" })
}

func (v appValues) find(ctx context.Context, name string) ([]File, error) {
	if strings.Contains(name, "://") {
		return nil, unfollowable("it reads values from a URL; %s, with valuesFiles of its own", ownLocator)
	}
	refSource, inner := v.locate(name)
	if refSource == "" {
		return v.Files(ctx, v.origin, inner)
	}
	origin, err := v.applicationOrigin(v.app, v.refSource(refSource))
	if err != nil {
		return nil, err
	}
	return v.Files(ctx, origin, inner)
}

// expand fills in https://argo-cd.readthedocs.io/en/stable/user-guide/build-environment/.
func (v appValues) expand(text string) string {
	revision := cmp.Or(v.origin.Pin, v.source.TargetRevision)
	if v.origin.Helm != nil {
		revision = v.origin.Helm.Version
	}
	variables := map[string]string{
		"$":                                 "$",
		"ARGOCD_APP_NAME":                   v.app.Metadata.Name,
		"ARGOCD_APP_NAMESPACE":              v.app.Spec.Destination.Namespace,
		"ARGOCD_APP_PROJECT_NAME":           v.app.Spec.Project,
		"ARGOCD_APP_REVISION":               revision,
		"ARGOCD_APP_REVISION_SHORT":         revision[:min(len(revision), 7)],
		"ARGOCD_APP_REVISION_SHORT_8":       revision[:min(len(revision), 8)],
		"ARGOCD_APP_SOURCE_PATH":            v.source.Path,
		"ARGOCD_APP_SOURCE_REPO_URL":        v.source.RepoURL,
		"ARGOCD_APP_SOURCE_TARGET_REVISION": v.source.TargetRevision,
	}
	return os.Expand(text, func(name string) string { return variables[name] })
}
