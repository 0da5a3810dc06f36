package initconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/printer"
	"github.com/crdsync/crdsync/internal/prose"
)

const preamble = `# Written by "crdsync init". See what it would do with "crdsync plan".
# adopt lets a source take over the CRDs that its release has installed.
`

func (s *survey) text() string {
	var sources strings.Builder
	owners, shipped, without := map[string]string{}, sets.New[string](), []string{}
	for _, e := range s.entries {
		if !e.isListed() {
			without = append(without, e.about)
			continue
		}
		shipped.Insert(e.crds...)
		e.claim(owners)
		sources.WriteString("\n" + e.text())
	}
	text := preamble + field("namespace", s.cfg.Namespace) + "sources:\n" + sources.String()
	if len(owners) == 0 {
		text = preamble + field("namespace", s.cfg.Namespace) + "# Remove the [] along with the first source's comment marks.\nsources: []\n" + sources.String()
	}
	groups := sets.New[string]()
	for name := range s.live.Difference(shipped) {
		groups.Insert(crdspec.GroupResource(name).Group)
	}
	return text +
		list("No CRDs were found in these, with their own values:", without) +
		list("No release accounts for CRDs in these groups:", sets.List(groups)) +
		list("These could not be read:", s.gaps)
}

// claim leaves a CRD that two releases ship to the first, since copies that differ would block both.
func (e *entry) claim(owners map[string]string) {
	e.source.Adopt = e.crds
	if e.obstacle != "" {
		return
	}
	e.source.Adopt = nil
	for _, crd := range e.crds {
		if owners[crd] == "" {
			owners[crd], e.source.Adopt = e.source.Name, append(e.source.Adopt, crd)
		} else {
			e.source.Exclude = append(e.source.Exclude, crd)
		}
	}
	if len(e.source.Adopt) == 0 {
		e.obstacle = fmt.Sprintf("The source %s ships its CRDs too. Keep the one that has the newer copies.", owners[e.crds[0]])
		e.source.Adopt, e.source.Exclude = e.crds, nil
	}
}

func (e *entry) text() string {
	src := e.source
	fields := field("name", src.Name)
	switch {
	case src.Helm != nil:
		fields += field("helm", map[string]string{"url": cmp.Or(src.Helm.URL, "REPOSITORY"), "chart": src.Helm.Chart, "version": src.Helm.Version})
		if src.ReleaseName != src.Name {
			fields += field("releaseName", src.ReleaseName)
		}
		fields += field("releaseNamespace", src.ReleaseNamespace)
	case src.Follow.HelmRelease != "":
		fields += field("follow", map[string]string{"helmRelease": src.Follow.HelmRelease})
	default:
		fields += field("follow", map[string]string{"application": src.Follow.Application})
	}
	if len(src.Values) > 0 {
		fields += field("values", src.Values)
	}
	if len(src.Exclude) > 0 {
		fields += "# An earlier source ships these too.\n" + field("exclude", src.Exclude)
	}
	if len(src.Adopt) > 0 {
		fields += field("adopt", []string(src.Adopt))
	}
	item := "- " + strings.TrimPrefix(indented(fields), "  ")
	heading := e.about
	if len(e.crds) > 0 {
		heading += ", " + prose.Count(len(e.crds), "CRD")
	}
	if e.obstacle != "" {
		return indented(comment(heading) + comment(e.obstacle) + comment(item))
	}
	return indented(comment(heading) + item)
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
		out.WriteString("# " + printer.Inert(line) + "\n")
	}
	return out.String()
}

func list(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "\n" + comment(heading) + comment(indented(strings.Join(slices.Compact(items), "\n")))
}
