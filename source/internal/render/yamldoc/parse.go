package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/internal/yamlhint"
)

// Error is a fault in a document. It never quotes a value.
type Error struct {
	Line    int
	Problem string
	// OverLimit says that the document may be valid, but costs too much.
	OverLimit bool
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d: %s", e.Line, e.Problem)
}

// IsOverLimit reports whether err refuses a document for its aliases or nesting.
func IsOverLimit(err error) bool {
	fault, ok := errors.AsType[*Error](err)
	return ok && fault.OverLimit
}

// Parse returns the part's documents, without the empty ones.
// A key that is repeated with another value is an error.
func (p Part) Parse() ([]any, error) {
	return p.parse(converter{})
}

func (p Part) parse(settings converter) ([]any, error) {
	documents, err := parseText(p.Text, settings)
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Line += p.Offset
	}
	return documents, err
}

// Parse returns the documents of a whole file, without the empty ones.
func Parse(data []byte) ([]any, error) {
	return parseFile(data, converter{})
}

// ParseValues is Parse by Helm's rules for values: every number is a float64,
// and the last of two equal keys wins.
func ParseValues(data []byte) ([]any, error) {
	return parseFile(data, converter{helmValues: true})
}

func parseFile(data []byte, settings converter) ([]any, error) {
	var all []any
	for part := range Split(UTF8(data)) {
		documents, err := part.parse(settings)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

// FromNode returns the value of a node that another library parsed.
func FromNode(node *yaml.Node) (any, error) {
	return new(converter).value(node)
}

func parseText(text []byte, settings converter) ([]any, error) {
	nodes, isJSON := jsonNodes(text)
	if !isJSON {
		var err error
		if nodes, err = yamlNodes(text); err != nil {
			return nil, err
		}
	}
	var documents []any
	for _, node := range nodes {
		fresh := settings
		document, err := fresh.value(node)
		if err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

func yamlNodes(text []byte) ([]*yaml.Node, error) {
	// Joining files leaves their byte-order marks at the starts of lines.
	if joint := []byte("\n" + byteOrderMark); bytes.Contains(text[:min(len(text), 256)], joint) {
		text = bytes.Replace(text, joint, []byte("\n"), 1)
	}
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, syntaxError(text, yamlhint.Locate(text, err))
		}
		nodes = append(nodes, document.Content...)
	}
}

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(text []byte, err error) *Error {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // The parser leaves out the first line's number.
	line = max(line, 1)
	switch problem := match[2]; {
	case strings.HasPrefix(problem, "exceeded max depth"):
		return tooDeep(line)
	case strings.HasPrefix(problem, "unknown anchor"):
		// The parser would quote the name, which may be a password that starts with a star.
		return &Error{Line: line, Problem: "an alias in this document has no anchor; quote a value that starts with *"}
	case strings.Contains(problem, "UTF-8") || strings.HasPrefix(problem, "control characters"):
		return &Error{Line: line, Problem: problem + " in this document; save the file as UTF-8"}
	default:
		return &Error{Line: line, Problem: problem + yamlhint.For(text, err)}
	}
}
