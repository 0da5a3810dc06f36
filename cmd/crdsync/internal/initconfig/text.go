package initconfig

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
)

const preamble = `# Written by "crdsync init". See what it would do with "crdsync plan".
# adopt lets a source take over the CRDs that are shown to be its release's.
`

const defaults = `defaults:
  # When a release is rolled back, keep its newer CRDs and do not stand in the way.
  keepNewer: true
`

func (s *survey) text() string {
	var sources strings.Builder
	shipped, without := sets.New[string](), []string{}
	for _, e := range s.entries {
		if !e.isListed() {
			without = append(without, e.release.String())
			continue
		}
		shipped.Insert(e.crds...)
		sources.WriteString("\n" + e.text())
	}
	head := preamble + field("namespace", s.cfg.Namespace) + defaults
	text := head + "sources:\n" + sources.String()
	if !slices.ContainsFunc(s.entries, func(e *entry) bool { return len(e.crds) > 0 && e.obstacle == "" }) {
		text = head + "# Remove the [] along with the first source's comment marks.\nsources: []\n" + sources.String()
	}
	groups := sets.New[string]()
	for name := range sets.KeySet(s.live).Difference(shipped) {
		groups.Insert(crdspec.GroupResource(name).Group)
	}
	return text +
		list("No CRDs were found in these, with their own values:", without) +
		list("No release accounts for CRDs in these groups:", sets.List(groups)) +
		list("These could not be read:", s.gaps)
}

func (e *entry) text() string {
	src := e.source
	fields := field("name", src.Name)
	switch {
	case src.Helm != nil:
		fields += locator("helm", map[string]string{"url": cmp.Or(src.Helm.URL, "REPOSITORY"), "chart": src.Helm.Chart, "version": src.Helm.Version})
	case src.OCI != nil:
		fields += locator("oci", map[string]string{"url": src.OCI.URL, "version": src.OCI.Version, "digest": src.OCI.Digest, "path": src.OCI.Path})
	case src.Git != nil:
		fields += comment("The commit is the one that is installed. Put back the branch or the version that it came from.")
		fields += locator("git", map[string]string{"url": src.Git.URL, "ref": src.Git.Ref, "path": src.Git.Path})
	case src.HTTP != nil:
		fields += locator("http", map[string]string{"url": src.HTTP.URL, "version": src.HTTP.Version, "path": src.HTTP.Path})
	case src.Local != nil:
		fields += locator("local", map[string]string{"path": filepath.Join(src.Local.Path, src.Local.Inner)})
	default:
		fields += locator("follow", map[string]string{"helmRelease": src.Follow.HelmRelease, "application": src.Follow.Application})
	}
	if src.ReleaseName != "" && src.ReleaseName != src.Name {
		fields += field("releaseName", src.ReleaseName)
	}
	if src.ReleaseName != "" {
		fields += field("releaseNamespace", src.ReleaseNamespace)
	}
	if src.Hold {
		fields += field("hold", true)
	}
	if len(src.Values) > 0 {
		fields += field("values", src.Values)
	}
	if len(src.Adopt) > 0 {
		fields += field("adopt", []string(src.Adopt))
	}
	fields += reasons("Not adopted. Move one from exclude to adopt only if you know that it is this release's:", e.doubted)
	fields += reasons("Left to another source that ships them too:", e.taken)
	if len(src.Exclude) > 0 {
		fields += field("exclude", src.Exclude)
	}
	item := "- " + strings.TrimPrefix(indented(fields), "  ")
	heading := e.release.String()
	if len(e.crds) > 0 {
		heading += ", " + prose.Count(len(e.crds), "CRD")
	}
	if e.obstacle != "" {
		return indented(comment(heading) + comment(e.obstacle) + comment(item))
	}
	return indented(comment(heading) + item)
}

func reasons(heading string, crds []leftOut) string {
	var lines []string
	for _, left := range crds {
		lines = append(lines, left.crd+": "+left.reason)
	}
	return strings.TrimPrefix(list(heading, lines), "\n")
}

func locator(key string, keys map[string]string) string {
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	return field(key, keys)
}

func field(key string, value any) string {
	text, _ := yaml.Marshal(map[string]any{key: value}) // Strings and booleans always have a YAML form.
	return string(text)
}

func indented(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString("  " + line)
	}
	return out.String()
}

// comment keeps text from the cluster inside the comment, whatever line breaks it has.
func comment(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) })
	var out strings.Builder
	for _, line := range lines {
		out.WriteString("# " + prose.Inert(line) + "\n")
	}
	return out.String()
}

func list(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "\n" + comment(heading) + comment(indented(strings.Join(slices.Compact(items), "\n")))
}
