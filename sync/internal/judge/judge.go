// Package judge holds another client's write to a CRD against the live objects,
// with the checks that a plan uses. It never writes.
package judge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/referrers"
)

// Judge is safe for concurrent use.
type Judge struct {
	client      *cluster.Client
	allows      Allows
	checks      *pool
	conversions *conversion.Monitor
	referrers   referrers.Shared
}

// Allows reports whether the source that manages a CRD, if there is one, accepts a finding on it.
type Allows func(ctx context.Context, live *crdspec.CRD, finding report.Finding) bool

// New returns a Judge whose checks end with ctx. It makes no request.
func New(ctx context.Context, client *cluster.Client, allows Allows) *Judge {
	return &Judge{client: client, allows: allows, checks: &pool{ctx: ctx}, conversions: conversion.NewMonitor(client)}
}

// Verdict is what is known of one write.
type Verdict struct {
	CRD      string
	Findings []report.Finding
	// Waiver is the annotation, as KEY=VALUE, that lets the write through in spite of them.
	Waiver string
	// Unchecked says that crdsync lacks the right to look at the objects.
	Unchecked bool
	// Pending says that the check goes on. Findings are then those of an earlier one, if any.
	Pending bool
	// Err says why there is no verdict.
	Err error
}

// Blocks reports whether a finding stands against the write.
func (v Verdict) Blocks() bool { return check.Blocks(v.Findings) }

// Await returns a Verdict once there is one, or ctx is done. It holds no schema, so any number of callers may wait.
type Await func(ctx context.Context) Verdict

func settled(v Verdict) Await {
	return func(context.Context) Verdict { return v }
}

// waiver returns the annotation that stands for a spec and for what else the write does,
// and whether the live CRD has it. A caBundle may rotate before the retry, and is left out.
func waiver(live, next *crdspec.CRD, also ...string) (annotation string, isSet bool) {
	hash := sha256.New()
	spec, _ := withoutCA(next).Spec.Marshal() // This protobuf has its keys sorted, and cannot fail.
	hash.Write(spec)
	for _, text := range also {
		fmt.Fprintln(hash, text)
	}
	digest := fmt.Sprintf("%x", hash.Sum(nil)[:8])
	return marks.AllowChange + "=" + digest, live.Annotations[marks.AllowChange] == digest
}

func waived(crd string) Await {
	return settled(Verdict{CRD: crd, Findings: check.Accepted(report.Unverifiable, crd,
		"The annotation "+marks.AllowChange+" lets this change through unchecked, and would do so again. Remove it now: kubectl annotate crd "+crd+" "+marks.AllowChange+"-")})
}

// withoutCA returns a shallow copy.
func withoutCA(crd *crdspec.CRD) *crdspec.CRD {
	bare := *crd
	bare.Spec.Conversion = crd.Spec.Conversion.DeepCopy()
	if client := crdspec.WebhookClient(&bare); client != nil {
		client.CABundle = nil
	}
	return &bare
}

// unlisted is the verdict on a write that is harmless only without objects, when those cannot be listed.
func unlisted(v Verdict, err error) Verdict {
	if !cluster.IsUnauthorized(err) {
		return mayHaveObjects(v, err)
	}
	v.Unchecked, v.Findings = true, check.Accepted(report.Unverifiable, v.CRD, whyUnlisted(v.CRD, err)+". It is let through unchecked.")
	return v
}

func mayHaveObjects(v Verdict, err error) Verdict {
	v.Findings = []report.Finding{check.Finding(report.Unverifiable, v.CRD, "%s. It may have some, so mend that first.", whyUnlisted(v.CRD, err))}
	return v
}

func whyUnlisted(crd string, err error) string {
	return "Its objects cannot be listed: " + cluster.Explain(err, "list", crdspec.GroupResource(crd))
}

// confirmed withholds a verdict that tells of objects, unless the review named the CRD by its UID.
// Anyone who can reach the webhook can send a review, but only those who may read a CRD know that.
func (j *Judge) confirmed(ctx context.Context, uid types.UID, v Verdict) Verdict {
	if !slices.ContainsFunc(v.Findings, func(f report.Finding) bool { return f.Blocking || f.Count > 0 }) {
		return v
	}
	current, err := j.client.GetMetadata(ctx, v.CRD)
	if err == nil && (current == nil || current.UID != uid) {
		err = fmt.Errorf("the cluster has no CRD of the UID %q", uid)
	}
	if err != nil {
		return Verdict{CRD: v.CRD, Err: err}
	}
	return v
}
