// Package yamlhint names the causes of YAML syntax errors that are hard to see
// in an editor, and that the parser's message does not give away.
package yamlhint

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Text that was copied from a web page often has this character.
const noBreakSpace = "replace the no-break space with an ordinary one"

var (
	lineNumber = regexp.MustCompile(`line (\d+):`)
	blockError = regexp.MustCompile(`did not find expected (key|'-' indicator)$`)
	gluedKey   = regexp.MustCompile("^[\\w./-]+:\u00a0")
	causes     = []struct {
		pattern *regexp.Regexp
		advice  string
	}{
		{regexp.MustCompile("^ *\t"), "indent with spaces, not tabs"},
		{regexp.MustCompile("^ *(- )?([^ ]+:)?\u00a0"), noBreakSpace},
		{regexp.MustCompile("^```"), "remove the Markdown fence"},
		{regexp.MustCompile(`^\s*(//|/\*)`), "a comment begins with #"},
		{regexp.MustCompile(`(: |- |\[|, )(\*[^\w]|\*$|>=?\s*v?\d)`), "put quotes around a value that begins with * or >"},
	}
)

// The search for a line parses the text about twenty times.
const maxSearched = 1 << 20

// Locate corrects an error that gives the line where a block begins, to the line
// that does not fit into it: the first with which the text fails in that way.
func Locate(text []byte, err error) error {
	if len(text) > maxSearched || !blockError.MatchString(err.Error()) {
		return err
	}
	lines := slices.Collect(bytes.Lines(text))
	at := sort.Search(len(lines), func(last int) bool {
		found := yaml.Unmarshal(bytes.Join(lines[:last+1], nil), new(yaml.Node))
		return found != nil && found.Error() == err.Error()
	})
	if at == len(lines) {
		return err
	}
	return fmt.Errorf("yaml: line %d: it does not fit the block around it; check its indentation and quotes", at+1)
}

// For returns a clause to append to the parser's error about text, or "".
func For(text []byte, err error) string {
	reported := 1 // The parser leaves out the first line's number.
	if match := lineNumber.FindStringSubmatch(err.Error()); match != nil {
		reported, _ = strconv.Atoi(match[1])
	}
	number := 0
	for line := range bytes.Lines(text) {
		// The parser notices a fault a line early or late.
		if number++; number < reported-1 {
			continue
		}
		if number > reported+1 {
			break
		}
		for _, cause := range causes {
			if cause.pattern.Match(bytes.TrimRight(line, "\r\n")) {
				return "; " + cause.advice
			}
		}
	}
	return ""
}

// Misread returns what is wrong with a scalar that was meant as a key and its
// value, or "". Such a line can be valid YAML, and would silently set nothing.
func Misread(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && gluedKey.MatchString(node.Value) {
		return noBreakSpace + ", or put quotes around the text"
	}
	return ""
}
