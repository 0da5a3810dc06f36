package kustomize

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/source/internal/render/tree"
)

var (
	// remoteEntry matches all that kustomize would give to git: a scheme,
	// user@host or a bare github.com. The match ends where the path begins.
	remoteEntry = regexp.MustCompile(`(?i)^(?:[a-z][a-z0-9+.-]*://[^/]*/?|[a-z][a-z0-9-]*@[^:/]*[:/]?|github\.com[:/])`)
	forcedGit   = regexp.MustCompile(`(?i)^git::`)
	bareGitHub  = regexp.MustCompile(`(?i)^github\.com([:/]|$)`)
	userInfo    = regexp.MustCompile(`://[^/]*@`)
	// repositoryEnds are the marks between a repository and a path in it, strongest first.
	repositoryEnds = []*regexp.Regexp{
		regexp.MustCompile(`^((?:.*?/)?_git/[^/]+)(.*)$`),
		regexp.MustCompile(`^(.*?)//(.*)$`),
		regexp.MustCompile(`^(.*?\.git)(/.*|)$`),
	}
	ownerAndName = regexp.MustCompile(`^([^/]*/?[^/]*)(.*)$`)
)

func isRemote(entry string) bool {
	return remoteEntry.MatchString(spellOut(entry))
}

// spellOut removes kustomize's abbreviations from a URL.
func spellOut(entry string) string {
	return bareGitHub.ReplaceAllString(forcedGit.ReplaceAllString(entry, ""), "https://github.com/")
}

// Redact returns a URL without the parts that can hold a credential.
func Redact(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return userInfo.ReplaceAllString(address, "://")
}

func (f *fileSystem) checkAllowed(entry string) error {
	address, _, _ := strings.Cut(spellOut(entry), "?")
	plain, err := url.PathUnescape(address)
	switch {
	case strings.HasPrefix(strings.ToLower(address), "file:"):
		return fmt.Errorf("%s is outside the source, and a render reads nothing there", Redact(address))
	case err != nil || slices.Contains(strings.FieldsFunc(plain, func(r rune) bool { return r == '/' || r == '\\' }), ".."):
		return fmt.Errorf("%s is not a plain URL; write it without .. or broken escapes", Redact(address))
	case !slices.ContainsFunc(f.RemoteBases, func(prefix string) bool { return isUnder(address, spellOut(prefix)) }):
		return fmt.Errorf("%s %w; add a prefix of it to remoteBases to allow that", Redact(address), ErrRemote)
	}
	return nil
}

// isUnder matches whole names only: example.com/org does not allow example.com/org-x.
func isUnder(address, prefix string) bool {
	rest, ok := strings.CutPrefix(address, prefix)
	if ok && strings.Contains(prefix[len(remoteEntry.FindString(prefix)):], "/") {
		rest = strings.TrimPrefix(rest, ".git") // After a host, it would make another host.
	}
	return ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(prefix, "/") || strings.HasSuffix(prefix, ":") && !strings.Contains(prefix, "://"))
}

type gitBase struct{ url, ref, path string }

// A form is what a URL says about the thing that it names.
type form int

const (
	eitherForm form = iota
	gitForm
	fileForm
)

// parseRemote reads an entry by https://github.com/kubernetes-sigs/kustomize/blob/master/examples/remoteBuild.md.
func parseRemote(entry string) (gitBase, form) {
	address, rawQuery, _ := strings.Cut(spellOut(entry), "?")
	query, _ := url.ParseQuery(rawQuery) // Kustomize ignores what is malformed too.
	host := remoteEntry.FindString(address)
	base := gitBase{ref: cmp.Or(query.Get("ref"), query.Get("version"))}
	for _, end := range repositoryEnds {
		if match := end.FindStringSubmatch(address[len(host):]); match != nil {
			base.url, base.path = host+match[1], match[2]
			return base, gitForm
		}
	}
	match := ownerAndName.FindStringSubmatch(address[len(host):])
	base.url, base.path = host+match[1], match[2]
	switch scheme, _, _ := strings.Cut(strings.ToLower(host), "://"); {
	case scheme != "http" && scheme != "https":
		return base, gitForm
	case tree.IsManifest(address):
		return base, fileForm
	default:
		return base, eitherForm
	}
}
