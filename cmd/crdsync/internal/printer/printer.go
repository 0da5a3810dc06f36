// Package printer shows reports, diffs and progress in a terminal.
package printer

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/crdsync/crdsync/internal/prose"
)

type color string

const (
	plain  color = ""
	bold   color = "1"
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// Printer writes to a terminal or a pipe.
type Printer struct {
	out   io.Writer
	color bool
	// width is 0 in a pipe, where lines are not wrapped.
	width int
}

// New returns a Printer that uses colour on a terminal, unless NO_COLOR is set.
func New(out io.Writer) *Printer {
	p := &Printer{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.color = os.Getenv("NO_COLOR") == ""
		if p.width, _, _ = term.GetSize(int(file.Fd())); p.width <= 0 {
			p.width = 80
		}
	}
	return p
}

// JSON writes a value as indented JSON.
func JSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Error writes an error, which may have several lines.
func (p *Printer) Error(err error) {
	lines := strings.Split(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\t", "\n  "), "\n")
	for i := range lines {
		lines[i] = prose.Inert(lines[i])
	}
	p.printf("%s %s\n", p.paint(red, "error:"), strings.Join(lines, "\n       "))
}

func (p *Printer) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(p.out, format, args...) // There is nowhere to report a closed pipe.
}

func (p *Printer) paint(c color, text string) string {
	if !p.color || c == plain {
		return prose.Inert(text)
	}
	return "\x1b[" + string(c) + "m" + prose.Inert(text) + "\x1b[0m"
}

// paragraph writes indented text, wrapped at the terminal's width. A command at its end gets one line, to be copied.
func (p *Printer) paragraph(indent int, text string) {
	margin := strings.Repeat(" ", indent)
	if before, command, found := prose.CutCommand(text); found && p.width > 0 {
		defer p.printf("%s  %s\n", margin, prose.Inert(command))
		text = before + ":"
	}
	line := ""
	for _, word := range strings.Fields(text) {
		word = prose.Inert(word)
		// A flag stays with its value, to be copied.
		last := line[strings.LastIndex(line, " ")+1:]
		afterFlag := strings.HasPrefix(last, "(--") && !strings.Contains(last, ")")
		if p.width > 0 && line != "" && !afterFlag && indent+len(line)+1+len(word) > min(p.width, 120) {
			p.printf("%s%s\n", margin, line)
			line = ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	p.printf("%s%s\n", margin, line)
}
