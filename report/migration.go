package report

import "encoding/json"

// Migration is what came of migrating one CRD's objects or, in a dry run, what would.
type Migration struct {
	Name string `json:"name"`
	// Objects counts those that had to be rewritten, and Trimmed are the versions that left status.storedVersions.
	Objects int      `json:"objects"`
	Trimmed []string `json:"trimmed"`
	// Findings say what blocked it, and Error why it failed.
	Findings []Finding `json:"findings"`
	Error    string    `json:"error"`
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (m Migration) MarshalJSON() ([]byte, error) {
	type plain Migration
	m.Trimmed, m.Findings = orEmpty(m.Trimmed), orEmpty(m.Findings)
	return json.Marshal(plain(m))
}
