//go:build tools

package statuspage

import (
	"context"
	"image/color"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func findChromium(t *testing.T) string {
	t.Helper()
	if path := os.Getenv("CRDSYNC_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("no browser is on PATH; install Chromium, or name it with CRDSYNC_CHROMIUM")
	return ""
}

// visit returns the DOM that Chromium built, and the colour that it gave the page's corner.
func visit(t *testing.T, url string, flags ...string) (dom string, corner color.Color) {
	t.Helper()
	screenshot := filepath.Join(t.TempDir(), "page.png")
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir="+t.TempDir(), "--dump-dom", "--screenshot="+screenshot)
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // Chromium does not start as root without it.
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	browser := exec.CommandContext(ctx, findChromium(t), append(flags, "--enable-logging=stderr", url)...)
	browser.Stderr = &stderr
	output, err := browser.Output()
	if err != nil || strings.Contains(stderr.String(), "Content Security Policy") {
		t.Fatalf("Chromium failed (%v), or the page broke its own policy:\n%s", err, &stderr)
	}
	file, err := os.Open(screenshot)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	picture, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(output), color.RGBAModel.Convert(picture.At(0, 0))
}

func TestPageInChromium(t *testing.T) {
	for name, c := range map[string]struct {
		scheme     string
		background color.RGBA
	}{
		"light": {"1", color.RGBA{0xf5, 0xf6, 0xf8, 0xff}},
		"dark":  {"0", color.RGBA{0x10, 0x13, 0x18, 0xff}},
	} {
		t.Run(name, func(t *testing.T) {
			handler := handlerOf(withMarkup())
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if path := r.URL.Path; path != "/" && path != "/style.css" && path != "/favicon.ico" {
					t.Errorf("the browser asked for %s", path)
				}
				handler.ServeHTTP(w, r)
			}))
			defer server.Close()

			dom, corner := visit(t, server.URL, "--blink-settings=preferredColorScheme="+c.scheme)
			wantMarkupAsText(t, dom)
			if corner != c.background {
				t.Errorf("the style sheet is not in force: want the background %v, got %v", c.background, corner)
			}
		})
	}
}
