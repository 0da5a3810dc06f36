package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubejson "sigs.k8s.io/json"
)

func startsAsJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (text[0] == '{' || text[0] == '[')
}

// isStrictJSON reports whether text is one JSON value that repeats no key.
func isStrictJSON(text []byte) bool {
	repeats, err := kubejson.UnmarshalStrict(text, new(any), kubejson.DisallowDuplicateFields)
	return err == nil && len(repeats) == 0 && utf8.Valid(text)
}

// jsonNodes parses a stream of JSON values, with their lines. The YAML parser would
// refuse some: \/, surrogate pairs, long keys, and one object straight after another.
func jsonNodes(text []byte) ([]*yaml.Node, bool) {
	if !startsAsJSON(text) || !utf8.Valid(text) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, counted := 1, int64(0); len(open) <= 2*maxDepth; {
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content, errors.Is(err, io.EOF) && len(open) == 1
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := jsonNode(token), open[len(open)-1]
		node.Line = line
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return open[0].Content, true // The resolver refuses it for its depth.
}

func jsonNode(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: token}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	}
}

// AppendJSON appends a value as compact JSON with sorted keys, which is also
// valid YAML. Inventories hold digests of exactly these bytes. encoding/json
// escapes other characters, and correcting its output slows a render by a tenth.
func AppendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return appendString(out, value)
	case map[string]any:
		return appendObject(out, value)
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = AppendJSON(out, item)
		}
		return append(out, ']')
	case bool:
		return strconv.AppendBool(out, value)
	case json.Number:
		return append(out, value...)
	case nil:
		return append(out, "null"...)
	default:
		panic(fmt.Sprintf("yamldoc: a %T is not a value", value))
	}
}

func appendObject(out []byte, fields map[string]any) []byte {
	keys := make([]string, 0, 16)
	for key := range fields {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	out = append(out, '{')
	for i, key := range keys {
		if i > 0 {
			out = append(out, ',')
		}
		out = AppendJSON(append(appendString(out, key), ':'), fields[key])
	}
	return append(out, '}')
}

func appendString(out []byte, text string) []byte {
	out = append(out, '"')
	start := 0
	for i := 0; i < len(text); {
		if b := text[i]; b >= ' ' && b <= '~' && b != '"' && b != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		out = appendRune(append(out, text[start:i]...), r)
		i += size
		start = i
	}
	return append(append(out, text[start:]...), '"')
}

func appendRune(out []byte, r rune) []byte {
	switch {
	case r == '\n':
		return append(out, `\n`...)
	case r == '"' || r == '\\':
		return append(out, '\\', byte(r))
	case r < 0xa0 || r == 0x2028 || r == 0x2029 || r == 0xfeff || r == 0xfffe || r == 0xffff:
		return fmt.Appendf(out, `\u%04x`, r) // YAML refuses these, or reads them as line breaks.
	default:
		return utf8.AppendRune(out, r)
	}
}
