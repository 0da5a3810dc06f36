package version

import (
	"slices"
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	for name, tt := range map[string]struct{ want, published, chosen, wantError string }{
		"versions compare as numbers":                {"", "1.9.0 1.10.0", "1.10.0", ""},
		"a tag that exists is exact":                 {"1.2", "v1.2 1.2.5", "v1.2", ""},
		"any other is a range":                       {"1.2", "1.2.4 1.2.5 1.3.0", "1.2.5", ""},
		"the very text wins over one with a v":       {"v1.0.0", "1.0.0 v1.0.0", "v1.0.0", ""},
		"a full version wins over a floating one":    {"", "1.2 1.2.0 1", "1.2.0", ""},
		"a date or a hash is not a version":          {"", "20240101 1234567 1.0.0", "1.0.0", ""},
		"the later build wins":                       {"1.x", "1.3.0_up9 1.3.0_up10 1.3.0", "1.3.0_up10", ""},
		"pre-releases are left out":                  {">=1", "1.0.0 2.0.0-rc.1", "1.0.0", ""},
		"unless they are asked for":                  {">=1.0.0-0", "1.0.0 2.0.0-rc.1", "2.0.0-rc.1", ""},
		"a v before a word is part of it":            {"alpha", "valpha", "", `did you mean "valpha"?`},
		"only pre-releases":                          {"", "2.0.0-rc.1", "", "only pre-releases"},
		"nothing is semver":                          {"", "latest", "", "name one exactly"},
		"nothing is published":                       {"1.0.0", "", "", "no versions"},
		"a version that is missing names a near one": {"1.2.4", "1.2.3 3.0.0", "", `highest is "3.0.0"; did you mean "1.2.3"?`},
	} {
		t.Run(name, func(t *testing.T) {
			published := strings.Fields(tt.published)
			for range 2 {
				chosen, err := Select(tt.want, published)
				if chosen != tt.chosen || (err != nil) != (tt.wantError != "") || err != nil && !strings.Contains(err.Error(), tt.wantError) {
					t.Errorf("Select(%q, %q) = %q, %v; want %q, %q", tt.want, published, chosen, err, tt.chosen, tt.wantError)
				}
				slices.Reverse(published)
			}
		})
	}
}
