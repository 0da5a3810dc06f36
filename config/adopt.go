package config

// Adopt holds globs on the names of the CRDs that a source may take over. In
// the file, true stands for "*".
type Adopt []string

// Matches reports whether the named CRD may be taken over.
func (a Adopt) Matches(crd string) bool {
	return matchesAny(a, crd)
}
