package config

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Git locates CRDs in a Git repository.
type Git struct {
	URL       string `yaml:"url" doc:"The repository, over HTTPS, HTTP or SSH."`
	Ref       string `yaml:"ref" doc:"A branch, tag or commit. The default is HEAD."`
	Version   string `yaml:"version" doc:"An exact version or a semver range, over the tags."`
	TagPrefix string `yaml:"tagPrefix" doc:"What comes before the version in a tag."`
	Path      string `yaml:"path" doc:"A file or folder in the repository."`
}

// OCI locates a Helm chart or a Flux artifact in a registry.
type OCI struct {
	URL     string `yaml:"url" doc:"The repository, as oci://HOST/PATH."`
	Version string `yaml:"version" doc:"A tag or a semver range. The default is the highest release."`
	Digest  string `yaml:"digest" doc:"A manifest digest, as sha256:HEX."`
	Path    string `yaml:"path" doc:"A file or folder in the artifact."`
}

// Helm locates a chart in a chart repository.
type Helm struct {
	URL     string `yaml:"url" doc:"The chart repository."`
	Chart   string `yaml:"chart" doc:"The chart's name."`
	Version string `yaml:"version" doc:"An exact version or a semver range. The default is the highest release."`
}

// HTTP locates a manifest or an archive by URL.
type HTTP struct {
	URL     string `yaml:"url" doc:"A manifest or an archive. {version} stands for the version."`
	Version string `yaml:"version" doc:"An exact version."`
	SHA256  string `yaml:"sha256" doc:"The checksum that the download must have."`
	Path    string `yaml:"path" doc:"A file or folder in the archive."`
}

// Local locates CRDs on disk.
type Local struct {
	Path string `yaml:"path" doc:"A file, folder or archive."`
	// Inner is set by --path, which has no counterpart in the file.
	Inner string `yaml:"-"`
}

// Follow takes the chart, version and values from a neighbour's object.
type Follow struct {
	HelmRelease string `yaml:"helmRelease" doc:"A Flux HelmRelease, as NAMESPACE/NAME. Either part may be a glob."`
	Application string `yaml:"application" doc:"An Argo CD Application, as NAMESPACE/NAME. Either part may be a glob."`
	Selector    string `yaml:"selector" doc:"A label selector that narrows the matches."`
	Path        string `yaml:"path" doc:"A folder or file of a repository to build, and to read in place of the cluster."`
	Artifact    bool   `yaml:"artifact" doc:"Download what Flux has already fetched."`
	// Destinations is a pointer, so that a Follow can be compared.
	Destinations     *Destinations `yaml:"destinations" doc:"More names or URLs by which Argo CD knows this cluster."`
	OnlyDestinations bool          `yaml:"onlyDestinations" doc:"Leave out the Applications for any other destination, in-cluster too."`
	SwitchOnCRDs     bool          `yaml:"switchOnCRDs" doc:"Render a release's CRDs even if its values switch them off."`
}

// Destinations are names or URLs of a cluster in Argo CD.
type Destinations []string

// List returns none for nil.
func (d *Destinations) List() []string {
	if d == nil {
		return nil
	}
	return *d
}

var (
	scpLikeURL = regexp.MustCompile(`^([\w.-]+@)?[\w.-]+:[^/@][^@]*$|^[\w.-]+@[\w.-]+:[^@]+$`)
	sha256Hex  = regexp.MustCompile(`^(?i)(sha256:)?[0-9a-f]{64}$`)
)

