package config

// HelmCommand is what a helm install or upgrade adds to its chart, its values and its release's name.
type HelmCommand struct {
	// HelmVersion is that of the program, like v3.19.0.
	HelmVersion string
	IsUpgrade   bool
	// APIVersions are those that the cluster serves, as .Capabilities has them.
	APIVersions []string
	// Defaults, if not nil, take the place of the chart's own values, as under --reuse-values.
	Defaults Values
	// IndexFile, if set, is read in place of a chart repository's index. Helm goes by its own copy.
	IndexFile string
	Login     HelmLogin
}

// HelmLogin is how Helm reaches a chart repository or a registry.
type HelmLogin struct {
	Username, Password        string
	CAFile, CertFile, KeyFile string
	InsecureSkipTLSVerify     bool
	// PassCredentials sends the login to other hosts too.
	PassCredentials bool
}
