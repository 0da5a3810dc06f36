package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// PathGlobs are globs on field paths, with commas between them. In the file they are a list.
//
// A * matches any text, and a ? one character, while [*] is only itself, as findings print it.
// Letter case counts, as it does in an object.
type PathGlobs string

// List returns the globs.
func (g PathGlobs) List() []string {
	if g == "" {
		return nil
	}
	return strings.Split(string(g), ",")
}

// pathGlobsOf keeps an empty list from meaning all paths: it comes out as empty globs, which are invalid.
func pathGlobsOf(typed []string) PathGlobs {
	globs := strings.Split(strings.Join(typed, ","), ",")
	for i, glob := range globs {
		// kubectl and managedFields print a path with a leading dot.
		if globs[i] = strings.TrimSpace(glob); globs[i] != crdspec.RootPath {
			globs[i] = strings.TrimPrefix(globs[i], ".")
		}
	}
	if joined := strings.Join(globs, ","); joined != "" {
		return PathGlobs(joined)
	}
	return ","
}

// A free-form field can have any name, and a suggestion is pasted into a shell.
var unsafeInGlob = regexp.MustCompile(`[^\w.*\[\]/@$-]`)

func globsFor(paths []string) PathGlobs {
	globs := make([]string, len(paths))
	for i, path := range paths {
		globs[i] = unsafeInGlob.ReplaceAllString(path, "?")
	}
	return PathGlobs(strings.Join(slices.Compact(globs), ","))
}

// A finding with too many paths has a * in place of the rest, which a ? must not match.
var globToRegexp = strings.NewReplacer(`\[\*\]`, `\[\*\]`, `\*`, `.*`, `\?`, `[^*]`, `,`, `|`)

func (g PathGlobs) matcher() func(path string) bool {
	if g == "" {
		return func(string) bool { return true }
	}
	pattern, err := regexp.Compile(`^(?s:` + globToRegexp.Replace(regexp.QuoteMeta(string(g))) + `)$`)
	return func(path string) bool { return err == nil && pattern.MatchString(path) }
}

var numberedItem = regexp.MustCompile(`\[\d*\]`)

func (g PathGlobs) validate() error {
	for _, glob := range g.List() {
		switch {
		case glob == "":
			return errors.New("a path is empty; write one like spec.colour, or leave paths out to accept all")
		case numberedItem.MatchString(glob):
			return fmt.Errorf("the path %q matches nothing, since findings print each item as [*]; write that", glob)
		}
	}
	return nil
}
