package credentials

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/google/go-containerregistry/pkg/authn"
)

// A user name or a parameter this long may be a token. Hiding shorter ones
// would blank out ordinary words.
const shortestToken = 12

var (
	userInfo = regexp.MustCompile(`(://)[^/\s"]*@`)
	query    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*[^\s":;,.)]`)
)

// Redactor removes credentials from errors, which may quote a server that
// echoes them. The zero value is ready, and safe for concurrent use.
type Redactor struct {
	mu      sync.Mutex
	secrets map[string]bool
}

// Hide adds secrets, as they are and as URLs and Go's errors would quote them.
func (r *Redactor) Hide(secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.secrets == nil {
		r.secrets = map[string]bool{}
	}
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), quoted[1 : len(quoted)-1]} {
			r.secrets[form] = true
		}
	}
	delete(r.secrets, "")
}

// HideLogin adds the secret parts of a login.
func (r *Redactor) HideLogin(login authn.AuthConfig) {
	r.Hide(login.Password, login.IdentityToken, login.RegistryToken)
	if login.Username != "" || login.Password != "" {
		r.Hide(basic(login.Username, login.Password))
	}
	if login.Password == "" || len(login.Username) >= shortestToken {
		r.Hide(login.Username)
	}
}

// HideURL adds a URL's password and query.
func (r *Redactor) HideURL(u *url.URL) {
	if password, ok := u.User.Password(); ok {
		r.HideLogin(authn.AuthConfig{Username: u.User.Username(), Password: password})
	}
	if u.RawQuery != "" {
		r.Hide("?" + u.RawQuery)
	}
	parameters := u.Query()
	parameters.Del("service") // This one belongs to the Git and registry protocols, and is no secret.
	for _, values := range parameters {
		r.Hide(slices.DeleteFunc(values, func(value string) bool { return len(value) < shortestToken })...)
	}
}

// Redact returns err without the secrets, the user and query of any URL, and
// control characters.
func (r *Redactor) Redact(err error) error {
	if err == nil {
		return nil
	}
	r.mu.Lock()
	secrets := slices.SortedFunc(maps.Keys(r.secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	r.mu.Unlock()

	text := query.ReplaceAllString(userInfo.ReplaceAllString(err.Error(), "$1"), "$1")
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "***")
	}
	text = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, strings.NewReplacer(pairs...).Replace(text))
	return &redactedError{text, err}
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }

// Is takes the place of Unwrap, which would hand out the original text.
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }

// Display returns a URL without its user, query and fragment.
func Display(u *url.URL) string {
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}
