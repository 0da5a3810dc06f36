package render

import (
	"fmt"
	"strings"
	"testing"
)

func TestYAMLErrorsQuoteNoValue(t *testing.T) {
	for fault, line := range map[string]string{
		"an alias without an anchor":   "password: *hunter2",
		"an anchor that holds itself":  "password: &hunter2 [*hunter2]",
		"a value that misfits its tag": "password: !!int hunter2",
		"a key that is a mapping":      "password: {{hunter2}}",
		"a key that is null":           "~: hunter2",
	} {
		for place, source := range map[string]files{
			"a manifest":                 {"a.yaml": widget + line},
			"a chart's own values":       showing("x").with(files{"values.yaml": line}),
			"a kustomization":            base.with(kustomization("resources: [a.yaml]\n" + line)),
			"a kustomization's resource": base.with(kustomization("resources: [a.yaml, b.yaml]\nnamespace: x")).with(files{"b.yaml": configMap + line}),
			"a kustomization's patch":    base.with(kustomization("resources: [a.yaml]\npatches: [{patch: '" + line + "'}]")),
		} {
			t.Run(fault+" in "+place, func(t *testing.T) {
				t.Parallel()
				// Kustomize passes over some of these faults in an object that is not a CRD.
				_, err := Run(t.Context(), scenario{files: source}.request(t))
				if err == nil && source["b.yaml"] == "" || strings.Contains(fmt.Sprint(err), "hunter2") {
					t.Errorf("got %v, want an error without the value", err)
				}
			})
		}
	}
}
