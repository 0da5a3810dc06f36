package printer

import (
	"fmt"
	"io"
	"strings"
	gosync "sync"
	"time"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync"
)

// How often a stage is shown again while it lasts.
const (
	terminalPace = 100 * time.Millisecond
	pipePace     = 5 * time.Second
)

// Progress shows long work: on a terminal as one line that is redrawn, and in a
// pipe as plain lines.
type Progress struct {
	*Printer

	mu     gosync.Mutex
	active map[string]sync.Progress
	shown  map[string]time.Time
	drawn  bool
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer) *Progress {
	return &Progress{Printer: New(out), active: map[string]sync.Progress{}, shown: map[string]time.Time{}}
}

// Update is safe for concurrent use.
func (p *Progress) Update(step sync.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step.Stage == sync.Finished {
		delete(p.active, step.Source)
		return
	}
	p.active[step.Source] = step

	key, pace := step.Source+" "+string(step.Stage), pipePace
	if p.width > 0 {
		pace = terminalPace
	}
	if ends := step.Total > 0 && step.Done == step.Total; !ends && time.Since(p.shown[key]) < pace {
		return
	}
	p.shown[key] = time.Now()
	if p.width == 0 {
		p.printf("%s\n", describe(step))
		return
	}
	line := describe(step)
	if others := len(p.active) - 1; others > 0 {
		line += fmt.Sprintf(" (and %s)", prose.Count(others, "other source"))
	}
	p.printf("\r\x1b[K%s", p.paint(faint, line[:min(len(line), p.width-1)]))
	p.drawn = true
}

// Clear removes the line from a terminal.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		p.printf("\r\x1b[K")
		p.drawn = false
	}
}

func describe(step sync.Progress) string {
	text := strings.TrimPrefix(step.Source+": "+string(step.Stage), ": ")
	switch {
	case step.Stage == sync.Migrating, step.Stage == sync.Restoring:
		text += fmt.Sprintf(" %s, %s so far", step.CRD, prose.Count(step.Done, "object"))
	case step.Total > 0:
		text += fmt.Sprintf(", %d of %s done", step.Done, prose.Count(step.Total, "CRD"))
	case step.CRD != "":
		text += " " + step.CRD
	}
	return prose.Inert(text)
}
