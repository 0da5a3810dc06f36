package daemon

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
)

// keyPair is the certificate in a folder.
type keyPair struct {
	dir  string
	log  *zap.Logger
	last atomic.Pointer[tls.Certificate]
}

// current reads the files for each connection, of which an API server makes few.
// While only one of the two has been replaced, the last pair stays in use.
func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(k.dir, corev1.TLSCertKey), filepath.Join(k.dir, corev1.TLSPrivateKeyKey))
	if err == nil {
		k.last.Store(&pair)
		return &pair, nil
	}
	err = fmt.Errorf("reading --admission-certs %s: %w; it needs a tls.crt and a tls.key in PEM that belong together", k.dir, err)
	if last := k.last.Load(); last != nil {
		k.log.Warn("the last certificate stays in use", zap.Error(err))
		return last, nil
	}
	return nil, err
}
