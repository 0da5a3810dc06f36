package yamldoc

import (
	"bytes"
	"iter"
)

// A Part is a run of whole documents, usually one, that parses by itself.
type Part struct {
	Text []byte
	// Offset is the number of lines before Text in its file.
	Offset int
}

// Split cuts UTF-8 text before each document marker, so that the parts can be
// parsed in parallel. YAML forbids a marker at the start of a line inside any
// scalar: https://yaml.org/spec/1.2.2/#rule-c-forbidden.
func Split(text []byte) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for offset := 0; len(text) > 0; {
			end := nextMarker(text)
			part := Part{Text: text[:end], Offset: offset}
			// Joining files leaves their byte-order marks at the starts of lines.
			if joint := []byte("\n\ufeff"); bytes.Contains(text[:min(end, 256)], joint) {
				part.Text = bytes.Replace(part.Text, joint, []byte("\n"), 1)
			}
			if !yield(part) {
				return
			}
			offset += bytes.Count(text[:end], []byte("\n"))
			text = text[end:]
		}
	}
}

func nextMarker(text []byte) int {
	const marker = "---"
	for from := 1; from < len(text); {
		i := bytes.Index(text[from:], []byte(marker))
		if i < 0 {
			break
		}
		at := from + i
		from = at + len(marker)
		if text[at-1] != '\n' || from < len(text) && !bytes.ContainsAny(text[from:from+1], " \t\r\n") {
			continue
		}
		// A directive such as %YAML belongs to the document after it.
		if previous := bytes.LastIndexByte(text[:at-1], '\n') + 1; text[previous] != '%' {
			return at
		}
	}
	return len(text)
}
