package report

import (
	"encoding/json"
	"time"
)

// Backup is the objects that were saved before one sync dropped values of theirs.
type Backup struct {
	ID     string `json:"id"`
	Source string `json:"source"`
	// Time is when the first of them was saved, and Expires when crdsync begins to delete them.
	Time    time.Time `json:"time"`
	Expires time.Time `json:"expires"`
	// FormerVersion and FormerRevision are those that were installed, and Version is the one that took their place. Each may be empty.
	FormerVersion  string      `json:"formerVersion"`
	FormerRevision string      `json:"formerRevision"`
	Version        string      `json:"version"`
	CRDs           []BackupCRD `json:"crds"`
}

// BackupCRD is one CRD's share of a Backup.
type BackupCRD struct {
	Name    string   `json:"name"`
	Objects int      `json:"objects"`
	Paths   []string `json:"paths"`
	// Error says why it cannot be opened, or is empty.
	Error string `json:"error"`
}

// Restoration is what came of a restore or, in a dry run, what would.
type Restoration struct {
	Backup Backup `json:"backup"`
	DryRun bool   `json:"dryRun"`
	// Restored counts the objects that got values back, and Intact those that had all of theirs.
	Restored int    `json:"restored"`
	Intact   int    `json:"intact"`
	Skipped  []Skip `json:"skipped"`
	// Error is set if the restore could not go through the whole backup.
	Error string `json:"error"`
}

// Skip is values of one object that a restore did not put back.
type Skip struct {
	CRD    string     `json:"crd"`
	Object string     `json:"object"`
	Paths  []string   `json:"paths"`
	Reason SkipReason `json:"reason"`
	// Message says why, and what to do. It names no value.
	Message string `json:"message"`
}

// SkipReason is why a restore skipped values. Later releases may add reasons.
type SkipReason string

// The reasons to skip values.
const (
	// ObjectGone means that the object was deleted. One of the same name is another object.
	ObjectGone SkipReason = "ObjectGone"
	// NewerValue means that the field has been given another value.
	NewerValue SkipReason = "NewerValue"
	// PlaceGone means that the list item or the parent which held the value has been removed, or can no longer be told from others.
	PlaceGone SkipReason = "PlaceGone"
	// NothingDropped means that the object was saved for a value that changed its type or its owners, and is still there.
	NothingDropped SkipReason = "NothingDropped"
	// WouldBeDropped means that the live CRD lacks the field.
	WouldBeDropped SkipReason = "WouldBeDropped"
	// Refused means that the API server did not take the write.
	Refused SkipReason = "Refused"
)

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (r Restoration) MarshalJSON() ([]byte, error) {
	type plain Restoration
	r.Skipped, r.Backup.CRDs = orEmpty(r.Skipped), orEmpty(r.Backup.CRDs)
	return json.Marshal(plain(r))
}