// locators returns the keys of the locators that are set.
func (s Source) locators() []string {
	var keys []string
	for key, set := range map[string]bool{
		"git": s.Git != nil, "oci": s.OCI != nil, "helm": s.Helm != nil,
		"http": s.HTTP != nil, "local": s.Local != nil, "follow": s.Follow != nil,
	} {
		if set {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (s Source) locatorProblems() problems {
	var ps problems
	switch keys := s.locators(); {
	case len(keys) == 0:
		ps.require(false, "", "has no locator; add one of git, oci, helm, http, local and follow")
	case len(keys) > 1:
		ps.require(false, keys[1], "a source has one locator, and this one has %s; make a source of each", strings.Join(keys, " and "))
	case s.Git != nil:
		s.Git.validate(&ps)
	case s.OCI != nil:
		s.OCI.validate(&ps)
	case s.Helm != nil:
		ps.check("helm.url", validateURL(s.Helm.URL, "https", "http", "oci"))
		ps.require(s.Helm.Chart != "", "helm.chart", "is missing; name the chart")
	case s.HTTP != nil:
		s.HTTP.validate(&ps)
	case s.Local != nil:
		ps.require(s.Local.Path != "", "local.path", "is missing; name a file, folder or archive")
		ps.check("path", validateInnerPath(s.Local.Inner))
	case s.Follow != nil:
		s.Follow.validate(&ps)
	}
	return ps
}

func (g *Git) validate(ps *problems) {
	if !scpLikeURL.MatchString(g.URL) {
		ps.check("git.url", validateURL(g.URL, "https", "http", "ssh"))
	}
	ps.require(g.Ref == "" || g.Version == "", "git.version", "set either ref or version, not both")
	ps.require(g.TagPrefix == "" || g.Version != "" || g.Ref != "", "git.tagPrefix", "needs a version to go with it")
	ps.check("git.path", validateInnerPath(g.Path))
}

func (o *OCI) validate(ps *problems) {
	err := validateURL(o.URL, "oci")
	ps.check("oci.url", err)
	if err == nil {
		_, repository, _ := strings.Cut(o.URL[len("oci://"):], "/")
		ps.require(repository != "", "oci.url", "names no repository; write oci://HOST/PATH")
		ps.require(!strings.ContainsAny(repository, ":@"), "oci.url", "ends in a tag or digest; move that to version or digest")
	}
	ps.require(o.Version == "" || o.Digest == "", "oci.digest", "set either version or digest, not both")
	ps.require(o.Digest == "" || sha256Hex.MatchString(o.Digest) && strings.HasPrefix(o.Digest, "sha256:"),
		"oci.digest", "is not a digest; write sha256: and 64 hex digits")
	ps.check("oci.path", validateInnerPath(o.Path))
}

func (h *HTTP) validate(ps *problems) {
	ps.check("http.url", validateURL(strings.ReplaceAll(h.URL, "{version}", "0"), "https", "http"))
	ps.require(h.Version != "" || !strings.Contains(h.URL, "{version}"), "http.version", "is missing, and the url has {version}")
	ps.require(!strings.ContainsAny(h.Version, "*^~<>=|, ") && !strings.HasSuffix(strings.ToLower(h.Version), ".x"),
		"http.version", "%q is a range, and a URL has no list of versions; write an exact one", h.Version)
	ps.require(h.SHA256 == "" || sha256Hex.MatchString(h.SHA256), "http.sha256", "is not a checksum; write 64 hex digits")
	ps.check("http.path", validateInnerPath(h.Path))
}

func (f *Follow) validate(ps *problems) {
	if (f.HelmRelease == "") == (f.Application == "") {
		ps.require(false, "follow", "set exactly one of helmRelease and application")
		return
	}
	key, reference := "follow.helmRelease", f.HelmRelease
	if f.Application != "" {
		key, reference = "follow.application", f.Application
	}
	namespace, name, _ := strings.Cut(reference, "/")
	ps.require(namespace != "" && name != "" && !strings.Contains(name, "/"), key, "%q is not NAMESPACE/NAME; either part may be a glob", reference)
	ps.check(key, validateGlob(reference))
	_, err := labels.Parse(f.Selector)
	ps.require(err == nil, "follow.selector", "is not a label selector like team=platform: %v", err)
	ps.require(f.Destinations == nil || f.Application != "", "follow.destinations", "only an Application has a destination; remove it")
	ps.require(!slices.Contains(f.Destinations.List(), ""), "follow.destinations", "has an empty entry; remove it")
	ps.require(!f.OnlyDestinations || len(f.Destinations.List()) > 0, "follow.onlyDestinations", "would leave out every Application; add destinations")
	ps.require(!f.Artifact || f.HelmRelease != "", "follow.artifact", "only Flux serves artifacts; remove it")
	ps.require(!f.Artifact || f.Path == "", "follow.artifact", "files have no status to name an artifact; remove it or path")
}

// validateURL never quotes the URL, which may hold a credential.
func validateURL(text string, schemes ...string) error {
	if text == "" {
		return errors.New("is missing")
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme) {
		return fmt.Errorf("is not a URL that begins with %s://", strings.Join(schemes, ":// or "))
	}
	if _, hasPassword := parsed.User.Password(); hasPassword || parsed.User != nil && parsed.Scheme != "ssh" {
		return errors.New("holds a user name or a credential, which is never inline; move it to auth.secret or auth.dir")
	}
	return nil
}

func validateInnerPath(path string) error {
	// A leading slash is the source's root, as in a Flux Kustomization.
	if inner := strings.TrimLeft(path, "/"); inner != "" && !filepath.IsLocal(inner) {
		return fmt.Errorf("%q leads out of the source; write a path inside it", path)
	}
	return nil
}
