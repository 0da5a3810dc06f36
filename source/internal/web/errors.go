package web

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/crdsync/crdsync/config"
)

// StatusError is a server's refusal. It leaves out the body, where a server
// may echo a credential in any encoding.
type StatusError struct {
	URL  string
	Code int
	// CredentialsFrom is the origin of the credentials that were sent.
	CredentialsFrom string
	// NotSentFrom is the origin of credentials that are not for this host.
	NotSentFrom string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.URL, e.Code, http.StatusText(e.Code))
	switch refused := e.Is(ErrRefused); {
	case refused && e.CredentialsFrom != "":
		return text + " to the credentials from " + e.CredentialsFrom + "; renew them, or remove them if the source is public"
	case refused && e.NotSentFrom != "":
		return text + ", and " + e.NotSentFrom + " has no login for that host"
	case refused:
		return text + "; check the URL, and if the source is private, set auth.secret or auth.dir"
	case e.Code == http.StatusNotFound:
		return text + "; check the URL"
	case isTemporary(e.Code):
		return text + "; try again later"
	}
	return text
}

// ErrRefused matches an answer that asks for credentials, or for other ones.
var ErrRefused = errors.New("refused")

// Is lets errors.Is find ErrRefused through a redacted error, which hides this type.
func (e *StatusError) Is(target error) bool {
	return target == ErrRefused && (e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden)
}

// IsNotFound reports whether err is an answer of 404.
func IsNotFound(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusNotFound
}

func isTemporary(code int) bool {
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError && code != http.StatusNotImplemented
}

func explainTLS(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w; put the server's CA under ca.crt in auth.secret or auth.dir", err)
	}
	if strings.Contains(err.Error(), "tls: certificate required") {
		return fmt.Errorf("%w; put a client certificate under tls.crt and tls.key in auth.secret or auth.dir", err)
	}
	return err
}

func tooLarge(limit config.Size) error {
	return fmt.Errorf("the download is larger than %s; raise limits.download if that is expected", limit)
}

// Limit returns a reader that fails once a download passes limit.
func Limit(download io.ReadCloser, limit config.Size) io.ReadCloser {
	return limitedReader{http.MaxBytesReader(nil, download, int64(limit))}
}

type limitedReader struct{ io.ReadCloser }

func (r limitedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return 0, tooLarge(config.Size(over.Limit))
	}
	return n, err
}
