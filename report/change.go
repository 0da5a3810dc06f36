package report

import "encoding/json"

// Diff is what a sync changes in one CRD. A CRD holds it by a pointer, and so can be compared with ==.
type Diff struct {
	Changes []Change
}

// Change is one difference between two revisions of a CRD.
type Change struct {
	CRD string `json:"crd"`
	// Version is the API version, and Path the field. Either may be empty.
	Version string `json:"version"`
	Path    string `json:"path"`
	// Type is like FieldRemoved. Later releases may add types.
	Type string `json:"type"`
	// Breaking is true if some object or client that works today might not.
	Breaking bool   `json:"breaking"`
	Detail   string `json:"detail"`
	// Impact is set for a breaking change in a plan.
	Impact Impact `json:"impact,omitempty"`
}

// Impact is what a breaking change does in one cluster.
type Impact string

// The impacts.
const (
	// Hurts means that an object would lose a value, or that its clients could not write it.
	Hurts Impact = "hurts"
	// Affects means that no object is hurt, and that a client may have to change.
	Affects Impact = "affects"
	// Harmless means that the change touches no object.
	Harmless Impact = "harmless"
	// Unchecked means that the objects were not all looked at.
	Unchecked Impact = "unchecked"
)

// Changes returns those of the Diff, if there is one.
func (c CRD) Changes() []Change {
	if c.Diff == nil {
		return nil
	}
	return c.Diff.Changes
}

type crdJSON struct {
	Name    string   `json:"name"`
	Action  Action   `json:"action"`
	Changes []Change `json:"changes"`
}

// MarshalJSON writes the Diff as the list "changes", which is always present.
func (c CRD) MarshalJSON() ([]byte, error) {
	return json.Marshal(crdJSON{c.Name, c.Action, orEmpty(c.Changes())})
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *CRD) UnmarshalJSON(data []byte) error {
	var read crdJSON
	err := json.Unmarshal(data, &read)
	if *c = (CRD{Name: read.Name, Action: read.Action}); len(read.Changes) > 0 {
		c.Diff = &Diff{read.Changes}
	}
	return err
}
