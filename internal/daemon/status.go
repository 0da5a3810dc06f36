package daemon

import (
	"cmp"
	"time"

	"github.com/crdsync/crdsync/report"
)

// standing is a source as the metrics and the status page show it.
type standing struct {
	report.Source
	wave        int
	lastSuccess time.Time
}

func (s *scheduler) standings() []standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	var standings []standing
	for _, t := range s.order {
		if s.selected(t) && !t.target.IsHidden() {
			result := t.result
			result.State = cmp.Or(result.State, report.Progressing)
			standings = append(standings, standing{Source: result, wave: t.src.Wave, lastSuccess: t.lastSuccess})
		}
	}
	return standings
}
