package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unpack returns the folder, which has only the archive beside it.
func unpack(t *testing.T, data []byte) (string, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "archive"), data, 0o600))
	file, err := os.Open(filepath.Join(dir, "archive"))
	must(t, err)
	defer file.Close()
	into := Folder{filepath.Join(dir, "out"), NewBudget(config.Limits{Unpacked: 1 << 20, Files: 100})}
	_, err = Unpack(t.Context(), file, "archive", into)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("something was written outside the folder: %v", entries)
	}
	return into.Dir, err
}

// tarOf gives each entry of one byte the content x. Larger ones get none.
func tarOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var packed bytes.Buffer
	entries := tar.NewWriter(&packed)
	for _, header := range headers {
		must(t, entries.WriteHeader(&header))
		if header.Size == 1 {
			_, err := entries.Write([]byte("x"))
			must(t, errors.Join(err, entries.Flush()))
		}
	}
	return packed.Bytes()
}

func TestRefusals(t *testing.T) {
	var zipped bytes.Buffer
	entries := zip.NewWriter(&zipped)
	for i := range 30_000 {
		_, err := entries.CreateRaw(&zip.FileHeader{Name: fmt.Sprint("__MACOSX/", i)})
		must(t, err)
	}
	must(t, entries.Close())

	for name, tt := range map[string]struct {
		data []byte
		want string
	}{
		"a name that climbs out":          {tarOf(t, tar.Header{Name: "a/../../x", Size: 1}), "leads out"},
		"one that climbs on Windows":      {tarOf(t, tar.Header{Name: `..\x`, Size: 1}), "leads out"},
		"an absolute name":                {tarOf(t, tar.Header{Name: filepath.Join(t.TempDir(), "x"), Size: 1}), "leads out"},
		"a file behind a link":            {tarOf(t, tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "a/x", Size: 1}), "exists"},
		"a hard link to the outside":      {tarOf(t, tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "../archive"}), "leads out"},
		"gigabytes, before any is read":   {tarOf(t, tar.Header{Name: "a", Size: 5 << 30}), "limits.unpacked"},
		"gigabytes that would be skipped": {tarOf(t, tar.Header{Name: "._a", Size: 5 << 30}), "limits.unpacked"},
		"folders that only a name makes":  {tarOf(t, tar.Header{Name: strings.Repeat("a/", 200) + "x", Size: 1}), "limits.files"},
		"a file that is cut short":        {tarOf(t, tar.Header{Name: "a", Size: 100}), "unexpected EOF"},
		"a zip directory without end":     {zipped.Bytes(), "limits.files"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := unpack(t, tt.data); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v; want an error with %q", err, tt.want)
			}
		})
	}
}

func TestOddButHarmlessEntries(t *testing.T) {
	dir, err := unpack(t, tarOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "as git archive writes"}},
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "./a/../file", Size: 1},
		tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "file"},
		tar.Header{Name: "a/soft", Typeflag: tar.TypeSymlink, Linkname: "../file"},
		tar.Header{Name: "pipe", Typeflag: tar.TypeFifo},
	))
	must(t, err)
	for _, name := range []string{"file", "hard", "a/soft"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); string(data) != "x" {
			t.Errorf("%s holds %q: %v", name, data, err)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("got %v; want a, file and hard", entries)
	}
}

func TestPaddingAfterGzip(t *testing.T) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	endOfEntries := make([]byte, 1024)
	_, err := compressor.Write(append(tarOf(t, tar.Header{Name: "file", Size: 1}), endOfEntries...))
	must(t, errors.Join(err, compressor.Close()))
	for _, padding := range []int{0, 10, 10_000} {
		padded := slices.Concat(packed.Bytes(), make([]byte, padding))
		if _, err := unpack(t, padded); err != nil {
			t.Errorf("with %d zeros: %v", padding, err)
		}
		padded[packed.Len()-8]++
		if _, err := unpack(t, padded); !errors.Is(err, gzip.ErrChecksum) {
			t.Errorf("with %d zeros and a wrong checksum: got %v", padding, err)
		}
	}
}
