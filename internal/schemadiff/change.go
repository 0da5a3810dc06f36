// Package schemadiff compares two revisions of a CRD without looking at any
// object. It says what could hurt; only the live objects can say what does.
package schemadiff

import "slices"

// Type names a kind of change.
type Type string

// Changes to a CRD as a whole, or to one of its versions.
const (
	CRDAdded               Type = "CRDAdded"
	CRDRemoved             Type = "CRDRemoved"
	ScopeChanged           Type = "ScopeChanged"
	NamesChanged           Type = "NamesChanged"
	ConversionChanged      Type = "ConversionChanged"
	StorageChanged         Type = "StorageChanged"
	VersionAdded           Type = "VersionAdded"
	VersionRemoved         Type = "VersionRemoved"
	VersionServed          Type = "VersionServed"
	VersionUnserved        Type = "VersionUnserved"
	SubresourceChanged     Type = "SubresourceChanged"
	SelectableFieldRemoved Type = "SelectableFieldRemoved"
)

// Changes to a schema.
const (
	FieldAdded          Type = "FieldAdded"
	FieldRemoved        Type = "FieldRemoved"
	TypeChanged         Type = "TypeChanged"
	ConstraintTightened Type = "ConstraintTightened"
	ConstraintLoosened  Type = "ConstraintLoosened"
	RequiredAdded       Type = "RequiredAdded"
	RuleAdded           Type = "RuleAdded"
	DefaultChanged      Type = "DefaultChanged"
	ListTypeChanged     Type = "ListTypeChanged"
	UnknownFieldsPruned Type = "UnknownFieldsPruned"
	// Unclassified is a change that this package does not understand.
	Unclassified Type = "Unclassified"
)

// Changes that only All reports. None of them is breaking.
const (
	// DescriptionChanged stands for all that only documents a version's schema, if nothing else in that changes.
	DescriptionChanged Type = "DescriptionChanged"
	// SpecChanged is about the rest of the spec, such as printer columns.
	SpecChanged Type = "SpecChanged"
	// MetadataChanged is about a label or an annotation, and MarksChanged about one that crdsync adds.
	MetadataChanged Type = "MetadataChanged"
	MarksChanged    Type = "MarksChanged"
)

// Change is one difference between two revisions of a CRD.
type Change struct {
	CRD     string
	Version string
	Path    string
	Type    Type
	// Breaking is true if some object or client that works today might not.
	Breaking bool
	Detail   string

	// fillsIn marks a new field that breaks nothing, but brings a default.
	fillsIn bool
	// prunes marks a schema for values that were kept in any shape.
	prunes bool
}

// AffectsObjects reports whether any of the schema changes could alter or
// invalidate an existing object, or change who owns its values.
func AffectsObjects(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return c.Breaking || c.fillsIn || c.Type == ListTypeChanged })
}

// DropsValues reports whether the server could prune what it kept before the changes.
func DropsValues(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool {
		return c.Breaking && (c.prunes || c.Type == FieldRemoved || c.Type == UnknownFieldsPruned || c.Type == TypeChanged)
	})
}

// IsInSchema reports whether the change is to what a version's schema keeps, accepts or fills in.
func (c Change) IsInSchema() bool {
	return slices.Contains([]Type{
		FieldAdded, FieldRemoved, TypeChanged, ConstraintTightened, ConstraintLoosened,
		RequiredAdded, RuleAdded, DefaultChanged, ListTypeChanged, UnknownFieldsPruned, Unclassified,
	}, c.Type)
}
