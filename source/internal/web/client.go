// Package web is the HTTP client of every transport. It retries, bounds each
// download, and sends credentials only to the host that they were given for.
package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/net/http/httpproxy"

	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
)

const (
	retries      = 3
	maxRedirects = 10
	firstWait    = 200 * time.Millisecond
	longestWait  = 2 * time.Minute
	// DialTimeout bounds the making of a connection.
	DialTimeout   = 30 * time.Second
	answerTimeout = 2 * time.Minute
)

// Client makes requests for one source.
type Client struct {
	env fetch.Env
	// Only identified offers the client certificate.
	anonymous, identified *http.Transport
	retrying              http.RoundTripper
}

// New returns a client, which the caller has to Close.
func New(env fetch.Env) *Client {
	creds := env.Credentials
	env.Redactor.HideLogin(authn.AuthConfig{Username: creds.Username, Password: creds.Password, RegistryToken: creds.BearerToken})
	c := &Client{env: env, anonymous: newTransport(creds, nil)}
	c.identified = c.anonymous
	if creds.Certificate != nil {
		c.identified = newTransport(creds, []tls.Certificate{*creds.Certificate})
	}
	c.retrying = &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport: RoundTripperFunc(c.send),
			// The outer client follows them, so that each hop gets its own credentials.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     retries,
		RetryWaitMin: firstWait,
		RetryWaitMax: longestWait,
		Backoff:      retryablehttp.DefaultBackoff,
		CheckRetry:   shouldRetry,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}}
	return c
}

func newTransport(creds credentials.Credentials, certificates []tls.Certificate) *http.Transport {
	settings := &tls.Config{Certificates: certificates, MinVersion: tls.VersionTLS12, InsecureSkipVerify: creds.InsecureSkipTLSVerify}
	if ca := creds.CA; len(ca) > 0 {
		var err error
		if settings.RootCAs, err = x509.SystemCertPool(); err != nil {
			settings.RootCAs = x509.NewCertPool()
		}
		settings.RootCAs.AppendCertsFromPEM(ca)
	}
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	return &http.Transport{
		Proxy:                 func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
		DialContext:           (&net.Dialer{Timeout: DialTimeout}).DialContext,
		TLSClientConfig:       settings,
		TLSHandshakeTimeout:   DialTimeout,
		ResponseHeaderTimeout: answerTimeout,
		IdleConnTimeout:       DialTimeout,
		ForceAttemptHTTP2:     true,
	}
}

// Close ends the idle connections. The client can still be used.
func (c *Client) Close() {
	c.anonymous.CloseIdleConnections()
	c.identified.CloseIdleConnections()
}

// RoundTripperFunc makes a function an http.RoundTripper.
type RoundTripperFunc func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f RoundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// RoundTrip makes one request and adds no Authorization header, for a caller
// that has its own way to log in.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	// The registry library's own client would follow a loop for ever.
	if redirectsBefore(req) > maxRedirects {
		return nil, fmt.Errorf("the server redirects more than %d times", maxRedirects)
	}
	if req.Response != nil {
		c.env.Redactor.HideURL(req.URL) // A redirect to object storage has a signature in its query.
	}
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", c.env.UserAgent)
	req.Header.Del("Referer") // After a redirect, it holds the query of the URL before.
	_, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	c.env.Redactor.Hide(token)

	resp, err := c.retrying.RoundTrip(req)
	if err != nil {
		return nil, explainTLS(err)
	}
	if req.Method != http.MethodHead && resp.ContentLength > int64(c.env.Limits.Download) {
		_ = resp.Body.Close()
		return nil, tooLarge(c.env.Limits.Download)
	}
	resp.Body = Limit(resp.Body, c.env.Limits.Download)
	return resp, nil
}

func redirectsBefore(req *http.Request) int {
	if req == nil || req.Response == nil {
		return 0
	}
	return 1 + redirectsBefore(req.Response.Request)
}

func (c *Client) send(req *http.Request) (*http.Response, error) {
	if c.env.Credentials.At(req.URL).Certificate != nil {
		return c.identified.RoundTrip(req)
	}
	return c.anonymous.RoundTrip(req)
}

func shouldRetry(ctx context.Context, resp *http.Response, err error) (bool, error) {
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case err != nil:
		return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET), nil
	case !isTemporary(resp.StatusCode):
		return false, nil
	}
	// If the wait would pass the deadline, the server's answer says more than a time-out would.
	wait := retryablehttp.DefaultBackoff(firstWait, longestWait, 0, resp)
	deadline, bounded := ctx.Deadline()
	return wait <= longestWait && (!bounded || wait < time.Until(deadline)), nil
}

// Do makes a request with the credentials, following redirects. An answer
// other than 200 and 304 is a *StatusError. The header and the body may be nil.
func (c *Client) Do(ctx context.Context, method string, u *url.URL, header http.Header, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, u.String(), body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	c.env.Redactor.HideURL(req.URL)
	client := http.Client{Transport: RoundTripperFunc(func(hop *http.Request) (*http.Response, error) {
		if hop.URL.Scheme == "http" && req.URL.Scheme == "https" {
			return nil, errors.New("the server redirects from HTTPS to plain HTTP; name the http:// URL if that is intended")
		}
		if value := c.env.Credentials.At(hop.URL).Authorization(); value != "" {
			hop = hop.Clone(hop.Context())
			hop.Header.Set("Authorization", value)
		}
		return c.RoundTrip(hop)
	})}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNotModified {
		_ = resp.Body.Close()
		failure := &StatusError{URL: credentials.Display(resp.Request.URL), Code: resp.StatusCode}
		if sent := c.env.Credentials.At(resp.Request.URL); sent.Authorization() != "" || sent.Certificate != nil {
			failure.CredentialsFrom = sent.From
		} else {
			failure.NotSentFrom = sent.From
		}
		return nil, failure
	}
	return resp, nil
}
