package config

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
	Path        string `yaml:"path" doc:"A folder of manifests to read in place of the cluster."`
	Artifact    bool   `yaml:"artifact" doc:"Download what Flux has already fetched."`
}
