// Package inventory keeps, in the cluster, what each source owns and where it
// stands: one ConfigMap per source, and marks on each CRD.
package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/report"
)

// Inventory is the record of one source.
type Inventory struct {
	Owner Owner
	// Release is the NAMESPACE/NAME of the release that the source follows, if it
	// follows one. It keeps a glob from giving the source's name to another release.
	Release string
	// Ready is the revision last made Ready; its ID is empty if there is none.
	Ready Revision
	// Attempt is a revision whose writes began, and that has not become Ready.
	Attempt *Revision
	// AttemptBegan is when the first of the attempts since the Ready revision began. They share one backup.
	AttemptBegan time.Time
	// CRDs are those that the source owns, by name.
	CRDs map[string]Entry
	// Shared are those that it ships and another source of the config owns.
	Shared map[string]Entry
	// Report is the last that said something new.
	Report report.Source
	// Incidents are findings about something that has happened, oldest first.
	Incidents []Incident
	// Threats are the changes that are blocked for dropping values, by the CRD's name.
	Threats map[string]Threat
	// Intact is false if the ConfigMap is missing or damaged. CRDs then holds
	// no more than names.
	Intact bool

	stored *corev1.ConfigMap
}

// Revision is one state of a source.
type Revision struct {
	Locator string `json:"locator"`
	// Path is where in the locator's content the CRDs are, or empty for its root.
	Path    string `json:"path,omitempty"`
	Version string `json:"version"`
	// ChartVersion is the one in Chart.yaml, where the source's own is another, such as a Git tag.
	ChartVersion string `json:"chartVersion,omitempty"`
	ID           string `json:"id"`
	// Fingerprint covers everything that decides the render.
	Fingerprint string `json:"fingerprint"`
}

// Entry is a CRD as it was when its source last found it in sync.
type Entry struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation,omitempty"`
	// Digest is that of the rendered CRD. It is empty unless the Ready revision has it.
	Digest string `json:"digest,omitempty"`
	// Metadata is a digest of the labels and annotations that crdsync applied.
	Metadata string `json:"metadata,omitempty"`
	// OwnerDigest is, for a shared CRD, the Digest of its owner's copy.
	OwnerDigest string `json:"ownerDigest,omitempty"`
	// Notes are findings that take a render to find, kept for the runs that skip it.
	Notes     []Note     `json:"notes,omitempty"`
	Departure *Departure `json:"departure,omitempty"`
	// Migrated says that status.storedVersions has been seen to have only the storage version.
	Migrated bool `json:"migrated,omitempty"`
	// CoWriter is set if the source's held release writes the CRD too.
	CoWriter *CoWriter `json:"coWriter,omitempty"`
}

// CoWriter is a held release that writes a CRD after crdsync has.
type CoWriter struct {
	// HelmRelease is its NAMESPACE/NAME. It is empty for an Argo CD Application.
	HelmRelease string `json:"helmRelease,omitempty"`
	// Templated says that the CRD is part of the Helm release, and not only in its chart's crds/ folder.
	Templated bool `json:"templated,omitempty"`
	// WatchesDrift says that its controller keeps comparing the live CRD with the release's.
	WatchesDrift bool `json:"watchesDrift,omitempty"`
}

// Note is an informing finding about a rendered CRD.
type Note struct {
	Code    report.Code `json:"code"`
	Message string      `json:"message"`
}

// Incident is a finding that no later check could find again. Each report
// repeats it for a time, so that someone sees it.
type Incident struct {
	Time    time.Time      `json:"time"`
	Finding report.Finding `json:"finding"`
	// UID and Generation tell which of another writer's changes it is about. A deletion has no Generation.
	UID        types.UID `json:"uid,omitempty"`
	Generation int64     `json:"generation,omitempty"`
}

// Threat is what a blocked change would drop. Should another writer apply that
// change, the objects no longer show the values, and only this tells of them.
type Threat struct {
	// UID, Generation and Storage are those of the CRD that still had the fields.
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	Storage    string    `json:"storage"`
	// Paths are the fields, each with the versions of that CRD and whether they had it.
	Paths map[string]map[string]bool `json:"paths"`
	// Count is the number of objects that have such values, and Objects a sample of them.
	Count   int      `json:"count"`
	Objects []string `json:"objects"`
}

// Departure records that a CRD left its source.
type Departure struct {
	Time     time.Time `json:"time"`
	Revision string    `json:"revision"`
	// Count is the number of CRDs that left in that revision, this one included.
	Count int `json:"count"`
}

// Exists reports whether the cluster holds the inventory.
func (inv *Inventory) Exists() bool {
	return inv.stored != nil
}
