// Package yamldoc reads YAML and JSON as kubectl and Helm do, with their parser.
// It adds what that parser lacks: limits, and errors that give the line and
// quote no value. Those come from the nodes of a second parser, which costs as
// much again, and so reads only the manifests that need it.
//
// A manifest's value is a map[string]any, []any, string, bool, json.Number or nil.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	kubeyaml "go.yaml.in/yaml/v2"

	"github.com/crdsync/crdsync/internal/charset"
)

// Parse returns the documents of a whole file, without the empty ones.
func Parse(data []byte) ([]any, error) {
	var all []any
	for part := range Split(charset.ToUTF8(data)) {
		documents, err := part.Parse()
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

// This matches every anchor that an alias could follow, and little prose.
var anchor = regexp.MustCompile(`&[\w-]+[^\w=;-]`)

// Parse returns the part's documents, without the empty ones.
// A key that is repeated with another value is an error.
func (p Part) Parse() ([]any, error) {
	isJSON := startsAsJSON(p.Text)
	if isJSON && isStrictJSON(p.Text) || !isJSON && !anchor.Match(p.Text) {
		if documents, err := decodeAll(newDecoder(p.Text, isJSON, true)); err == nil {
			return documents, nil
		}
	}
	// The nodes show what aliases cost, and where a fault is, if it is one.
	nodes, isJSON, err := p.nodes(new(resolver))
	if err == nil {
		err = checkRepeatedKeys(nodes)
	}
	if err != nil {
		return nil, err
	}
	documents, err := decodeAll(newDecoder(p.Text, isJSON, false))
	if err != nil {
		return nil, decodeError(p.Offset+1, err)
	}
	return documents, nil
}

func newDecoder(text []byte, isJSON, strict bool) func(into any) error {
	if isJSON {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return decoder.Decode
	}
	decoder := kubeyaml.NewDecoder(bytes.NewReader(text))
	decoder.SetStrict(strict)
	return decoder.Decode
}

func decodeAll(decode func(into any) error) ([]any, error) {
	var documents []any
	for {
		var document any
		err := decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			document, err = jsonValue(document, 1)
		}
		if err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

// jsonValue gives a decoded value text for keys, and one spelling for each number.
// kubectl does so by writing JSON and reading it back, which takes a third longer.
func jsonValue(value any, depth int) (_ any, err error) {
	if depth > maxDepth+1 {
		return nil, errors.New(tooDeep)
	}
	switch value := value.(type) {
	case nil, string, bool:
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = jsonValue(value[i], depth+1)
		}
	case map[any]any:
		return jsonObject(value, depth)
	case map[string]any:
		return jsonObject(value, depth)
	default:
		return jsonNumber(value)
	}
	return value, err
}

func jsonObject[K comparable](mapping map[K]any, depth int) (_ any, err error) {
	fields := make(map[string]any, len(mapping))
	for key, value := range mapping {
		name, isText := any(key).(string)
		if any(key) == nil {
			return nil, errors.New(keyIsNotText)
		} else if !isText {
			name = fmt.Sprint(key)
		}
		if fields[name], err = jsonValue(value, depth+1); err != nil {
			return nil, err
		}
	}
	if len(fields) < len(mapping) {
		return nil, errors.New("a key is written both with and without quotes; keep one")
	}
	return fields, nil
}

func jsonNumber(number any) (any, error) {
	if written, ok := number.(json.Number); ok && strings.ContainsAny(string(written), ".eE") {
		number, _ = written.Float64() // One that is too large becomes infinite, which Marshal refuses.
	}
	text, err := json.Marshal(number)
	if string(text) == "-0" {
		text = text[1:]
	}
	return json.Number(text), err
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
