package report

import (
	"encoding/json"
	"testing"
)

func TestJSONHasEveryKeyAndNoNull(t *testing.T) {
	for want, r := range map[string]Report{
		`{"error":"","sources":[]}`: {},
		`{"error":"","sources":[{"name":"","version":"","revision":"","state":"","error":"","crds":[],"findings":[]}]}`: {Sources: []Source{{}}},
		`{"error":"","sources":[{"name":"","version":"","revision":"","state":"","error":"","crds":[{"name":"","action":""}],` +
			`"findings":[{"code":"","blocking":false,"allowed":false,"crd":"","message":"","count":0,"objects":[]}]}]}`: {
			Sources: []Source{{CRDs: []CRD{{}}, Findings: []Finding{{}}}},
		},
	} {
		if got, err := json.Marshal(r); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}
