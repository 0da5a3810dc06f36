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
	// Paths are the fields concerned, as an allow list names them.
	Paths []string `json:"paths"`
	// Affected has every object concerned, by namespace and name. It is empty unless it was asked for.
	Affected []Affected `json:"affected"`
}

// Affected is one object that a finding concerns.
type Affected struct {
	// Object is NAMESPACE/NAME, or the NAME of a cluster-scoped object.
	Object string   `json:"object"`
	Paths  []string `json:"paths"`
	// Managers are those that own the paths or, if none does, all that write the object.
	Managers []string `json:"managers"`
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (f Finding) MarshalJSON() ([]byte, error) {
	type plain Finding
	f.Objects, f.Paths, f.Affected = orEmpty(f.Objects), orEmpty(f.Paths), orEmpty(f.Affected)
	return json.Marshal(plain(f))
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (a Affected) MarshalJSON() ([]byte, error) {
	type plain Affected
	a.Paths, a.Managers = orEmpty(a.Paths), orEmpty(a.Managers)
	return json.Marshal(plain(a))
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
	NotVerified       Code = "NotVerified"
	KeptNewer         Code = "KeptNewer"
	Recreated         Code = "Recreated"
	// NotBackedUp blocks all the same where a backup is required, or is over its size limit.
	NotBackedUp Code = "NotBackedUp"
	// StaleStoredVersions is an audit's, and also that of a source with migrate.
	StaleStoredVersions Code = "StaleStoredVersions"
)

// Codes that only an audit gives. No finding of an audit blocks, whatever its code.
const (
	Outdated               Code = "Outdated"
	DeprecatedVersionInUse Code = "DeprecatedVersionInUse"
	StaleManagedFields     Code = "StaleManagedFields"
	Unused                 Code = "Unused"
)

var (
	allowable = []Code{ExternallyManaged, Downgrade, DataLoss, InvalidObjects, VersionInUse, ConversionUnavailable, Unverifiable}
	absolute  = []Code{NotAdopted, DuplicateCRD, Rejected, NameConflict, Terminating, NeedsMigration, Contended}
	informing = []Code{
		BreakingChange, Retained, UnknownField, HelmStillOwns, NeighbourWrites, NotVerified, ConversionFailing, ValuesHidden, Repaired, KeptNewer, Recreated, NotBackedUp,
		StaleStoredVersions, Outdated, DeprecatedVersionInUse, StaleManagedFields, Unused,
	}
)

// Codes lists every code.
func Codes() []Code {
	return slices.Concat(allowable, absolute, informing)
}

// Blocks reports whether a finding of this code stops a revision unless it is allowed.
func (c Code) Blocks() bool {
	return c.Allowable() || slices.Contains(absolute, c)
}

// TellsOfLoss reports whether a finding of this code is about data that is gone or going, and that nobody chose to give up.
func (c Code) TellsOfLoss() bool {
	return c == ValuesHidden || c == Recreated
}

// Allowable reports whether a source's allow list may name the code.
func (c Code) Allowable() bool {
	return slices.Contains(allowable, c)
}
