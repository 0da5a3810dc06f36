package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/pflag"
	"helm.sh/helm/v3/pkg/strvals"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/helmcli"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
)

// sourceFlags describe one source on the command line.
type sourceFlags struct {
	set *pflag.FlagSet

	src     config.Source
	locator locatorFlags
	auth    config.Auth
	verify  config.Verify

	setValues, setStrings, setJSON []string
	adopt, allow                   []string
}

// addLocatorFlags adds those that say what to render.
func (f *sourceFlags) addLocatorFlags() {
	f.src = config.Default().NewSource()
	f.set = pflag.NewFlagSet("source", pflag.ContinueOnError)
	f.set.SortFlags = false
	s := f.set
	s.StringVar(&f.src.Name, "name", "", "the source's `name` (default that of its chart, repository or file)")
	s.StringVar(&f.locator.repo, "repo", "", "the `URL` of the chart repository that has the named chart")
	s.StringVar(&f.locator.version, "version", "", "an exact `version`, or a semver range")
	s.StringVar(&f.locator.ref, "ref", "", "a Git branch, tag or commit, by `name`")
	s.StringVar(&f.locator.tagPrefix, "tag-prefix", "", "the `text` before the version in a Git tag")
	s.StringVar(&f.locator.digest, "digest", "", "an OCI manifest's `digest`")
	s.StringVar(&f.locator.sha256, "sha256", "", "the `checksum` that a download must have")
	s.StringVar(&f.locator.path, "path", "", "the `path` of a file or folder inside the source")

	s.StringSliceVarP(&f.src.ValuesFiles, "values", "f", nil, "a `file` of Helm values; repeatable")
	s.StringArrayVar(&f.setValues, "set", nil, "a Helm value, as `key=value`; repeatable")
	s.StringArrayVar(&f.setStrings, "set-string", nil, "a Helm value that stays text, as `key=value`; repeatable")
	s.StringArrayVar(&f.setJSON, "set-json", nil, "a Helm value, as `key=JSON`; repeatable")
	s.StringVar(&f.src.ReleaseName, "release-name", "", "the Helm release's `name` (default the source's)")
	s.StringVarP(&f.src.ReleaseNamespace, "namespace", "n", f.src.ReleaseNamespace, "the Helm release's `namespace`")
	s.StringSliceVar(&f.src.Include, "include", nil, "take only the CRDs whose name matches this `glob`; repeatable")
	s.StringSliceVar(&f.src.Exclude, "exclude", nil, "leave out the CRDs whose name matches this `glob`; repeatable")
	s.StringSliceVar(&f.src.RemoteBases, "remote-bases", nil, "a URL `prefix` that a kustomization may fetch from; repeatable")

	s.StringVar(&f.auth.Secret, "auth-secret", "", "the Secret that has the credentials, as `[namespace/]name`")
	s.StringVar(&f.auth.Dir, "auth-dir", "", "the `folder` that has the credentials")
	s.StringVar(&f.verify.CosignKey, "cosign-key", "", "require a cosign signature by the public key in this `file`")
	s.StringVar(&f.verify.HelmKeyring, "helm-keyring", "", "require Helm provenance by a key in this `file`")
	s.StringVar(&f.verify.GitKeys, "git-keys", "", "require a Git signature by a key in this `file`")
	s.BoolVar(&f.src.Insecure, "insecure", false, "allow plain HTTP to a registry")

	f.addAlias("release-namespace", "namespace")
	f.addAlias("values-files", "values")
}

// addPolicyFlags adds those that say what a sync may do.
func (f *sourceFlags) addPolicyFlags() {
	s := f.set
	s.StringSliceVar(&f.adopt, "adopt", nil, "take over CRDs that something else installed: all, or with --adopt=`glob` those that match")
	s.Lookup("adopt").NoOptDefVal = "*"
	s.BoolVar(&f.src.Migrate, "migrate", false, "rewrite live objects when the storage version changes, or an API version is retired")
	s.IntVar(&f.src.MigrateRate, "migrate-rate", f.src.MigrateRate, "the most objects of one CRD to rewrite in a second")
	s.StringArrayVar(&f.allow, "allow", nil, "accept a finding, as `code[:crd[:version[:path]]]`; repeatable")
	s.StringVar((*string)(&f.src.Backup), "backup", "", "whether to save objects before their values are dropped: the `mode` auto, which is the default, required or off")
	s.BoolVar(&f.src.Prune, "prune", false, "delete unused CRDs that left the source")
	s.DurationVar(&f.src.PruneAfter, "prune-after", f.src.PruneAfter, "how long a CRD has to be gone before it is deleted")
	s.IntVar(&f.src.PruneLimit, "prune-limit", f.src.PruneLimit, "delete none if more CRDs than this leave at once")
	s.BoolVar(&f.src.KeepNewer, "keep-newer", false, "at an older version than the installed one, keep the newer CRDs and be Ready")
	s.BoolVar(&f.src.Hold, "hold", false, "write the CRDs as for a held release, which goes on writing them too")
	s.BoolVar(&f.src.Observe, "observe", false, "plan as if adopted and record the result, but write no CRD")
	s.BoolVar(&f.src.Suspend, "suspend", false, "record the source as suspended, and leave it alone")
	s.IntVar(&f.src.Wave, "wave", 0, "the source's wave")
	s.Lookup("wave").Hidden = true // One source has no other to wait for.
}

// addAlias gives a flag that is spelled as in Helm the name of its config key too.
func (f *sourceFlags) addAlias(key, name string) {
	f.set.AddFlag(&pflag.Flag{Name: key, Value: f.set.Lookup(name).Value, Hidden: true})
}

// firstSet returns the name of a flag that the user gave, or "".
func (f *sourceFlags) firstSet() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && name == "" {
			name = flag.Name
		}
	})
	return name
}

// config returns a config that has the one source.
func (f *sourceFlags) config(g *globalFlags, location string) (*config.Config, error) {
	src := f.src
	if err := f.locator.apply(&src, location); err != nil {
		return nil, err
	}
	var err error
	if src.Values, err = f.values(); err != nil {
		return nil, err
	}
	src.ValuesFiles = nil
	for _, glob := range f.adopt {
		if all, err := strconv.ParseBool(glob); err != nil {
			src.Adopt = append(src.Adopt, glob)
		} else if all {
			src.Adopt = append(src.Adopt, "*")
		}
	}
	for _, text := range f.allow {
		allow, err := config.ParseAllow(text)
		if err != nil {
			return nil, fmt.Errorf("--allow: %w", err)
		}
		src.Allow = append(src.Allow, allow)
	}
	if f.auth != (config.Auth{}) {
		src.Auth = &f.auth
	}
	if f.verify != (config.Verify{}) {
		src.Verify = &f.verify
	}
	cfg := config.Default()
	cfg.Namespace = g.namespace()
	if err := cfg.Add(src); err != nil {
		return nil, err
	}
	return cfg, nil
}

func (f *sourceFlags) values() (config.Values, error) {
	values, err := source.ReadValuesFiles(f.src.ValuesFiles...)
	if err != nil {
		return nil, err
	}
	return values, helmcli.Set(values,
		helmcli.SetFlag{Name: "set-json", Given: f.setJSON, Parse: helmcli.ParseJSON},
		helmcli.SetFlag{Name: "set", Given: f.setValues, Parse: strvals.ParseInto},
		helmcli.SetFlag{Name: "set-string", Given: f.setStrings, Parse: strvals.ParseIntoString},
	)
}
