package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/crdsync/crdsync/source/internal/credentials"
)

// File is something to download.
type File struct {
	URL *url.URL
	// Compress lets the server gzip it in transit. Archives do not ask for it: some
	// servers label a .tgz as gzipped, and undoing that would change its checksum.
	Compress bool
}

// lastSeen is the record of a URL's latest download.
type lastSeen struct {
	Digest, ETag, LastModified string
}

func (f File) key() string { return "url " + f.URL.String() }

// Current returns the digest of what a URL serves now. It downloads the file
// to the cache unless the server says that it has not changed.
func (c *Client) Current(ctx context.Context, file File) (string, error) {
	done, err := c.env.Cache.Lock(ctx, file.key())
	if err != nil {
		return "", fmt.Errorf("waiting for %s: %w", credentials.Display(file.URL), err)
	}
	defer done()
	var seen lastSeen
	c.env.Cache.Load(file.key(), &seen)
	return c.download(ctx, file, seen)
}

// MismatchError says that a download is not the one that was expected.
type MismatchError struct {
	URL, Got, Want string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%s has the checksum %s, not %s", e.URL, e.Got, e.Want)
}

// Open returns the file that has digest, from the cache or else from its URL.
func (c *Client) Open(ctx context.Context, file File, digest string) (*os.File, error) {
	if blob, err := c.env.Cache.Open(digest); err == nil {
		return blob, nil
	}
	got, err := c.download(ctx, file, lastSeen{})
	if err != nil {
		return nil, err
	}
	if got != digest {
		return nil, &MismatchError{credentials.Display(file.URL), got, digest}
	}
	return c.env.Cache.Open(digest)
}

func (c *Client) download(ctx context.Context, file File, seen lastSeen) (string, error) {
	header := http.Header{}
	if !file.Compress {
		header.Set("Accept-Encoding", "identity")
	}
	if seen.ETag != "" {
		header.Set("If-None-Match", seen.ETag)
	} else if seen.LastModified != "" {
		header.Set("If-Modified-Since", seen.LastModified)
	}
	resp, err := c.Do(ctx, http.MethodGet, file.URL, header, nil)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified {
		if seen.Digest == "" {
			return "", &StatusError{URL: credentials.Display(file.URL), Code: resp.StatusCode}
		}
		return seen.Digest, nil
	}
	digest, err := c.env.Cache.Put(resp.Body)
	if err != nil {
		return "", fmt.Errorf("downloading %s: %w", credentials.Display(file.URL), err)
	}
	return digest, c.env.Cache.Store(file.key(), lastSeen{digest, resp.Header.Get("ETag"), reliableLastModified(resp.Header)})
}

// reliableLastModified returns Last-Modified, unless the file could change again within
// that second and keep the date (RFC 9110, section 8.8.2.2).
func reliableLastModified(header http.Header) string {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	now, _ := http.ParseTime(header.Get("Date"))
	if err != nil || now.Sub(modified) < time.Second {
		return ""
	}
	return header.Get("Last-Modified")
}
