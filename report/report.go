// Package report holds the result of planning or syncing. Every output of
// crdsync, from the terminal to the metrics, is a view of a Report.
package report

import (
	"encoding/json"
	"slices"
)

// Report is the outcome of one command over all its sources.
type Report struct {
	// Cluster is the name of the kubeconfig's context, or empty.
	Cluster string `json:"cluster"`
	// Error is set when the command failed before it reached any source.
	Error    string   `json:"error"`
	Sources  []Source `json:"sources"`
	Releases Releases `json:"releases"`
}

// Releases counts the HelmReleases and Applications that the sources follow. Found is the sum of the others.
type Releases struct {
	Found       int `json:"found"`
	Checked     int `json:"checked"`
	WithoutCRDs int `json:"withoutCRDs"`
	// NotFollowed also has one for each Kustomization or ApplicationSet whose releases could not be found.
	NotFollowed int `json:"notFollowed"`
	Failed      int `json:"failed"`
}

// Add counts more releases.
func (r *Releases) Add(more Releases) {
	r.Found += more.Found
	r.Checked += more.Checked
	r.WithoutCRDs += more.WithoutCRDs
	r.NotFollowed += more.NotFollowed
	r.Failed += more.Failed
}

// Source is the outcome for one source.
type Source struct {
	Name string `json:"name"`
	// Version is as its publisher wrote it, or empty.
	Version string `json:"version"`
	// InstalledVersion is the version that was last made Ready, or empty.
	InstalledVersion string `json:"installedVersion"`
	// Revision identifies the content. Its form is not an interface.
	Revision string    `json:"revision"`
	State    State     `json:"state"`
	Error    string    `json:"error"`
	CRDs     []CRD     `json:"crds"`
	Findings []Finding `json:"findings"`
}

// CRD is what was planned for one CustomResourceDefinition.
type CRD struct {
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Diff is nil unless the changes were asked for, and there are some.
	Diff *Diff `json:"-"`
}

// State says where a source stands. Later releases may add states.
type State string

// The states of a source.
const (
	// Ready means that the source's kinds, versions and fields can be used.
	Ready State = "Ready"
	// OutOfSync means that a plan, or an observed source, has changes to write.
	OutOfSync State = "OutOfSync"
	// Progressing means that writes have begun and not finished.
	Progressing State = "Progressing"
	// Blocked means that a finding stops the revision.
	Blocked State = "Blocked"
	// Failed means that an error stopped the sync.
	Failed State = "Failed"
	// Waiting means that another source has to become Ready first.
	Waiting State = "Waiting"
	// Suspended means that the config says to leave the source alone.
	Suspended State = "Suspended"
)

// States lists every state.
func States() []State {
	return []State{Ready, OutOfSync, Progressing, Blocked, Failed, Waiting, Suspended}
}

// Action is what a sync does to a CRD. Later releases may add actions.
type Action string

// The actions on a CRD.
const (
	Create    Action = "create"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	Prune     Action = "prune"
	Retain    Action = "retain"
)

// Writes reports whether the action changes the cluster.
func (a Action) Writes() bool {
	return a == Create || a == Update || a == Prune
}

// HasState reports whether any source is in the given state.
func (r Report) HasState(state State) bool {
	return slices.ContainsFunc(r.Sources, func(s Source) bool { return s.State == state })
}

// HasChanges reports whether any of the source's actions writes.
func (s Source) HasChanges() bool {
	return slices.ContainsFunc(s.CRDs, func(c CRD) bool { return c.Action.Writes() })
}

// Brief returns the source without the changes and the affected objects, which have no bound on their size.
func (s Source) Brief() Source {
	s.CRDs, s.Findings = slices.Clone(s.CRDs), slices.Clone(s.Findings)
	for i := range s.CRDs {
		s.CRDs[i].Diff = nil
	}
	for i := range s.Findings {
		s.Findings[i].Affected = nil
	}
	return s
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (r Report) MarshalJSON() ([]byte, error) {
	type plain Report
	r.Sources = orEmpty(r.Sources)
	return json.Marshal(plain(r))
}

// MarshalJSON writes an empty list as [], so that scripts need no null check.
func (s Source) MarshalJSON() ([]byte, error) {
	type plain Source
	s.CRDs, s.Findings = orEmpty(s.CRDs), orEmpty(s.Findings)
	return json.Marshal(plain(s))
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
