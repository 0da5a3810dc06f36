// Package yamldoc reads YAML and JSON documents into the values that kubectl
// and Helm would send for them, within limits on aliases and nesting.
//
// A value is a map[string]any, []any, string, bool, json.Number or nil.
package yamldoc

import (
	"bytes"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// UTF8 returns the text of a file that may start with a byte-order mark.
func UTF8(data []byte) []byte {
	if len(data) == 0 || data[0] < byteOrderMark[0] {
		return data // Every mark starts with a higher byte, and the decoder would copy the file.
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad input is replaced, not refused.
	return text
}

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
			if !yield(Part{Text: text[:end], Offset: offset}) {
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
