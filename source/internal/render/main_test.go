package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/json"
)

func TestMain(m *testing.M) {
	ServeChild()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// files maps names to contents. A content of "-> TARGET" is a link.
type files map[string]string

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func (f files) under(dir string) files {
	moved := files{}
	for name, text := range f {
		moved[dir+"/"+name] = text
	}
	return moved
}

// write makes a folder of the files. One named ../NAME lies beside it, and
// $OUTSIDE stands for the absolute path of the folder above.
func (f files) write(tb testing.TB) string {
	tb.Helper()
	outside := tb.TempDir()
	root := filepath.Join(outside, "source")
	check(tb, os.Mkdir(root, 0o700))
	for name, text := range f {
		name, text = filepath.Join(root, name), strings.ReplaceAll(text, "$OUTSIDE", outside)
		check(tb, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			check(tb, os.Symlink(target, name))
		} else {
			check(tb, os.WriteFile(name, []byte(text), 0o600))
		}
	}
	return root
}

func (f files) packed() string {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if target, isLink := strings.CutPrefix(f[name], "-> "); isLink {
			must(0, archive.WriteHeader(&tar.Header{Name: "chart/" + name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must(0, archive.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o600, Size: int64(len(f[name]))}))
		must(archive.Write([]byte(f[name])))
	}
	must(0, errors.Join(archive.Close(), compressor.Close()))
	return out.String()
}

func chart(name string, chartYAML ...string) files {
	return files{"Chart.yaml": "apiVersion: v2\nname: " + name + "\nversion: 1.2.3\n" + strings.Join(chartYAML, "\n")}
}

// definition returns a CRD of 17 lines, followed by more lines of its schema.
func definition(singular string, schema ...string) string {
	text := fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]ss.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    plural: %[1]ss
    kind: K%[1]s
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
`, singular)
	for _, line := range schema {
		text += "        " + line + "\n"
	}
	return text
}

var (
	widget = definition("widget")
	gadget = definition("gadget")
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n"

func edit(text string, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

// A scenario is a source, and what its render has to yield.
type scenario struct {
	files files
	req   Request
	// remote is all that can be fetched, and each of them has to be.
	remote map[Need]files

	// crds are the singular names that are wanted, in order.
	crds string
	// has and lacks are about the JSON of all CRDs, or about the error.
	has, lacks []string
	// fails are the parts of the error that is wanted.
	fails []string
}

type scenarios map[string]scenario

func (all scenarios) run(t *testing.T) {
	t.Helper()
	for name, s := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.run(t)
		})
	}
}

func (s scenario) request(tb testing.TB) Request {
	req := s.req
	req.Root, req.OutDir = s.files.write(tb), tb.TempDir()
	unfetched := maps.Clone(s.remote)
	req.Fetch = func(_ context.Context, need Need) (string, error) {
		remote, ok := unfetched[need]
		delete(unfetched, need)
		if !ok {
			tb.Errorf("unexpected or repeated fetch of %+v", need)
		}
		if remote == nil {
			return "", errNotThere
		}
		return remote.write(tb), nil
	}
	tb.Cleanup(func() {
		for need := range unfetched {
			tb.Errorf("never fetched: %+v", need)
		}
	})
	return req
}

var errNotThere = errors.New("the server has no such thing")

func (s scenario) run(t *testing.T) *Result {
	t.Helper()
	req := s.request(t)
	result, err := Run(t.Context(), req)
	if (err != nil) != (s.fails != nil) {
		t.Fatalf("got the error %v, want one with %q", err, s.fails)
	}
	if err != nil {
		expectText(t, err.Error(), s.fails, append([]string{req.Root}, s.lacks...))
		if want := strings.Contains(err.Error(), "no CRDs"); errors.Is(err, ErrNoCRDs) != want {
			t.Errorf("errors.Is(%q, ErrNoCRDs) is not %t", err, want)
		}
		return nil
	}
	var names, contents []string
	for _, c := range result.CRDs {
		names = append(names, strings.TrimSuffix(c.Name, "s.example.com"))
		contents = append(contents, string(content(req, c)))
		if diff := cmp.Diff(typed(t, content(req, c)).Spec.Names, c.Names); diff != "" {
			t.Errorf("names of %s (-file +result):\n%s", c.Name, diff)
		}
	}
	if got := strings.Join(names, " "); got != s.crds {
		t.Errorf("got the CRDs %q, want %q", got, s.crds)
	}
	expectText(t, strings.Join(contents, "\n"), s.has, s.lacks)
	return result
}

func expectText(t *testing.T, text string, has, lacks []string) {
	t.Helper()
	for _, part := range has {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.2000s", part, text)
		}
	}
	for _, part := range lacks {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %.2000s", part, text)
		}
	}
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func content(req Request, c CRD) []byte {
	return must(os.ReadFile(filepath.Join(req.OutDir, strings.TrimPrefix(c.Digest, "sha256:"))))
}

// typed decodes a CRD as strictly as the API server can.
func typed(tb testing.TB, data []byte) *apiextensionsv1.CustomResourceDefinition {
	tb.Helper()
	var crd apiextensionsv1.CustomResourceDefinition
	problems, err := json.UnmarshalStrict(data, &crd)
	check(tb, errors.Join(append(problems, err)...))
	return &crd
}
