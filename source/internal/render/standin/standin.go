// Package standin refuses what takes the place of a manifest and holds none: the
// path that is left of a link, and bytes that are not text. Skipping such a file
// would look like the removal of its CRDs.
//
// No error quotes the content, which a template may have made from a user's values.
package standin

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// LongestLink is the most bytes that a link's target can have.
const LongestLink = 4096

// So many bytes tell text from binary data.
const sniffed = 512

const restoreLink = "as a link does when it is unpacked or checked out as a plain file; restore the link, or put what it leads to in its place"

// CheckText refuses a file that is not UTF-8. Hidden files pass, since macOS
// packs a binary ._NAME beside each file.
func CheckText(file string, text []byte) error {
	if tree.IsHidden(file) || utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return nil
	}
	// Text in another encoding has no control characters either, apart from the zeros of UTF-16.
	if kind := http.DetectContentType(bytes.ReplaceAll(text[:min(len(text), sniffed)], []byte{0}, nil)); !strings.HasPrefix(kind, "text/") {
		return fmt.Errorf("%s is binary data, and holds no manifests; check the source's URL and path, or remove the file", file)
	}
	return fmt.Errorf("%s cannot be read as text, so CRDs in it would be missed; save the file as UTF-8, or remove it", file)
}

// CheckDocuments refuses a document that is only a path. Where objects are
// required, as in a chart's crds/, it refuses any other bare text too.
func CheckDocuments(file string, documents []any, objectsRequired bool) error {
	for _, document := range documents {
		switch text, isText := document.(string); {
		case !isText || text == "" || tree.IsHidden(file):
		case strings.ContainsAny(text, `/\`) || tree.IsManifest(text):
			return fmt.Errorf("%s holds only a path in place of a manifest, %s", file, restoreLink)
		case objectsRequired:
			return fmt.Errorf("%s holds only text in place of a manifest; put the manifest back, or remove the file", file)
		}
	}
	return nil
}

var barePath = regexp.MustCompile(`^[\w.@+-]*(/[\w.@+-]*)+\s*$`)

// CheckFolder refuses a file that is named like a folder, and holds only a path.
func CheckFolder(file string, content []byte) error {
	if path.Ext(file) != "" || len(content) > LongestLink || !barePath.Match(content) {
		return nil
	}
	return fmt.Errorf("%s holds only a path in place of a folder, %s", file, restoreLink)
}

var crdFolder = regexp.MustCompile(`/(crds|templates)(/[^.]*)?$`)

// CheckPackedChart refuses a link in place of a manifest, or of a folder of them. Helm reads one as an empty file.
func CheckPackedChart(file string, archive []byte) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for entries := tar.NewReader(unzipped); ; {
		switch entry, err := entries.Next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", file, err)
		case entry.Linkname != "" && !tree.IsHidden(entry.Name) && (tree.IsManifest(entry.Name) || crdFolder.MatchString(entry.Name)):
			return fmt.Errorf("%s holds %s as a link, which Helm reads as an empty file; pack the chart with helm package, which follows links", file, entry.Name)
		}
	}
}
