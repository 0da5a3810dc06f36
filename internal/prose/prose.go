// Package prose puts counts and lists into the sentences that crdsync prints.
package prose

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Count returns "1 object" or "3 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Quoted is List with each item in quotation marks.
func Quoted(items []string, limit int) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return List(quoted, limit)
}

// Clauses is List for items that have commas of their own: "a; b; and 3 more".
func Clauses(items []string, limit int) string {
	if len(items) > limit {
		return fmt.Sprintf("%s; and %d more", strings.Join(items[:limit], "; "), len(items)-limit)
	}
	return strings.Join(items, "; ")
}

// List returns "a, b and c". Past limit items, it counts the rest.
func List(items []string, limit int) string {
	switch {
	case len(items) > limit:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
	case len(items) > 1:
		return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
	}
	return strings.Join(items, "")
}

// A message that ends in a command has no full stop.
var lastCommand = regexp.MustCompile(`^(.*): ((?:kubectl|crdsync) .*[^.])$`)

// CutCommand splits a message at the colon before the command that it ends in.
func CutCommand(message string) (before, command string, found bool) {
	if match := lastCommand.FindStringSubmatch(message); match != nil {
		return match[1], match[2], true
	}
	return message, "", false
}

var plainWord = regexp.MustCompile(`^[\w.,:/@+=-]+$`)

// ShellWord quotes text, if it has to, so that a shell takes it as one word and expands nothing.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Inert escapes the characters by which text from a source could steer a
// terminal, or forge a line of output.
func Inert(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
