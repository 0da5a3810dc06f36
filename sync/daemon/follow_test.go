package daemon

import (
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestWatchesNoticeOnlyWhatFollowingReads(t *testing.T) {
	const (
		release = "{kind: HelmRelease, metadata: {generation: 2}, spec: {values: {a: 1}}, status: {observedGeneration: 1}}"
		chart   = "{kind: HelmChart, metadata: {generation: 2}, status: {observedGeneration: 1, artifact: {revision: 1.0.0}}}"
		app     = "{kind: Application, metadata: {generation: 2}, status: {sync: {revision: 1.0.0, status: OutOfSync}}}"
	)
	for name, c := range map[string]struct {
		object, patch string
		noticed       bool
	}{
		"a release's values count":          {release, "spec: {values: {a: 2}}", true},
		"its progress does not":             {release, "status: {observedGeneration: 2, history: [{}]}", false},
		"a new artifact counts":             {chart, "status: {artifact: {revision: 1.1.0}}", true},
		"so does a status that catches up":  {chart, "status: {observedGeneration: 2}", true},
		"so does stalling":                  {chart, "status: {conditions: [{type: Stalled, status: 'True'}]}", true},
		"a turn of the controller does not": {chart, "status: {artifact: {lastUpdateTime: now}, conditions: [{type: Reconciling, status: 'True'}]}", false},
		"an Application's revision counts":  {app, "status: {sync: {revision: 1.1.0}}", true},
		"so does what it was compared to":   {app, "status: {sync: {comparedTo: {source: {chart: other}}}}", true},
		"its health and generation do not":  {app, "{metadata: {generation: 3}, status: {health: {status: Healthy}, sync: {status: Synced}}}", false},
	} {
		t.Run(name, func(t *testing.T) {
			if noticed := keptOf(t, c.object, "{}").digest != keptOf(t, c.object, c.patch).digest; noticed != c.noticed {
				t.Errorf("noticed: %t, want %t", noticed, c.noticed)
			}
		})
	}
}

func keptOf(t *testing.T, object, patch string) *keptObject {
	t.Helper()
	must := func(data []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var patched unstructured.Unstructured
	must(nil, patched.UnmarshalJSON(must(jsonpatch.MergePatch(must(yaml.YAMLToJSON([]byte(object))), must(yaml.YAMLToJSON([]byte(patch)))))))
	kept, err := summarize(&patched)
	must(nil, err)
	return kept.(*keptObject)
}
