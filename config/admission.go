package config

import "strings"

// Admission is how the daemon's webhooks treat the writes of other tools.
type Admission struct {
	Mode    Mode     `yaml:"mode" doc:"deny refuses a harmful change, and warn admits it with a warning. The default is deny."`
	Exclude []string `yaml:"exclude" doc:"Globs on the names of the CRDs that it lets through."`
}

// Mode says what becomes of a request that admission objects to. The empty Mode is Deny.
type Mode string

// The modes.
const (
	Deny Mode = "deny"
	Warn Mode = "warn"
)

// Excludes reports whether every change to the named CRD is let through.
func (a Admission) Excludes(crd string) bool {
	return matchesAny(a.Exclude, crd)
}

func (a *Admission) normalize() {
	a.Mode = Mode(strings.ToLower(string(a.Mode)))
	lowerAll(a.Exclude)
}

func (a Admission) validate(ps *problems) {
	ps.require(a.Mode == "" || a.Mode == Deny || a.Mode == Warn, "admission.mode", "%q is not a mode; choose deny or warn", a.Mode)
	ps.checkGlobs("admission.exclude", a.Exclude)
}
