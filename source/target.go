package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/git"
	"github.com/crdsync/crdsync/source/internal/helmrepo"
	"github.com/crdsync/crdsync/source/internal/httpfile"
	"github.com/crdsync/crdsync/source/internal/local"
	"github.com/crdsync/crdsync/source/internal/oci"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

const defaultReleaseNamespace = "default"

// target is a source whose credentials and values files have been read.
type target struct {
	locator locator
	// credentials are tied to the locator's host when it is resolved.
	credentials credentials.Credentials
	insecure    bool
	verify      *config.Verify
	indexFile   string
	settings    settings
}

// locator has exactly one of its pointers set.
type locator struct {
	git   *config.Git
	oci   *config.OCI
	helm  *config.Helm
	http  *config.HTTP
	local *config.Local
	// pin is the commit or manifest digest that Flux or Argo CD has resolved. If it
	// is set it is fetched, and the locator gives only the version.
	pin string
	// also names more files that a render of a local folder may read.
	also []string
}

// settings are all that decides a render, beside the content and the path.
type settings struct {
	Form                          form.Preference
	ReleaseName, ReleaseNamespace string
	// ChartValuesFiles are in the source, and go beneath Values.
	ChartValuesFiles         []string
	IgnoreMissingValuesFiles bool
	Values                   map[string]any
	SecretValues             bool
	Command                  *helm.Command           `json:",omitempty"`
	Unknown                  []helm.Unknown          `json:",omitempty"`
	SwitchOn                 bool                    `json:",omitzero"`
	PostRenderers            kustomize.PostRenderers `json:",omitzero"`

	Include, Exclude []string
	Patches          []config.Patch
	RemoteBases      []string
}

// targetOf reads a source's credentials and values files.
func (l *Loader) targetOf(ctx context.Context, src config.Source) (target, error) {
	login, err := l.readAuth(ctx, src.Auth)
	if err != nil {
		return target{}, err
	}
	values, err := ReadValuesFiles(src.ValuesFiles...)
	t := target{
		locator:     locator{git: src.Git, oci: src.OCI, helm: src.Helm, http: src.HTTP, local: src.Local},
		credentials: login,
		insecure:    src.Insecure,
		verify:      src.Verify,
		settings: settings{
			ReleaseName: src.Release(), ReleaseNamespace: cmp.Or(src.ReleaseNamespace, defaultReleaseNamespace),
			Values:  helmvalues.Merge(values, src.Values),
			Include: src.Include, Exclude: src.Exclude, Patches: src.Patches, RemoteBases: src.RemoteBases,
		},
	}
	if c := src.HelmCommand; c != nil && err == nil {
		t.indexFile, t.settings.Command = c.IndexFile, &helm.Command{HelmVersion: c.HelmVersion, IsUpgrade: c.IsUpgrade, APIVersions: c.APIVersions, Defaults: c.Defaults}
		if src.Auth == nil {
			t.credentials, err = credentials.FromHelm("the login in Helm's flags", c.Login)
		}
	}
	return t, err
}

// readAuth reads the credentials anew, so that a rotated one is picked up.
func (l *Loader) readAuth(ctx context.Context, auth *config.Auth) (credentials.Credentials, error) {
	switch {
	case auth == nil:
		return credentials.Credentials{}, nil
	case auth.Dir != "":
		return credentials.FromDir(auth.Dir)
	case l.opts.Cluster == nil:
		return credentials.Credentials{}, fmt.Errorf("reading %s needs a cluster; give a kubeconfig, or use auth.dir", l.secretOf(auth))
	}
	data, _, err := follow.Reader{Objects: l.opts.Cluster}.Data(ctx, l.secretOf(auth))
	if err != nil {
		return credentials.Credentials{}, err
	}
	return credentials.FromData(l.secretOf(auth).String(), data)
}

func (l *Loader) secretOf(auth *config.Auth) follow.Ref {
	if namespace, name, qualified := strings.Cut(auth.Secret, "/"); qualified {
		return follow.Ref{Kind: follow.Secret, Namespace: namespace, Name: name}
	}
	return follow.Ref{Kind: follow.Secret, Namespace: l.opts.Namespace, Name: auth.Secret}
}

// ReadValuesFiles merges Helm values files, a later one over an earlier.
func ReadValuesFiles(paths ...string) (config.Values, error) {
	merged := config.Values{}
	for _, path := range paths {
		values, err := readValuesFile(path)
		if err != nil {
			return nil, fmt.Errorf("valuesFiles: %w", err)
		}
		merged = helmvalues.Merge(merged, values)
	}
	return merged, nil
}

func readValuesFile(path string) (map[string]any, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(follow.MaxValues)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > int(follow.MaxValues) {
		return nil, fmt.Errorf("%s is larger than %s; keep only the values that affect CRDs", path, follow.MaxValues)
	}
	values, err := helmvalues.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

// url returns nil for a local source.
func (c locator) url() (*url.URL, error) {
	switch {
	case c.git != nil:
		return git.ParseURL(c.git.URL)
	case c.oci != nil:
		return fetch.ParseURL(c.oci.URL)
	case c.helm != nil:
		return fetch.ParseURL(c.helm.URL)
	case c.http != nil:
		return httpfile.URL(*c.http)
	}
	return nil, nil //nolint:nilnil // No host is not an error.
}

func (c locator) path() string {
	switch {
	case c.git != nil:
		return c.git.Path
	case c.oci != nil:
		return c.oci.Path
	case c.http != nil:
		return c.http.Path
	case c.local != nil:
		return c.local.Inner
	}
	return ""
}

func (c locator) resolve(ctx context.Context, env fetch.Env) (*fetch.Revision, error) {
	// A key that the transport ignores would let the user think that the source is verified.
	switch isChart := c.oci != nil || c.helm != nil; {
	case env.Keys.Git != nil && c.git == nil:
		return nil, errors.New("verify.gitKeys verifies only what is fetched from Git; remove it")
	case (env.Keys.Helm != nil || env.Keys.Cosign != nil) && !isChart:
		return nil, errors.New("verify.cosignKey and verify.helmKeyring verify only what is fetched from a registry or a chart repository; remove them")
	case c.git != nil:
		return git.Resolve(ctx, env, *c.git, c.pin)
	case c.oci != nil:
		pinned := *c.oci
		pinned.Digest = cmp.Or(c.pin, pinned.Digest)
		return oci.Resolve(ctx, env, pinned)
	case c.helm != nil:
		return helmrepo.Resolve(ctx, env, *c.helm, c.pin)
	case c.http != nil:
		return httpfile.Resolve(ctx, env, *c.http)
	case c.local != nil:
		return local.Resolve(ctx, env, *c.local, c.also...)
	}
	return nil, errors.New("the source has no locator; add one of git, oci, helm, http and local")
}
