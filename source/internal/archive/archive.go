// Package archive unpacks tar, gzip and zip files into a folder, within limits.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
)

const (
	headSize       = 512
	tarMagicOffset = 257
)

func isGzip(head []byte) bool { return bytes.HasPrefix(head, []byte("\x1f\x8b")) }

func isZip(head []byte) bool { return bytes.HasPrefix(head, []byte("PK\x03\x04")) }

func isTar(head []byte) bool {
	magic := head[min(len(head), tarMagicOffset):]
	return bytes.HasPrefix(magic, []byte("ustar\x00")) || bytes.HasPrefix(magic, []byte("ustar  \x00"))
}

func headOf(file *os.File) []byte {
	head := make([]byte, headSize)
	n, _ := file.ReadAt(head, 0) // The next read of the file reports any error.
	return head[:n]
}

// Is reports whether file is an archive, by its content.
func Is(file *os.File) bool {
	head := headOf(file)
	return isGzip(head) || isZip(head) || isTar(head)
}

// Unpack writes out an archive. Any other file, gzipped or not, is written
// under name, and that name is returned.
func Unpack(ctx context.Context, file *os.File, name string, into Folder) (single string, err error) {
	err = into.Write(func(w *Writer) error {
		var stream io.Reader = io.NewSectionReader(file, 0, math.MaxInt64)
		switch head := headOf(file); {
		case isZip(head):
			return unzip(ctx, file, w)
		case isGzip(head):
			if stream, err = gzip.NewReader(stream); err != nil {
				return err
			}
		}
		content := bufio.NewReaderSize(stream, 64<<10)
		if head, _ := content.Peek(headSize); isTar(head) {
			return untar(ctx, content, w)
		}
		single = fileName(name)
		return w.File(ctx, single, UnknownSize, content)
	})
	if err != nil {
		return "", fmt.Errorf("unpacking %s: %w", name, err)
	}
	return single, nil
}

func fileName(name string) string {
	if clean, err := cleanName(strings.TrimSuffix(path.Base(name), ".gz")); err == nil && clean != "." {
		return path.Base(clean)
	}
	return "manifest.yaml"
}

// isMacMetadata finds the files that macOS adds beside each one that it packs.
func isMacMetadata(name string) bool {
	return strings.HasPrefix(path.Base(name), "._") || strings.HasPrefix(name, "__MACOSX/")
}

func untar(ctx context.Context, stream io.Reader, w *Writer) error {
	// Extended headers are read but never returned, so bound what lies between entries.
	limited := &io.LimitedReader{R: stream}
	const maxHeaders = 4 << 20
	for entries, unread := tar.NewReader(limited), int64(0); ctx.Err() == nil; {
		limited.N = unread + maxHeaders
		header, err := entries.Next()
		if errors.Is(err, io.EOF) && limited.N > 0 {
			return readTrailer(limited)
		}
		if err != nil {
			return fmt.Errorf("the archive is damaged: %w", err)
		}
		limited.N, unread = math.MaxInt64, 0
		switch kind := header.Typeflag; {
		case isMacMetadata(header.Name):
			err, unread = w.budget.Spend(header.Size), header.Size
		case kind == tar.TypeDir:
			err = w.Dir(header.Name)
		case kind == tar.TypeSymlink:
			err = w.Link(header.Name, strings.NewReader(header.Linkname))
		case kind == tar.TypeLink:
			err = w.copyOf(ctx, header.Name, header.Linkname)
		case kind == tar.TypeReg, kind == tar.TypeGNUSparse:
			err = w.File(ctx, header.Name, header.Size, entries)
		default:
			err, unread = w.budget.Spend(header.Size), header.Size
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// directoryReader stops the zip package, which loads a whole directory before
// anything can count it, from reading a larger one than the limits allow.
type directoryReader struct {
	file *os.File
	left int64
	over error
}

func (r *directoryReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, r.over
	}
	return r.file.ReadAt(p, offset)
}

func unzip(ctx context.Context, file *os.File, w *Writer) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	const bytesPerEntry, searchForEnd = 256, 1 << 20
	reader := &directoryReader{file, int64(w.budget.limits.Files)*bytesPerEntry + searchForEnd, w.budget.tooManyFiles()}
	entries, err := zip.NewReader(reader, info.Size())
	if err != nil {
		return err
	}
	reader.left = math.MaxInt64
	for _, entry := range entries.File {
		if isMacMetadata(entry.Name) {
			continue
		}
		if err := unzipEntry(ctx, entry, w); err != nil {
			return err
		}
	}
	return nil
}

func unzipEntry(ctx context.Context, entry *zip.File, w *Writer) error {
	if entry.Mode().IsDir() || strings.HasSuffix(entry.Name, `\`) {
		return w.Dir(entry.Name)
	}
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if entry.Mode()&fs.ModeSymlink != 0 {
		return w.Link(entry.Name, content)
	}
	return w.File(ctx, entry.Name, int64(min(entry.UncompressedSize64, math.MaxInt64)), content)
}

// readTrailer reaches gzip's checksum, which comes after the end of the entries.
// BSD tar pads a pipe with zeros after that, which read as a bad header.
func readTrailer(stream io.Reader) error {
	_, err := io.Copy(io.Discard, stream)
	if errors.Is(err, gzip.ErrHeader) {
		return nil
	}
	return err
}
