package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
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

// IsOverLimit reports whether err refuses a document for its size, aliases or nesting.
func IsOverLimit(err error) bool {
	fault, ok := errors.AsType[*Error](err)
	return ok && fault.OverLimit
}

const (
	keyIsNotText = "a key is not text; quote it, or render the template that this is"
	// Text that was copied from a web page often has this character.
	noBreakSpace = "replace the no-break space with an ordinary one"
)

type rule struct {
	pattern *regexp.Regexp
	text    string
}

var (
	tooDeep       = fmt.Sprintf("nesting is deeper than the limit of %d levels", maxDepth)
	parserMessage = regexp.MustCompile(`(?s)^(?:error converting YAML to JSON: )?(?:yaml: )?(?:line (\d+): )?(.*)`)
	blockError    = regexp.MustCompile(`^did not find expected (key|'-' indicator)$`)
	// Such a key with its value can be valid YAML, and would silently set nothing.
	gluedKey = regexp.MustCompile("^[\\w./-]{1,320}:\u00a0")

	// These are the parsers' messages that quote a value, or an anchor's name,
	// which may be a password that starts with * or &.
	quotations = []rule{
		{regexp.MustCompile(`unknown anchor '.*' referenced`), "an alias has no anchor; quote a value that starts with *"},
		{regexp.MustCompile(`anchor '.*' value contains itself`), "an alias is inside its own anchor"},
		{regexp.MustCompile("(?s)cannot (?:decode|unmarshal) \\S+ `.*` (?:as a|into) "), "a value is not of the type "},
		{regexp.MustCompile(`(?:invalid|unsupported) map key.*`), keyIsNotText},
		{regexp.MustCompile(`json: unsupported value: \S+`), "a number is not finite; quote it"},
	}
	// These causes of a syntax error are hard to see in an editor.
	causes = []rule{
		{regexp.MustCompile("^ *\t"), "indent with spaces, not tabs"},
		{regexp.MustCompile("^ *(- )?([^ ]+:)?\u00a0"), noBreakSpace},
		{regexp.MustCompile("^```"), "remove the Markdown fence"},
		{regexp.MustCompile(`^\s*(//|/\*)`), "a comment begins with #"},
		{regexp.MustCompile(`\w\[\*\]`), "put quotes around a path that has [*]"},
		{regexp.MustCompile(`(: |- |\[|, )(\*[^\w]|\*[\w-]+[^\w\s,\]}-]|\*\s*$|>=?\s*v?\d)`), "put quotes around a value that begins with * or >"},
	}
)

// Redact takes what a YAML parser quotes out of a message, such as one of Helm's or kustomize's.
func Redact(message string) string {
	for _, quotation := range quotations {
		message = quotation.pattern.ReplaceAllLiteralString(message, quotation.text)
	}
	return message
}

// decodeError is for a fault that has no line of its own, in the values that start at line.
func decodeError(line int, err error) *Error {
	problem := Redact(parserMessage.FindStringSubmatch(err.Error())[2])
	return &Error{Line: line, Problem: problem + " (at this line or below)", OverLimit: strings.Contains(problem, "excessive aliasing")}
}

func (p Part) syntaxError(err error) *Error {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // The parser leaves out the first line's number.
	line, problem := max(line, 1), Redact(match[2])
	switch {
	case strings.HasPrefix(problem, "exceeded max depth"):
		return &Error{Line: p.Offset + line, Problem: tooDeep, OverLimit: true}
	case strings.Contains(problem, "UTF-8") || strings.HasPrefix(problem, "control characters"):
		return &Error{Line: p.Offset + line, Problem: problem + " in this document; save the file as UTF-8"}
	case blockError.MatchString(problem):
		problem = "it does not fit the block around it; check its indentation and quotes"
	}
	line = locate(p.Text, err, line)
	return &Error{Line: p.Offset + line, Problem: problem + causeNear(p.Text, line)}
}

// The search for a line parses the text about twenty times.
const maxSearched = 1 << 20

// locate returns the first line with which text fails in the way of err. The
// parser often reports the line where a block begins, or none at all.
func locate(text []byte, err error, reported int) int {
	if len(text) > maxSearched {
		return reported
	}
	lines := slices.Collect(bytes.Lines(text))
	return 1 + sort.Search(len(lines), func(last int) bool {
		_, found := yamlNodes(bytes.Join(lines[:last+1], nil))
		return found != nil && found.Error() == err.Error()
	})
}

// causeNear returns a clause to append to a syntax error, or "". The parser
// notices a fault a line early or late.
func causeNear(text []byte, reported int) string {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		for _, cause := range causes {
			if number >= reported-1 && number <= reported+1 && cause.pattern.Match(line) {
				return "; " + cause.text
			}
		}
	}
	return ""
}
