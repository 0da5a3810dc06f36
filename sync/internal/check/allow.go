package check

import (
	"fmt"

	"github.com/crdsync/crdsync/report"
)

// Review is what differs about another client's write. That client migrates nothing, and has no allow list.
type Review struct {
	// Allows asks the allow list that a managed CRD's source lends.
	Allows func(report.Code) bool
	// Unchecked is set if crdsync lacked the right to look.
	Unchecked bool
}

// acceptance returns the sentence that says why a harm is let through, or "".
func (c *Change) acceptance(code report.Code) string {
	switch {
	case c.Review != nil && code == report.ConversionUnavailable:
		return "That is let through, since the same release may bring the webhook."
	case c.Review != nil && c.Review.Allows(code), c.Source.Allows(code, c.Next.Name, c.Revision.Version):
		return "The source's allow list accepts this."
	}
	return ""
}

// allowable returns a finding that states a harm. It goes on with the way out or, if the harm is accepted, with that.
func (c *Change) allowable(code report.Code, harm, wayOut string) []report.Finding {
	if reason := c.acceptance(code); reason != "" {
		return Accepted(code, c.Next.Name, harm+". "+reason)
	}
	return c.found(code, "%s. %s.", harm, wayOut)
}

// Accepted returns a finding that would block, and does not.
func Accepted(code report.Code, crd, message string) []report.Finding {
	return []report.Finding{{Code: code, Allowed: true, CRD: crd, Message: message}}
}

// allowing is what accepts a finding on this CRD alone.
func (c *Change) allowing(code report.Code) string {
	if c.Review != nil {
		return "the annotation below"
	}
	return fmt.Sprintf("allow: [{code: %s, crd: %s}] (--allow %[1]s:%[2]s)", code, c.Next.Name)
}
