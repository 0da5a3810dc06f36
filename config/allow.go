package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/report"
)

// Allow accepts the findings of one code.
type Allow struct {
	Code    report.Code `yaml:"code" doc:"The finding to accept."`
	CRD     string      `yaml:"crd" doc:"A glob on CRD names. DataLoss needs it."`
	Version string      `yaml:"version" doc:"A semver range of the source's version."`
	Paths   PathGlobs   `yaml:"paths" doc:"Globs on field paths, as findings print them. A finding with any other path still blocks. The default is all."`
}

// ParseAllow reads the short form CODE[:CRD[:VERSION[:PATH,PATH]]].
func ParseAllow(text string) (Allow, error) {
	code, rest, _ := strings.Cut(text, ":")
	crd, rest, _ := strings.Cut(rest, ":")
	version, paths, hasPaths := strings.Cut(rest, ":")
	allow := Allow{
		Code:    canonicalCode(code),
		CRD:     strings.ToLower(strings.TrimSpace(crd)),
		Version: strings.TrimSpace(version),
	}
	if hasPaths {
		allow.Paths = pathGlobsOf(strings.Split(paths, ","))
	}
	return allow, allow.validate()
}

// AllowFor returns the narrowest entry that accepts a finding at a version of its source.
func AllowFor(f report.Finding, version string) Allow {
	allow := Allow{Code: f.Code, CRD: f.CRD}
	if semtag.InRange(version, version) {
		allow.Version = version
	}
	if takesPaths(f.Code) && len(f.Paths) > 0 {
		allow.Paths = globsFor(f.Paths)
	}
	return allow
}

// YAML returns the entry as it is written in a config.
func (a Allow) YAML() string {
	keys := []string{"code: " + string(a.Code)}
	if a.CRD != "" {
		keys = append(keys, "crd: "+quoted(a.CRD))
	}
	if a.Version != "" {
		// A config may pass through Helm's values, where an unquoted 1.10 would become 1.1.
		keys = append(keys, "version: "+strconv.Quote(a.Version))
	}
	if paths := a.Paths.List(); len(paths) > 0 {
		for i := range paths {
			paths[i] = quoted(paths[i])
		}
		keys = append(keys, "paths: ["+strings.Join(paths, ", ")+"]")
	}
	return "{" + strings.Join(keys, ", ") + "}"
}

// Flag returns the entry as it is typed in a shell.
func (a Allow) Flag() string {
	return "--allow " + prose.ShellWord(strings.TrimRight(strings.Join([]string{string(a.Code), a.CRD, a.Version, string(a.Paths)}, ":"), ":"))
}

// Advice returns both forms, for a message.
func (a Allow) Advice() string {
	return fmt.Sprintf("allow: [%s] (%s)", a.YAML(), a.Flag())
}

// plainText has a dot after a letter, which no number, boolean or null of YAML has.
var plainText = regexp.MustCompile(`^[a-zA-Z][\w-]*(\.[\w-]+)+$`)

func quoted(text string) string {
	if plainText.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// Allows reports whether the source accepts every finding of a code on a CRD, whatever its paths, at a version of the source.
func (s Source) Allows(code report.Code, crd, version string) bool {
	return len(s.Accepting(report.Finding{Code: code, CRD: crd}, version)) > 0
}

// Accepting returns the entries that together accept a finding at a version of the source, or none.
func (s Source) Accepting(f report.Finding, version string) []Allow {
	var accepting []Allow
	left := slices.Clone(f.Paths)
	for _, a := range s.Allow {
		if !a.Concerns(f.Code, f.CRD, version) {
			continue
		}
		if matches := a.Paths.matcher(); a.Paths == "" || slices.ContainsFunc(f.Paths, matches) {
			accepting, left = append(accepting, a), slices.DeleteFunc(left, matches)
		}
	}
	if len(left) > 0 {
		return nil
	}
	return accepting
}

// Concerns reports whether the entry is for a code on a CRD at a version of the source. Its paths may narrow that.
func (a Allow) Concerns(code report.Code, crd, version string) bool {
	return a.Code == code && (a.CRD == "" || matchesAny([]string{a.CRD}, crd)) && (a.Version == "" || semtag.InRange(version, a.Version))
}

// Excess names what an entry that accepts a finding would accept besides, given the finding's AllowFor.
func (a Allow) Excess(narrowest Allow) []string {
	var excess []string
	// To go back to a version is one decision, however many CRDs that takes.
	if a.CRD != narrowest.CRD && (a.Code != report.Downgrade || a.Version == "") {
		excess = append(excess, "other CRDs")
	}
	if narrowest.Paths != "" && (a.Paths == "" || !sets.New(narrowest.Paths.List()...).HasAll(a.Paths.List()...)) {
		excess = append(excess, "other paths")
	}
	if narrowest.Version != "" && !semtag.Same(a.Version, narrowest.Version) {
		excess = append(excess, "other versions")
	}
	return excess
}

func takesPaths(code report.Code) bool {
	return code == report.DataLoss || code == report.InvalidObjects
}

func (a Allow) validate() error {
	allowable := allowableCodes()
	switch {
	case !slices.Contains(report.Codes(), a.Code):
		return fmt.Errorf("%q is not a finding%s", a.Code, suggest.DidYouMean(string(a.Code), allowable))
	case a.Code == report.NotBackedUp:
		return errors.New("NotBackedUp cannot be allowed; to go on without a backup, set backup: off")
	case !a.Code.Blocks():
		return fmt.Errorf("%s never blocks, so there is nothing to allow; remove it", a.Code)
	case !a.Code.Allowable():
		return fmt.Errorf("%s cannot be allowed, and its message gives the way out; allow takes %s", a.Code, strings.Join(allowable, ", "))
	case a.Code == report.DataLoss && a.CRD == "":
		return errors.New("DataLoss has to name its CRD: write {code: DataLoss, crd: GLOB}, or --allow 'DataLoss:GLOB'")
	case semtag.IsVersion(a.CRD):
		return fmt.Errorf("%s is a version, where a CRD's name belongs; write {code: %s, version: %[1]s}, or --allow %[2]s::%[1]s", a.CRD, a.Code)
	case a.Paths != "" && !takesPaths(a.Code):
		return fmt.Errorf("%s has no paths, as only DataLoss and InvalidObjects do; remove them", a.Code)
	}
	if a.Version != "" {
		if _, err := semtag.ParseRange(a.Version); err != nil {
			return fmt.Errorf("%q is not a semver range; write one like 1.2.x, or leave it empty before a path, as in CODE:CRD::PATH", a.Version)
		}
	}
	return cmp.Or(validateGlob(a.CRD), a.Paths.validate())
}

func allowableCodes() []string {
	var codes []string
	for _, code := range report.Codes() {
		if code.Allowable() {
			codes = append(codes, string(code))
		}
	}
	return codes
}

func canonicalCode(text string) report.Code {
	text = strings.TrimSpace(text)
	for _, code := range report.Codes() {
		if strings.EqualFold(string(code), text) {
			return code
		}
	}
	return report.Code(text)
}
