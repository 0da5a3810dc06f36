package crdspec

import "strings"

// A path, like spec.ports[*].name, names a place in an object and discloses no value.
const (
	// AnyElement stands for a list index or a map key. A map's keys are the user's data.
	AnyElement = "[*]"
	// RootPath stands for the object itself, where an empty path would not show.
	RootPath = "."
)

// FieldPath returns the path of a field, like spec.replicas.
func FieldPath(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// CutPath returns what is left of a path below another, and whether it is at or below that one.
// A field's name may hold a dot, so a path can be matched against known names, but not split.
func CutPath(path, parent string) (rest string, ok bool) {
	if parent == "" || parent == RootPath {
		return path, true
	}
	rest, ok = strings.CutPrefix(path, parent)
	if !ok || rest != "" && rest[0] != '.' && rest[0] != '[' {
		return "", false
	}
	return strings.TrimPrefix(rest, "."), true
}

// PathsOverlap reports whether one of two paths is at or below the other.
func PathsOverlap(a, b string) bool {
	_, below := CutPath(a, b)
	_, above := CutPath(b, a)
	return below || above
}
