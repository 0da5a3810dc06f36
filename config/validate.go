package config

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// problem is something wrong at a key.
type problem struct {
	path    string
	message string
}

func (p problem) String() string {
	if p.path == "" {
		return p.message
	}
	return p.path + ": " + p.message
}

type problems []problem

func (ps *problems) require(ok bool, path, format string, args ...any) {
	if !ok {
		*ps = append(*ps, problem{path, fmt.Sprintf(format, args...)})
	}
}

func (ps *problems) check(path string, err error) {
	ps.require(err == nil, path, "%v", err)
}

func (c *Config) problems() problems {
	var ps problems
	ps.check("namespace", validateLabel(c.Namespace))
	ps.check("interval", validatePositive(c.Interval))
	ps.check("timeout", validatePositive(c.Timeout))
	ps.check("limits.download", validatePositive(c.Limits.Download))
	ps.check("limits.unpacked", validatePositive(c.Limits.Unpacked))
	ps.check("limits.files", validatePositive(c.Limits.Files))
	ps.check("limits.renderTime", validatePositive(c.Limits.RenderTime))
	ps.check("limits.renderMemory", validatePositive(c.Limits.RenderMemory))
	c.Admission.validate(&ps)
	if len(ps) > 0 {
		return ps // The sources inherit these, and would repeat them.
	}

	named := map[string]bool{}
	for i, src := range c.Sources {
		at := fmt.Sprintf("sources[%d]", i)
		ps.require(!named[src.Name], at+".name", "another source is named %q; give each its own name", src.Name)
		named[src.Name] = src.Name != ""
		for _, p := range src.problems() {
			ps = append(ps, problem{joinPath(at, p.path), p.message})
		}
	}
	return ps
}

func (s Source) problems() problems {
	var ps problems
	ps.check("name", validateLabel(s.Name))
	ps = append(ps, s.locatorProblems()...)
	ps.check("interval", validatePositive(s.Interval))
	ps.check("timeout", validatePositive(s.Timeout))
	ps.check("releaseNamespace", validateLabel(s.ReleaseNamespace))
	ps.require(s.ReleaseName == "" || len(validation.IsDNS1123Subdomain(s.ReleaseName)) == 0,
		"releaseName", "%q is not a release name; use lower-case letters, digits, - and .", s.ReleaseName)
	ps.require(s.MigrateRate >= 0, "migrateRate", "must not be negative")
	ps.require(s.PruneAfter >= 0, "pruneAfter", "must not be negative")
	ps.require(s.PruneLimit >= 0, "pruneLimit", "must not be negative")

	s.Backup.validate(&ps)
	ps.checkGlobs("include", s.Include)
	ps.checkGlobs("exclude", s.Exclude)
	ps.checkGlobs("adopt", s.Adopt)
	for i, patch := range s.Patches {
		at := fmt.Sprintf("patches[%d]", i)
		ps.require(strings.TrimSpace(patch.Patch) != "", at+".patch", "is missing; write a strategic merge patch or a JSON patch")
		ps.check(at+".target.name", validateGlob(patch.Target.Name))
	}
	for i, allow := range s.Allow {
		ps.check(fmt.Sprintf("allow[%d]", i), allow.validate())
	}
	for i, file := range s.ValuesFiles {
		ps.require(file != "", fmt.Sprintf("valuesFiles[%d]", i), "is empty; name a file or remove the entry")
	}
	for i, prefix := range s.RemoteBases {
		ps.require(prefix != "", fmt.Sprintf("remoteBases[%d]", i), "is empty, which would allow every URL; write a prefix")
	}
	if s.Auth != nil {
		ps.require((s.Auth.Secret == "") != (s.Auth.Dir == ""), "auth", "set exactly one of secret and dir")
		if s.Auth.Secret != "" {
			ps.check("auth.secret", validateSecretName(s.Auth.Secret))
		}
	}
	if v := s.Verify; v != nil {
		follows := s.Follow != nil
		ps.require(*v != Verify{}, "verify", "names no key; set cosignKey, helmKeyring or gitKeys")
		ps.require(v.CosignKey == "" || s.OCI != nil || follows, "verify.cosignKey", "verifies only an oci source")
		ps.require(v.HelmKeyring == "" || s.OCI != nil || s.Helm != nil || follows, "verify.helmKeyring", "verifies only a helm or oci source")
		ps.require(v.GitKeys == "" || s.Git != nil || follows, "verify.gitKeys", "verifies only a git source")
	}
	return ps
}

func (ps *problems) checkGlobs(key string, globs []string) {
	for i, glob := range globs {
		at := fmt.Sprintf("%s[%d]", key, i)
		ps.require(glob != "", at, "is empty; write a glob or remove the entry")
		ps.require(!strings.ContainsAny(glob, ", "), at, "%q matches no CRD; give each glob its own entry", glob)
		ps.check(at, validateGlob(glob))
	}
}

func validateLabel(name string) error {
	if name == "" {
		return errors.New("is missing")
	}
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a DNS label; use at most 63 lower-case letters, digits and -", name)
	}
	return nil
}

func validatePositive[T time.Duration | Size | int](value T) error {
	if value <= 0 {
		return errors.New("must be greater than zero")
	}
	return nil
}

func validateGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil {
		return fmt.Errorf("%q is not a glob; use *, ? and [a-z]", glob)
	}
	return nil
}

func validateSecretName(reference string) error {
	namespace, name, qualified := strings.Cut(reference, "/")
	if !qualified {
		namespace, name = DefaultNamespace, reference
	}
	if validateLabel(namespace) != nil || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("is not the name of a Secret; write NAME or NAMESPACE/NAME")
	}
	return nil
}
