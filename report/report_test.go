package report

import (
	"encoding/json"
	"testing"
)

func TestJSONHasEveryKeyAndNoNull(t *testing.T) {
	for want, r := range map[string]Report{
		`{"cluster":"","error":"","sources":[]}`: {},
		`{"cluster":"","error":"","sources":[{"name":"","version":"","installedVersion":"","revision":"","state":"","error":"","crds":[],"findings":[]}]}`: {
			Sources: []Source{{}},
		},
		`{"cluster":"","error":"","sources":[{"name":"","version":"","installedVersion":"","revision":"","state":"","error":"",` +
			`"crds":[{"name":"","action":"","changes":[]}],` +
			`"findings":[{"code":"","blocking":false,"allowed":false,"crd":"","message":"","count":0,"objects":[],"paths":[],"affected":[]}]}]}`: {
			Sources: []Source{{CRDs: []CRD{{}}, Findings: []Finding{{}}}},
		},
	} {
		if got, err := json.Marshal(r); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}
