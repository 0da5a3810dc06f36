package report

import (
	"encoding/json"
	"slices"
)

// MaxObjects is the size of a finding's sample of objects.
const MaxObjects = 20

// Finding is something that a check noticed about a CRD.
type Finding struct {
	Code     Code `json:"code"`
	Blocking bool `json:"blocking"`
	// Allowed is true when the finding would block but for the source's allow list.
	Allowed bool   `json:"allowed"`
	CRD     string `json:"crd"`
	// Message says what is wrong, where, and what resolves it. It names field
	// paths and objects, never their values.
	Message string `json:"message"`
	// Count is the number of live objects concerned, and Objects a sample of them.
	Count   int      `json:"count"`
	Objects []string `json:"objects"`
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (f Finding) MarshalJSON() ([]byte, error) {
	type plain Finding
	f.Objects = orEmpty(f.Objects)
	return json.Marshal(plain(f))
}

// Code names a kind of finding. Later releases may add codes.
type Code string

// Codes that block a revision.
const (
	NotAdopted            Code = "NotAdopted"
	ExternallyManaged     Code = "ExternallyManaged"
	DuplicateCRD          Code = "DuplicateCRD"
	Rejected              Code = "Rejected"
	NameConflict          Code = "NameConflict"
	Terminating           Code = "Terminating"
	Downgrade             Code = "Downgrade"
	DataLoss              Code = "DataLoss"
	InvalidObjects        Code = "InvalidObjects"
	VersionInUse          Code = "VersionInUse"
	NeedsMigration        Code = "NeedsMigration"
	ConversionUnavailable Code = "ConversionUnavailable"
	Unverifiable          Code = "Unverifiable"
	Contended             Code = "Contended"
)

// Codes that only inform.
const (
	BreakingChange    Code = "BreakingChange"
	Retained          Code = "Retained"
	UnknownField      Code = "UnknownField"
	HelmStillOwns     Code = "HelmStillOwns"
	NeighbourWrites   Code = "NeighbourWrites"
	ConversionFailing Code = "ConversionFailing"
	ValuesHidden      Code = "ValuesHidden"
	Repaired          Code = "Repaired"
	KeptNewer         Code = "KeptNewer"
)

var (
	allowable = []Code{ExternallyManaged, Downgrade, DataLoss, InvalidObjects, VersionInUse, ConversionUnavailable, Unverifiable}
	absolute  = []Code{NotAdopted, DuplicateCRD, Rejected, NameConflict, Terminating, NeedsMigration, Contended}
	informing = []Code{BreakingChange, Retained, UnknownField, HelmStillOwns, NeighbourWrites, ConversionFailing, ValuesHidden, Repaired, KeptNewer}
)

// Codes lists every code.
func Codes() []Code {
	return slices.Concat(allowable, absolute, informing)
}

// Blocks reports whether a finding of this code stops a revision unless it is allowed.
func (c Code) Blocks() bool {
	return c.Allowable() || slices.Contains(absolute, c)
}

// Allowable reports whether a source's allow list may name the code.
func (c Code) Allowable() bool {
	return slices.Contains(allowable, c)
}
