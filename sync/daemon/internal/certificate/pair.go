package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	lifetime    = 365 * 24 * time.Hour
	renewBefore = lifetime / 3
	// clockSkew is how far an API server's clock may be behind.
	clockSkew = time.Hour
)

// pair is a certificate with its key. It signs itself, so trusting it trusts nothing else.
type pair struct {
	*x509.Certificate
	// files has the PEM of both, as tls.crt and tls.key.
	files map[string][]byte
}

func parse(files map[string][]byte) (*pair, error) {
	parsed, err := tls.X509KeyPair(files[corev1.TLSCertKey], files[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	return &pair{parsed.Leaf, files}, nil
}

func issue(hosts []string, now time.Time) (*pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "crdsync"}, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificatePEM, err := cert.EncodeCertificates(&x509.Certificate{Raw: signed})
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	return parse(map[string][]byte{corev1.TLSCertKey: certificatePEM, corev1.TLSPrivateKeyKey: keyPEM})
}

// isGood reports whether the certificate is valid for all the hosts at a time.
func (p *pair) isGood(hosts []string, at time.Time) bool {
	return at.Before(p.NotAfter) && !slices.ContainsFunc(hosts, func(host string) bool { return p.VerifyHostname(host) != nil })
}

func (p *pair) writeTo(dir string) error {
	for _, name := range []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey} {
		if err := os.WriteFile(filepath.Join(dir, name), p.files[name], 0o600); err != nil {
			return err
		}
	}
	return nil
}
