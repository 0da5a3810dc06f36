package statuspage

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/crdsync/crdsync/report"
)

// view is a Status arranged for the template.
type view struct {
	Status
	Now      time.Time
	Tallies  []tally
	CRDs     int
	Sections []section
}

type tally struct {
	State   report.State
	Sources int
}

type section struct {
	Title   string
	Sources []card
}

type card struct {
	Source
	// Blocking findings are always in sight, and Notes are folded away.
	Blocking, Notes []report.Finding
}

func newView(status Status) view {
	v := view{Status: status, Now: time.Now().UTC()}
	states, crds := map[report.State]int{}, map[string]bool{}
	waves := map[int][]card{}
	var removed []card
	for _, source := range status.Sources {
		if source.Removed {
			removed = append(removed, newCard(source))
			continue
		}
		waves[source.Wave] = append(waves[source.Wave], newCard(source))
		states[source.State]++
		for _, crd := range source.CRDs {
			crds[crd.Name] = true
		}
	}
	v.CRDs = len(crds)
	for _, state := range report.States() {
		if states[state] > 0 {
			v.Tallies = append(v.Tallies, tally{state, states[state]})
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		v.Sections = append(v.Sections, section{"Wave " + strconv.Itoa(wave), waves[wave]})
	}
	if len(removed) > 0 {
		v.Sections = append(v.Sections, section{"No longer in the config", removed})
	}
	return v
}

func newCard(source Source) card {
	c := card{Source: source}
	for _, f := range source.Findings {
		if f.Blocking {
			c.Blocking = append(c.Blocking, f)
		} else {
			c.Notes = append(c.Notes, f)
		}
	}
	return c
}
