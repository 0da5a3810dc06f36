package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/gobwas/glob"
)

// Matcher returns what tells whether a name matches a glob, in which ** stands for any number of folders.
func Matcher(pattern string) (func(name string) bool, error) {
	nested, errNested := glob.Compile("/"+pattern, '/')
	flat, errFlat := glob.Compile(strings.ReplaceAll("/"+pattern, "/**/", "/"), '/')
	if errors.Join(errNested, errFlat) != nil {
		return nil, fmt.Errorf("%q is not a glob; use *, ** and ?", pattern)
	}
	return func(name string) bool { return nested.Match("/"+name) || flat.Match("/"+name) }, nil
}

// Glob returns the files and folders that match, in lexical order. Nothing in .git does.
func (t *Tree) Glob(pattern string, maxFiles int) (entries []Entry, err error) {
	wild := strings.IndexAny(pattern, "*?[")
	if wild < 0 {
		var info fs.FileInfo
		_, info, err = t.Resolve(pattern)
		entries = []Entry{{Name: path.Clean(pattern), Info: info}}
	} else if matches, errGlob := Matcher(pattern); errGlob != nil {
		return nil, errGlob
	} else {
		err = t.Walk(path.Dir(pattern[:wild]+"x"), maxFiles, func(entry Entry) error {
			if path.Base(entry.Name) == ".git" {
				return fs.SkipDir
			}
			if matches(entry.Name) {
				entries = append(entries, entry)
			}
			if strings.Count(entry.Name, "/") >= strings.Count(pattern, "/") && !strings.Contains(pattern, "**") {
				return fs.SkipDir
			}
			return nil
		})
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
