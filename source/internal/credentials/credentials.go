// Package credentials reads credentials, ties them to a host, and keeps them
// out of errors.
package credentials

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/crdsync/crdsync/internal/charset"
)

// Credentials are for one host. The zero value is anonymous.
type Credentials struct {
	// From names their origin in errors, like "Secret flux-system/charts".
	From string

	Username, Password, BearerToken string
	// CA is trusted beside the system's authorities, for every host.
	CA          []byte
	Certificate *tls.Certificate

	// InsecureSkipTLSVerify and forAllHosts come only from a helm command.
	InsecureSkipTLSVerify, forAllHosts bool

	Identity, KnownHosts []byte
	Passphrase           string

	// registries come from a Docker config, which names their hosts itself.
	registries map[string]authn.AuthConfig
	scope      *url.URL
}

// keys are those of Flux's Secrets. The last three are its older names.
var keys = []string{
	"username", "password", "bearerToken", "identity", "known_hosts", ".dockerconfigjson", ".dockercfg",
	"ca.crt", "tls.crt", "tls.key", "caFile", "certFile", "keyFile",
}

// FromData reads the data of Secrets. Where several have a key, the last wins.
func FromData(from string, secrets ...map[string][]byte) (Credentials, error) {
	data := map[string][]byte{}
	for _, secret := range secrets {
		maps.Copy(data, secret)
	}
	// Editors and echo add a final newline, which is never part of a credential.
	text := func(key string) string {
		return strings.TrimRight(string(charset.ToUTF8(data[key])), "\r\n")
	}
	if !slices.ContainsFunc(keys, func(key string) bool { return text(key) != "" }) {
		return Credentials{}, fmt.Errorf("%s holds no credentials; its keys have to be among %s", from, strings.Join(keys[:len(keys)-3], ", "))
	}
	c := Credentials{
		From: from, Username: text("username"), Password: text("password"), BearerToken: text("bearerToken"),
		Identity: []byte(text("identity")), KnownHosts: []byte(text("known_hosts")),
	}
	if len(c.Identity) > 0 {
		c.Passphrase, c.Password, c.Username = c.Password, "", ""
	}
	if strings.ContainsAny(c.Username+c.Password+c.BearerToken, "\x00\r\n") {
		return Credentials{}, fmt.Errorf("%s: username, password and bearerToken each have to be one line of UTF-8", from)
	}
	err := c.setTLS(cmp.Or(text("ca.crt"), text("caFile")), cmp.Or(text("tls.crt"), text("certFile")), cmp.Or(text("tls.key"), text("keyFile")))
	if err == nil {
		c.registries, err = parseDockerConfig(text(".dockerconfigjson"), text(".dockercfg"))
	}
	if err != nil {
		return Credentials{}, fmt.Errorf("%s: %w", from, err)
	}
	return c, nil
}

func (c *Credentials) setTLS(ca, certificate, key string) error {
	if c.CA = []byte(ca); ca != "" && !x509.NewCertPool().AppendCertsFromPEM(c.CA) {
		return errors.New("ca.crt holds no PEM certificate")
	}
	if certificate == "" && key == "" {
		return nil
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return errors.New("tls.crt and tls.key have to be a PEM certificate and its private key")
	}
	c.Certificate = &pair
	return nil
}

// FromDir reads a folder that has a file for each key.
func FromDir(dir string) (Credentials, error) {
	// A mounted Secret is rotated by swapping this link; follow it once, to read one version.
	current, err := filepath.EvalSymlinks(filepath.Join(dir, "..data"))
	if err != nil {
		current = dir
	}
	if _, err := os.ReadDir(current); err != nil {
		return Credentials{}, fmt.Errorf("reading auth.dir: %w", err)
	}
	data := map[string][]byte{}
	for _, key := range keys {
		if data[key], err = os.ReadFile(filepath.Join(current, key)); err != nil && !os.IsNotExist(err) {
			return Credentials{}, fmt.Errorf("reading auth.dir: %w", err)
		}
	}
	return FromData("the folder "+dir, data)
}

// GivenFor ties the credentials to the host of a URL. Until then they are sent to none.
func (c Credentials) GivenFor(u *url.URL) Credentials {
	c.scope = u
	return c
}

// At returns what may be used at a URL. At the host that they were given for that
// is everything, unless the URL drops TLS. Elsewhere it is only the CA, the known
// hosts, and the Docker logins, which name their own hosts.
func (c Credentials) At(u *url.URL) Credentials {
	if c.scope != nil && (c.forAllHosts || sameHost(c.scope, u)) && (u.Scheme != "http" || c.scope.Scheme == "http") {
		return c
	}
	return Credentials{From: c.From, CA: c.CA, KnownHosts: c.KnownHosts, registries: c.registries}
}

func sameHost(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		usual := map[string]string{"http": "80", "https": "443", "oci": "443", "ssh": "22"}
		if u.Port() == usual[u.Scheme] {
			return ""
		}
		return u.Port()
	}
	return strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b) && (a.Scheme == "ssh") == (b.Scheme == "ssh")
}

// Authorization returns the value of an HTTP Authorization header, or "".
func (c Credentials) Authorization() string {
	switch {
	case c.BearerToken != "":
		return "Bearer " + c.BearerToken
	case c.Username != "" || c.Password != "":
		return "Basic " + basic(c.Username, c.Password)
	}
	return ""
}

func basic(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}
