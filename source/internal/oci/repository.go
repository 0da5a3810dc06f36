package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/verify"
	"github.com/crdsync/crdsync/source/internal/web"
)

// Manifests and lists of tags are read into memory. Only a request whose
// context has the key forLayer, and which goes to disk, may get a larger answer.
const maxAnswerSize = 16 << 20

type forLayer struct{}

// repository is a session with one repository of a registry.
type repository struct {
	env    fetch.Env
	url    *url.URL
	name   name.Repository
	client *web.Client
	// listed is the chart that an index says is here, if one does.
	listed verify.Chart

	// connect sets the fields below.
	loginFrom string
	tokenHost string
	// A broken credential helper matters only if the registry wants a login.
	loginErr error
	puller   *remote.Puller
}

func newRepository(env fetch.Env, address string) (*repository, error) {
	u, err := fetch.ParseURL(strings.TrimRight(address, "/"))
	if err != nil {
		return nil, err
	}
	var options []name.Option
	if env.Insecure || isLoopback(u) {
		options = append(options, name.Insecure)
	}
	// The host is parsed separately. Otherwise one without a dot would be read as a Docker Hub user.
	registry, err := name.NewRegistry(u.Host, options...)
	if _, pathErr := name.NewRepository("registry.invalid" + u.Path); err != nil || pathErr != nil {
		return nil, fmt.Errorf("%s is not a repository; write oci://HOST/PATH in lower case, with no tag", credentials.Display(u))
	}
	return &repository{env: env, url: u, name: registry.Repo(strings.TrimPrefix(u.Path, "/")), client: web.New(env)}, nil
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

func (r *repository) String() string { return credentials.Display(r.url) }

// connect logs in, unless that is done.
func (r *repository) connect(ctx context.Context) error {
	if r.puller != nil {
		return nil
	}
	login, loginErr := r.env.Credentials.Login(ctx, r.url, r.name)
	r.loginFrom, r.loginErr = login.From, loginErr
	r.env.Redactor.HideLogin(login.AuthConfig)
	authenticator := authn.Anonymous
	if login.From != "" {
		authenticator = authn.FromConfig(login.AuthConfig)
	}
	var tlsErr atomic.Pointer[error]
	send := web.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := r.send(req)
		if err != nil && req.URL.Scheme == "https" {
			tlsErr.Store(&err)
		}
		return resp, err
	})
	session, err := transport.NewWithContext(ctx, r.name.Registry, authenticator, send, []string{r.name.Scope(transport.PullScope)})
	// After a TLS error the library tries plain HTTP, and the 400 that it gets would hide the cause.
	if cause := tlsErr.Load(); cause != nil && statusOf(err) == http.StatusBadRequest {
		err = *cause
	}
	if err != nil {
		return r.explain(err)
	}
	r.puller, err = remote.NewPuller(remote.WithTransport(session))
	return err
}

// send stops the library from falling back to plain HTTP, as it would by itself
// for any private address.
func (r *repository) send(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !r.env.Insecure && !isLoopback(req.URL) {
		return nil, errors.New("plain HTTP to a registry needs insecure: true")
	}
	// While it connects, the library asks only the registry and the token service
	// that it names. Later it also asks those that the target of a redirect names.
	elsewhere := req.URL.Host != r.name.RegistryStr() && req.Response == nil
	if elsewhere && r.puller == nil {
		r.tokenHost = req.URL.Host
	}
	client := r.client
	if elsewhere && req.URL.Host == r.tokenHost {
		env := r.env
		env.Credentials = env.Credentials.At(r.url).GivenFor(req.URL)
		client = web.New(env)
		defer client.Close()
	}
	resp, err := client.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode >= http.StatusBadRequest:
		// The library quotes the body in its errors, and a server may echo a credential there.
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	case req.Context().Value(forLayer{}) == nil:
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerSize)
	}
	return resp, nil
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func (r *repository) explain(err error) error {
	code := statusOf(err)
	_, oversized := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return nil
	case oversized:
		return fmt.Errorf("%s sent a manifest or a page of tags larger than %s; check the URL, or name an exact version", r, config.Size(maxAnswerSize))
	case code == 0 && strings.Contains(err.Error(), "HTTP response to HTTPS client") && !r.env.Insecure && !isLoopback(r.url):
		return fmt.Errorf("%s speaks plain HTTP, which needs insecure: true", r)
	case code == 0:
		return fmt.Errorf("%s: %w", r, err)
	}
	refusal := &web.StatusError{URL: r.String(), Code: code, CredentialsFrom: r.loginFrom, NotSentFrom: r.env.Credentials.From}
	if r.loginErr != nil {
		return fmt.Errorf("%w (no saved login was sent: %w)", refusal, r.loginErr)
	}
	return refusal
}

// manifest returns the manifest under a tag or digest. The library checks a digest.
func (r *repository) manifest(ctx context.Context, ref name.Reference) (*v1.Manifest, error) {
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	found, err := r.puller.Get(ctx, ref)
	if err != nil {
		return nil, r.explain(err)
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, fmt.Errorf("%s: %s is not a manifest: %w", r, ref.Identifier(), err)
	}
	return manifest, nil
}

// open returns a layer, from the cache if it is there.
func (r *repository) open(ctx context.Context, layer v1.Descriptor) (*os.File, error) {
	digest := layer.Digest.String()
	if blob, err := r.env.Cache.Open(digest); err == nil {
		return blob, nil
	}
	if err := r.connect(ctx); err != nil {
		return nil, err
	}
	remoteLayer, err := r.puller.Layer(context.WithValue(ctx, forLayer{}, true), r.name.Digest(digest))
	if err != nil {
		return nil, r.explain(err)
	}
	content, err := remoteLayer.Compressed()
	if err != nil {
		return nil, r.explain(err)
	}
	defer content.Close()
	if _, err := r.env.Cache.Put(content); err != nil {
		return nil, r.explain(err)
	}
	return r.env.Cache.Open(digest)
}

// readSignature returns a layer that holds a signature.
func (r *repository) readSignature(ctx context.Context, layer v1.Descriptor) ([]byte, error) {
	blob, err := r.open(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, verify.MaxSignatureSize))
}
