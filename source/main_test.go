package source

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func TestMain(m *testing.M) {
	ServeRenderChild()
	// No test may see the logins, the agent or the proxy of whoever runs it.
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, mark := range []string{"XDG_", "HELM_", "DOCKER_", "REGISTRY_", "SSH_", "_PROXY"} {
			if strings.Contains(strings.ToUpper(name), mark) {
				_ = os.Unsetenv(name)
			}
		}
	}
	_ = os.Setenv("HOME", home)
	m.Run()
}

type files = map[string]string

// crd returns the manifest of PLURAL.example.com.
func crd(plural string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]s.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: %[1]s, kind: Kind%[1]s}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`, plural)
}

// chart returns the chart "shop", which ships one CRD.
func chart(t *testing.T, version, plural string) []byte {
	t.Helper()
	return server.Chart(t, "shop", version, files{"crds/crd.yaml": crd(plural)})
}

func newLoader(t *testing.T) *Loader {
	t.Helper()
	return NewLoader(Options{CacheDir: t.TempDir(), ToolVersion: "test"})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, content files) string {
	t.Helper()
	return server.WriteFiles(t, t.TempDir(), content)
}

func file(t *testing.T, name, content string) string {
	t.Helper()
	return filepath.Join(folder(t, files{name: content}), name)
}

func resolve(t *testing.T, l *Loader, src config.Source) *Revision {
	t.Helper()
	rev, err := l.Resolve(t.Context(), src)
	must(t, err)
	return rev
}

func load(ctx context.Context, l *Loader, src config.Source) (*Bundle, error) {
	rev, err := l.Resolve(ctx, src)
	if err != nil {
		return nil, err
	}
	return l.Render(ctx, rev, "")
}

// wantCRDs loads a source, and checks the plurals of its CRDs.
func wantCRDs(t *testing.T, l *Loader, src config.Source, plurals ...string) *Bundle {
	t.Helper()
	bundle, err := load(t.Context(), l, src)
	must(t, err)
	var got []string
	for _, crd := range bundle.CRDs {
		got = append(got, crd.Names.Plural)
	}
	if diff := cmp.Diff(plurals, got); diff != "" {
		t.Fatalf("CRDs (-want +got):\n%s", diff)
	}
	return bundle
}

// wantFailure loads a source, and checks that the error has every part.
func wantFailure(t *testing.T, l *Loader, src config.Source, parts ...string) string {
	t.Helper()
	_, err := load(t.Context(), l, src)
	return wantError(t, err, parts...)
}

func wantError(t *testing.T, err error, parts ...string) string {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
	return err.Error()
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// noise returns bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}
