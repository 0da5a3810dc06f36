package reconcile

import (
	"testing"

	"github.com/crdsync/crdsync/config"
)

func TestNormalize(t *testing.T) {
	src := config.Source{Git: &config.Git{URL: "https://git.example.com:30443/crds", Ref: "abc1235"}}
	for name, c := range map[string]struct {
		before, after string
		same          bool
	}{
		"a client's port is no news":          {"read tcp 10.0.0.1:41234->10.0.0.2:443: reset", "read tcp 10.0.0.1:50001->10.0.0.2:443: reset", true},
		"nor is another address of a host":    {"dial tcp 192.0.2.3:443: timeout", "dial tcp 192.0.2.14:443: timeout", true},
		"nor is a temporary name":             {"write /cache/tmp/work-2871093/a: no space", "write /cache/tmp/work-93117265/a: no space", true},
		"nor is a request's ID":               {"denied (0b6e7c1e-1f2a-4c3d-9e8f-a1b2c3d4e5f6)", "denied (7d1aa0c2-77aa-4b10-8c21-0f9e8d7c6b5a)", true},
		"nor is the time":                     {"current time 2026-01-01T10:00:01Z is after", "current time 2026-01-01T11:20:59Z is after", true},
		"another status is news":              {"the server answered 502", "the server answered 503", false},
		"another version is":                  {"no version 1.2.3", "no version 1.2.4", false},
		"another cause is":                    {"dial tcp 192.0.2.3:443: timeout", "dial tcp 192.0.2.3:443: refused", false},
		"a commit that the user corrected is": {"no commit abc1234", "no commit abc1235", false},
		"a port that the user corrected is":   {"git.example.com:30444 is down", "git.example.com:30443 is down", false},
	} {
		t.Run(name, func(t *testing.T) {
			if before, after := Normalize(src, c.before), Normalize(src, c.after); (before == after) != c.same {
				t.Errorf("got %q and %q", before, after)
			}
		})
	}
}
