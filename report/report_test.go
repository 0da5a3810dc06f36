package report

import (
	"encoding/json"
	"testing"
)

func TestJSONHasEveryKeyAndNoNull(t *testing.T) {
	const releases = `"releases":{"found":0,"checked":0,"withoutCRDs":0,"notFollowed":0,"failed":0}}`
	for want, r := range map[string]Report{
		`{"cluster":"","error":"","sources":[],` + releases: {},
		`{"cluster":"","error":"","sources":[{"name":"","version":"","installedVersion":"","revision":"","state":"","error":"","crds":[],"findings":[]}],` + releases: {
			Sources: []Source{{}},
		},
		`{"cluster":"","error":"","sources":[{"name":"","version":"","installedVersion":"","revision":"","state":"","error":"",` +
			`"crds":[{"name":"","action":"","changes":[]}],` +
			`"findings":[{"code":"","blocking":false,"allowed":false,"crd":"","message":"","count":0,"objects":[],"paths":[],"affected":[]}]}],` + releases: {
			Sources: []Source{{CRDs: []CRD{{}}, Findings: []Finding{{}}}},
		},
	} {
		if got, err := json.Marshal(r); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}
