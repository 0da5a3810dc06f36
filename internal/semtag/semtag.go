// Package semtag reads versions as tags spell them: with or without a leading
// v, and with _ for +, which a registry does not allow in a tag.
package semtag

import (
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Plain returns a version or a range as semver spells it.
func Plain(text string) string {
	if len(text) > 1 && (text[0] == 'v' || text[0] == 'V') && '0' <= text[1] && text[1] <= '9' {
		text = text[1:]
	}
	return strings.ReplaceAll(text, "_", "+")
}

// Same reports whether two texts name one version, semver or not.
func Same(a, b string) bool {
	return Plain(a) == Plain(b)
}

// IsExact tells 1.2.0 from 1.2 and latest, which move.
func IsExact(text string) bool {
	_, err := semver.StrictNewVersion(Plain(text))
	return err == nil
}

// IsVersion is true of 1.2 as well as of 1.2.0, and false of 1.x.
func IsVersion(text string) bool {
	_, err := semver.NewVersion(Plain(text))
	return err == nil
}

// IsOlder is false unless both are semver.
func IsOlder(version, than string) bool {
	a, errA := semver.NewVersion(Plain(version))
	b, errB := semver.NewVersion(Plain(than))
	return errA == nil && errB == nil && a.LessThan(b)
}

// ParseRange reads a semver range.
func ParseRange(text string) (*semver.Constraints, error) {
	return semver.NewConstraint(Plain(text))
}

// InRange is false unless both the version and the range are semver.
func InRange(version, wanted string) bool {
	constraint, errWanted := ParseRange(wanted)
	parsed, errVersion := semver.NewVersion(Plain(version))
	return errWanted == nil && errVersion == nil && constraint.Check(parsed)
}
