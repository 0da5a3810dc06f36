package git

import (
	"strings"
	"testing"

	"github.com/crdsync/crdsync/source/internal/fetch"
)

func TestNewRemote(t *testing.T) {
	for text, want := range map[string]struct{ shown, path string }{
		"git@example.com:team/repo.git":       {"ssh://example.com/team/repo.git", "team/repo.git"},
		"example.com:/srv/repo":               {"ssh://example.com/srv/repo", "/srv/repo"},
		"ssh://git@example.com:2222/~me/repo": {"ssh://example.com:2222/~me/repo", "~me/repo"},
		"https://example.com/My%20Team/repo/": {"https://example.com/My%20Team/repo", "/My Team/repo"},
	} {
		if r, err := newRemote(fetch.Env{}, text); err != nil || r.String() != want.shown || r.path != want.path {
			t.Errorf("%s: got %v with path %q, %v; want %v", text, r.url, r.path, err, want)
		}
	}
	for _, text := range []string{"file:///repo", "file://host/repo", "git://example.com/repo", "/repo", ""} {
		if _, err := ParseURL(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"git@example.com:a/b.git", "ssh://git@example.com:22/a", "https://user:pass@example.com/a?k=v", "a:b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := newRemote(fetch.Env{}, text)
		if err != nil {
			return
		}
		authority, _, _ := strings.Cut(strings.TrimPrefix(r.String(), r.url.Scheme+"://"), "/")
		if strings.Contains(authority, "@") || strings.ContainsAny(r.String(), "?\n\x1b") {
			t.Errorf("%q is shown as %q", text, r)
		}
	})
}
