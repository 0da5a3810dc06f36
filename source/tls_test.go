package source

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

// newCertificate returns a certificate for loopback that is its own authority,
// as the keys of a Secret and as a server's settings.
func newCertificate(t *testing.T) (files, *tls.Config) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.DNSNames = []string{"localhost"}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificate)
	keys := files{"ca.crt": string(certificate), "tls.crt": string(certificate), "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))}
	return keys, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, ClientCAs: pool, MinVersion: tls.VersionTLS13}
}

func TestPrivateCAAndClientCertificate(t *testing.T) {
	keys, settings := newCertificate(t)
	settings.ClientAuth = tls.RequireAndVerifyClientCert
	for name, s := range everyTransport(t, server.WithTLS(settings)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantFailure(t, newLoader(t), s.src, "under ca.crt")
			s.src.Auth = authDir(t, files{"ca.crt": keys["ca.crt"]})
			wantFailure(t, newLoader(t), s.src)
			s.src.Auth = authDir(t, keys)
			wantCRDs(t, newLoader(t), s.src, "apples")
			s.src.Auth = authDir(t, files{"caFile": keys["ca.crt"], "certFile": keys["tls.crt"], "keyFile": keys["tls.key"]})
			wantCRDs(t, newLoader(t), s.src, "apples")
		})
	}
}

func TestOnlyTheRegistrysTokenServiceGetsTheClientCertificate(t *testing.T) {
	keys, demanding := newCertificate(t)
	asking := demanding.Clone()
	demanding.ClientAuth, asking.ClientAuth = tls.RequireAndVerifyClientCert, tls.RequestClientCert
	registry, packed := server.NewRegistry(t, server.WithTLS(demanding)), chart(t, "1.0.0", "apples")
	registry.PushChart("charts/shop", "1.0.0", packed)

	// The storage names itself as a token service.
	storage := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		equal(t, "certificates shown at "+r.URL.Path, len(r.TLS.PeerCertificates), 0)
		switch {
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token": "for-storage"}`)
		case r.Header.Get("Authorization") == "Bearer for-storage":
			_, _ = w.Write(packed)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="storage"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}), server.WithTLS(asking))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/blobs/") {
			next = http.RedirectHandler(strings.Replace(storage.BaseURL(), "127.0.0.1", "localhost", 1)+"/layer", http.StatusTemporaryRedirect)
		}
		next.ServeHTTP(w, r)
	})
	demandToken(t, registry, true, server.WithTLS(demanding))

	src := inRegistry(registry, "")
	src.Auth = authDir(t, keys)
	wantCRDs(t, newLoader(t), src, "apples")
	equal(t, "requests for the storage's token", storage.Count("/token"), 1)
}

func TestRedirectFromTLS(t *testing.T) {
	keys, settings := newCertificate(t)
	settings.ClientAuth = tls.RequestClientCert
	secure, plain := server.NewChartRepo(t, server.WithTLS(settings)), server.NewChartRepo(t)
	secure.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		equal(t, "certificates shown to another host", len(r.TLS.PeerCertificates), 0)
		next.ServeHTTP(w, r)
	})
	through := func(storage *server.ChartRepo) config.Source {
		front := server.New(t, http.RedirectHandler(storage.Put("crd.yaml", []byte(crd("apples"))), http.StatusFound), server.WithTLS(settings))
		return config.Source{HTTP: &config.HTTP{URL: front.BaseURL()}, Auth: authDir(t, keys)}
	}
	wantCRDs(t, newLoader(t), through(secure), "apples")
	wantFailure(t, newLoader(t), through(plain), "from HTTPS to plain HTTP")
}

// The names below exist only for the proxy, since loopback is never proxied.
func TestProxyAndInsecureRegistry(t *testing.T) {
	servers := everyTransport(t)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Host = servers[r.In.URL.Hostname()[:len(r.In.URL.Hostname())-len(".invalid")]].Host
	}}
	proxy := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Setenv("HTTP_PROXY", "http://robot:"+token+"@"+proxy.Host)
	t.Setenv("HTTPS_PROXY", "http://robot:"+token+"@"+proxy.Host)

	l := newLoader(t)
	wantCRDs(t, l, config.Source{Git: &config.Git{URL: "http://git.invalid/repo.git"}}, "apples")
	wantCRDs(t, l, config.Source{Helm: &config.Helm{URL: "http://helm.invalid", Chart: "shop"}}, "apples")
	wantCRDs(t, l, config.Source{HTTP: &config.HTTP{URL: "http://http.invalid/crd.yaml"}}, "apples")

	src := config.Source{OCI: &config.OCI{URL: "oci://oci.invalid/charts/shop"}}
	wantNone(t, wantFailure(t, l, src), token)
	equal(t, "plain requests to the registry", servers["oci"].Count(""), 0)
	src.Insecure = true
	wantCRDs(t, l, src, "apples")
}
