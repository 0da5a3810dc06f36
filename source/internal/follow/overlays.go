package follow

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/yamldoc"
)

const fluxKustomizations = "kustomize.toolkit.fluxcd.io"

// overlays is what a folder's kustomizations, and Flux's, do to its objects
// before the cluster gets them. crdsync builds none, so it assumes that each may apply to any object.
type overlays struct {
	// patches holds each file's patches as text.
	patches map[string]string
	// namespaces are by folder.
	namespaces map[string]string
	// These name a file with a Flux Kustomization that has the setting.
	postBuild, targetNamespace string
}

func isKustomization(name string) bool {
	return strings.TrimSuffix(path.Base(name), path.Ext(name)) == "kustomization"
}

func (o *overlays) addKustomization(file File) {
	fields := map[string]any{}
	documents, _ := yamldoc.Parse(file.Data) // One that kustomize cannot read changes nothing.
	for _, document := range documents {
		more, _ := document.(map[string]any)
		maps.Copy(fields, more)
	}
	o.addPatches(file.Name, fields)
	o.namespaces[path.Dir(file.Name)], _ = fields["namespace"].(string)
}

func (o *overlays) addFluxKustomization(file string, object *unstructured.Unstructured) {
	spec, _ := object.Object["spec"].(map[string]any)
	o.addPatches(file, spec)
	if spec["postBuild"] != nil {
		o.postBuild = file
	}
	if spec["targetNamespace"] != nil {
		o.targetNamespace = file
	}
}

func (o *overlays) addPatches(file string, fields map[string]any) {
	text, _ := json.Marshal([]any{fields["patches"], fields["patchesStrategicMerge"], fields["patchesJson6902"], fields["replacements"]})
	o.patches[file] += string(text)
}

// namespaceAround returns that of the nearest kustomization above a file, or "".
func (o *overlays) namespaceAround(name string) string {
	for name != "." && o.namespaces[name] == "" {
		name = path.Dir(name)
	}
	return o.namespaces[name]
}

const useBuild = "point follow.path at the output of kustomize build, or of flux build kustomization"

// check refuses an object that a kustomization may change.
func (o *overlays) check(found *manifest) error {
	for _, file := range slices.Sorted(maps.Keys(o.patches)) {
		if found.object.GroupVersionKind().Group != "" && strings.Contains(o.patches[file], found.object.GetKind()) {
			return fmt.Errorf("%s patches objects of its kind; %s", file, useBuild)
		}
	}
	if o.targetNamespace != "" && found.lacksNamespace {
		return fmt.Errorf("it has no namespace, and %s has a targetNamespace; give it one, or %s", o.targetNamespace, useBuild)
	}
	if o.postBuild != "" && strings.Contains(fmt.Sprint(found.object.Object), "${") {
		return fmt.Errorf("it has a variable that postBuild in %s may replace; %s", o.postBuild, useBuild)
	}
	return nil
}

// patch is one of kustomize's.
type patch struct {
	Patch, Path string
	Target      *struct{ Group, Kind, Name string }
}

func mayPatchCRDs(patches []patch) bool {
	const kind = "CustomResourceDefinition"
	return slices.ContainsFunc(patches, func(p patch) bool {
		if p.Target == nil {
			return p.Path != "" || strings.Contains(p.Patch, kind)
		}
		// A CRD's name has a dot, which a plain word cannot match.
		plainName := p.Target.Name != "" && regexp.QuoteMeta(p.Target.Name) == p.Target.Name
		return selects(p.Target.Kind, kind) && selects(p.Target.Group, "apiextensions.k8s.io") && !plainName
	})
}

// selects takes a field of a patch's target as kustomize does: as a whole regular expression.
func selects(field, text string) bool {
	matched, err := regexp.MatchString("^(?:"+field+")$", text)
	return field == "" || matched || err != nil
}
