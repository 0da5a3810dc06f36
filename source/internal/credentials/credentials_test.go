package credentials

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"testing"
)

func TestAt(t *testing.T) {
	for name, tt := range map[string]struct {
		given, at string
		sent      bool
	}{
		"another path":            {"https://example.com/a", "https://EXAMPLE.com:443/b", true},
		"an upgrade to TLS":       {"http://example.com", "https://example.com", true},
		"a registry on the host":  {"https://example.com", "oci://example.com/a", true},
		"not a downgrade":         {"https://example.com", "http://example.com", false},
		"not another port":        {"https://example.com", "https://example.com:8443", false},
		"not a subdomain":         {"https://example.com", "https://a.example.com", false},
		"not the host as a user":  {"https://example.com", "https://example.com@example.org", false},
		"not from SSH to the web": {"ssh://example.com", "https://example.com", false},
	} {
		t.Run(name, func(t *testing.T) {
			given, _ := url.Parse(tt.given)
			at, _ := url.Parse(tt.at)
			if sent := (Credentials{Password: "secret"}).GivenFor(given).At(at).Authorization() != ""; sent != tt.sent {
				t.Errorf("sent is %t", sent)
			}
		})
	}
}

func TestPassphraseIsNoPassword(t *testing.T) {
	c, err := FromData("test", map[string][]byte{"identity": []byte("key")}, map[string][]byte{"password": []byte("phrase")})
	if err != nil || c.Passphrase != "phrase" || c.Authorization() != "" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestAPasswordIsTheSameHoweverItWasSaved(t *testing.T) {
	for name, saved := range map[string]string{
		"with a final newline":    "pw\n",
		"with a byte-order mark":  "\ufeffpw\r\n",
		"as UTF-16 by PowerShell": "\xff\xfep\x00w\x00\r\x00\n\x00",
	} {
		if c, err := FromData("a test", map[string][]byte{"username": []byte("me"), "password": []byte(saved)}); err != nil || c.Password != "pw" {
			t.Errorf("%s: got %q, %v", name, c.Password, err)
		}
	}
}

func TestRedact(t *testing.T) {
	var r Redactor
	r.Hide("", `a "b"/c`)
	for text, want := range map[string]string{
		`Get "https://u:p@example.com/a?k=v&l=w": refused`:          `Get "https://example.com/a": refused`,
		`see https://example.com/a?k=v; did you mean "a"?`:          `see https://example.com/a; did you mean "a"?`,
		`a "b"/c, a \"b\"/c, a+%22b%22%2Fc and a%20%22b%22%2Fc`:     `***, ***, *** and ***`,
		"oci://example.com/a@sha256:00 stays, and \x1b[2J does not": "oci://example.com/a@sha256:00 stays, and \ufffd[2J does not",
	} {
		err := r.Redact(fmt.Errorf("%s%.0w", text, io.EOF))
		if err.Error() != want || !errors.Is(err, io.EOF) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}
