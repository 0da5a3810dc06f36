// Package charset turns what an editor or a shell saved into UTF-8 text.
package charset

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 decodes data as its byte-order mark says, and drops the mark. Data
// without a mark stays as it is, even if it is binary.
func ToUTF8(data []byte) []byte {
	if len(data) == 0 || data[0] < 0xef {
		return data // No mark starts so, and a copy adds a tenth to the memory of a large render.
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad input is replaced, not refused.
	return text
}

// NewReader is ToUTF8 for a file that is too large to hold.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
