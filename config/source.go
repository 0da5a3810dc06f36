package config

import (
	"cmp"
	"path"
	"slices"
	"time"
)

// Source is one place that CRDs come from, and the rules for syncing them.
// Exactly one of its locators is set.
type Source struct {
	Name string `yaml:"name" doc:"A DNS label that names the source and its inventory."`

	Git    *Git    `yaml:"git" doc:"A Git repository."`
	OCI    *OCI    `yaml:"oci" doc:"A Helm chart or a Flux artifact in a registry."`
	Helm   *Helm   `yaml:"helm" doc:"A chart in a chart repository."`
	HTTP   *HTTP   `yaml:"http" doc:"A manifest or an archive at a URL."`
	Local  *Local  `yaml:"local" doc:"A file, folder or archive on disk."`
	Follow *Follow `yaml:"follow" doc:"Whatever a Flux HelmRelease or an Argo CD Application deploys."`

	Wave     int           `yaml:"wave" doc:"A wave is written when every earlier one is Ready."`
	Interval time.Duration `yaml:"interval" doc:"The time between polls of this source."`
	Timeout  time.Duration `yaml:"timeout" doc:"The time for one sync of this source."`

	Values      Values   `yaml:"values" doc:"Helm values. They go on top of valuesFiles."`
	ValuesFiles []string `yaml:"valuesFiles" doc:"Files of Helm values. A later one wins."`
	// ReleaseName is empty unless the user set it; see Release.
	ReleaseName      string `yaml:"releaseName" doc:"The Helm release name to render with. The default is the source's name."`
	ReleaseNamespace string `yaml:"releaseNamespace" doc:"The Helm release namespace to render with."`

	Include     []string `yaml:"include" doc:"Globs on the names of the CRDs to take. The default is all."`
	Exclude     []string `yaml:"exclude" doc:"Globs on the names of the CRDs to leave out."`
	Patches     []Patch  `yaml:"patches" doc:"Patches on the rendered CRDs, as in kustomize."`
	RemoteBases []string `yaml:"remoteBases" doc:"URL prefixes that a kustomization may fetch from."`

	Adopt       Adopt         `yaml:"adopt" doc:"Take over CRDs that something else installed: true, or globs on their names."`
	Migrate     bool          `yaml:"migrate" doc:"Rewrite live objects when the storage version changes, or an API version is retired."`
	MigrateRate int           `yaml:"migrateRate" doc:"The most objects of one CRD that a migration rewrites in a second. The default is 100."`
	Prune       bool          `yaml:"prune" doc:"Delete unused CRDs that left the source."`
	PruneAfter  time.Duration `yaml:"pruneAfter" doc:"How long a CRD has to be gone from the source before it is deleted."`
	PruneLimit  int           `yaml:"pruneLimit" doc:"If more CRDs than this leave in one revision, none of them is deleted."`
	Allow       []Allow       `yaml:"allow" doc:"Findings to accept."`
	Backup      Backup        `yaml:"backup" doc:"Save objects before a write that drops their values. auto, the default, goes on if it has no right to; required blocks; off saves none."`
	Hold        bool          `yaml:"hold" doc:"Have admission hold the source's release until the CRDs are Ready at its chart's version. It implies keepNewer."`
	KeepNewer   bool          `yaml:"keepNewer" doc:"When the source goes back to an older version, keep the newer CRDs and be Ready."`
	Observe     bool          `yaml:"observe" doc:"Plan as if adopted and report, but write no CRD or object."`
	Suspend     bool          `yaml:"suspend" doc:"Leave this source alone."`

	Auth     *Auth   `yaml:"auth" doc:"Where the credentials are."`
	Verify   *Verify `yaml:"verify" doc:"The keys that must have signed the source."`
	Insecure bool    `yaml:"insecure" doc:"Allow plain HTTP to a registry. Loopback never needs it."`

	// HelmCommand is set if Helm is about to deploy this very chart. No file can set it.
	HelmCommand *HelmCommand `yaml:"-" json:"-"`
}

// Values are Helm values, typed as Helm types those of a values file.
type Values map[string]any

// Patch is a strategic merge patch or a JSON patch.
type Patch struct {
	Target PatchTarget `yaml:"target" doc:"The CRDs to patch."`
	Patch  string      `yaml:"patch" doc:"A strategic merge patch or a JSON patch, as YAML or JSON."`
}

// PatchTarget selects the CRDs that a patch applies to.
type PatchTarget struct {
	// Name may be empty when a strategic merge patch names its own CRD.
	Name string `yaml:"name" doc:"A glob on CRD names."`
}

// Auth says where credentials are kept, under Flux's key names.
type Auth struct {
	Secret string `yaml:"secret" doc:"A Secret, as [NAMESPACE/]NAME. The default namespace is the inventory's."`
	Dir    string `yaml:"dir" doc:"A folder with a file for each key."`
}

// Verify names the public keys that must have signed a revision.
type Verify struct {
	CosignKey   string `yaml:"cosignKey" doc:"A cosign public key."`
	HelmKeyring string `yaml:"helmKeyring" doc:"An OpenPGP keyring for Helm provenance."`
	GitKeys     string `yaml:"gitKeys" doc:"OpenPGP public keys for Git commits and tags."`
}

// Release returns the Helm release name to render with.
func (s Source) Release() string {
	return cmp.Or(s.ReleaseName, s.Name)
}

// Holds reports whether the source's release has to wait for it. One that writes no CRD would hold it for ever.
func (s Source) Holds() bool {
	return s.Hold && !s.Observe && !s.Suspend
}

// Selects reports whether include and exclude let the named CRD through.
func (s Source) Selects(crd string) bool {
	return (len(s.Include) == 0 || matchesAny(s.Include, crd)) && !matchesAny(s.Exclude, crd)
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name) // Validate refuses malformed globs.
		return matched
	})
}

// Adopt holds globs on the names of the CRDs that a source may take over. In
// the file, true stands for "*".
type Adopt []string

// Matches reports whether the named CRD may be taken over.
func (a Adopt) Matches(crd string) bool {
	return matchesAny(a, crd)
}
