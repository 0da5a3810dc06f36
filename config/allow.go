package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/report"
)

// Allow accepts the findings of one code.
type Allow struct {
	Code    report.Code `yaml:"code" doc:"The finding to accept."`
	CRD     string      `yaml:"crd" doc:"A glob on CRD names. DataLoss needs it."`
	Version string      `yaml:"version" doc:"A semver range of the source's version."`
}

// ParseAllow reads the short form CODE[:CRD[:VERSION]].
func ParseAllow(text string) (Allow, error) {
	code, rest, _ := strings.Cut(text, ":")
	crd, version, _ := strings.Cut(rest, ":")
	allow := Allow{
		Code:    canonicalCode(code),
		CRD:     strings.ToLower(strings.TrimSpace(crd)),
		Version: strings.TrimSpace(version),
	}
	return allow, allow.validate()
}

// Allows reports whether the source accepts a finding on a CRD at a version of the source.
func (s Source) Allows(code report.Code, crd, version string) bool {
	return slices.ContainsFunc(s.Allow, func(a Allow) bool {
		return a.Code == code && (a.CRD == "" || matchesAny([]string{a.CRD}, crd)) && a.covers(version)
	})
}

func (a Allow) covers(version string) bool {
	return a.Version == "" || semtag.InRange(version, a.Version)
}

func (a Allow) validate() error {
	allowable := allowableCodes()
	switch {
	case !slices.Contains(report.Codes(), a.Code):
		return fmt.Errorf("%q is not a finding%s", a.Code, suggest.DidYouMean(string(a.Code), allowable))
	case !a.Code.Blocks():
		return fmt.Errorf("%s never blocks, so there is nothing to allow; remove it", a.Code)
	case !a.Code.Allowable():
		return fmt.Errorf("%s cannot be allowed, and its message gives the way out; allow takes %s", a.Code, strings.Join(allowable, ", "))
	case a.Code == report.DataLoss && a.CRD == "":
		return errors.New("DataLoss has to name its CRD: write {code: DataLoss, crd: GLOB}, or --allow 'DataLoss:GLOB'")
	}
	if a.Version != "" {
		if _, err := semtag.ParseRange(a.Version); err != nil {
			return fmt.Errorf("%q is not a semver range; write one like 1.2.x", a.Version)
		}
	}
	return validateGlob(a.CRD)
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
