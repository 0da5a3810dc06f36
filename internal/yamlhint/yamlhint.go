// Package yamlhint names the causes of YAML syntax errors that are hard to see
// in an editor, and that the parser's message does not give away.
package yamlhint

import (
	"bytes"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Text that was copied from a web page often has this character.
const noBreakSpace = "replace the no-break space with an ordinary one"

var (
	lineNumber = regexp.MustCompile(`line (\d+):`)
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
