package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

const accepted = "The source's allow list accepts this."

// Review is what differs about another client's write. That client migrates nothing, and has no allow list.
type Review struct {
	// Allows asks the allow list that a managed CRD's source lends.
	Allows func(report.Finding) bool
	// Unchecked is set if crdsync lacked the right to look.
	Unchecked bool
}

// subject returns as much of a finding as an allow list is held against.
func (c *Change) subject(code report.Code) report.Finding {
	f := report.Finding{Code: code, CRD: c.Next.Name}
	switch code {
	case report.DataLoss:
		f.Paths = c.Found().Of(scan.Lost).Paths()
	case report.InvalidObjects:
		f.Paths = c.Found().Of(scan.Invalid).Paths()
	}
	return f
}

// acceptance returns the sentences that say why a harm is let through, or "".
func (c *Change) acceptance(code report.Code) string {
	subject := c.subject(code)
	switch {
	case c.Review != nil && code == report.ConversionUnavailable:
		return "That is let through, since the same release may bring the webhook."
	case c.Review != nil && c.Review.Allows(subject):
		return accepted
	}
	entries := c.Source.Accepting(subject, c.Revision.Version)
	if len(entries) == 0 {
		return ""
	}
	narrowest, excess := config.AllowFor(subject, c.Revision.Version), sets.New[string]()
	for _, entry := range entries {
		excess.Insert(entry.Excess(narrowest)...)
	}
	if excess.Len() == 0 {
		return accepted
	}
	return fmt.Sprintf("%s It is wider than it has to be, and would also accept %s. This is enough: %s.",
		accepted, prose.List(sets.List(excess), excess.Len()), narrowest.Advice())
}

// allowable returns a finding that states a harm. It goes on with the way out or, if the harm is accepted, with that.
func (c *Change) allowable(code report.Code, harm, wayOut string) []report.Finding {
	if reason := c.acceptance(code); reason != "" {
		return Accepted(code, c.Next.Name, harm+". "+reason)
	}
	// An entry with a mistake in it would otherwise look as if it had not been read.
	if slices.ContainsFunc(c.Source.Allow, func(a config.Allow) bool { return a.Code == code }) {
		harm += ". The source allows " + string(code) + " only for other CRDs, versions or paths"
	}
	return c.found(code, "%s. %s.", harm, wayOut)
}

// Accepted returns a finding that would block, and does not.
func Accepted(code report.Code, crd, message string) []report.Finding {
	return []report.Finding{{Code: code, Allowed: true, CRD: crd, Message: message}}
}

// allowing is what accepts this finding, and no other.
func (c *Change) allowing(code report.Code) string {
	if c.Review != nil {
		return "the annotation below"
	}
	return config.AllowFor(c.subject(code), c.Revision.Version).Advice()
}
