package gitops

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"
)

// parameters are what a generator gives the template for one Application.
type parameters = map[string]any

// templating says how an ApplicationSet's texts are filled in.
type templating struct {
	GoTemplate        bool
	GoTemplateOptions []string
}

// fill returns a copy of a value with each text filled in, keys too.
func (t templating) fill(value any, p parameters) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return t.fillText(value, p)
	case []any:
		items := slices.Clone(value)
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = t.fill(items[i], p)
		}
		return items, err
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, item := range value {
			if key, err = t.fillText(key, p); err == nil {
				fields[key], err = t.fill(item, p)
			}
			if err != nil {
				return nil, err
			}
		}
		return fields, nil
	}
	return value, nil
}

var tag = regexp.MustCompile(`\{\{(.*?)\}\}`)

func (t templating) fillText(text string, p parameters) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if !t.GoTemplate {
		flat := flatten(p)
		return tag.ReplaceAllStringFunc(text, func(found string) string {
			if value, ok := flat[strings.TrimSpace(found[2:len(found)-2])]; ok {
				return value
			}
			return found
		}), nil
	}
	parsed := template.New("").Funcs(functions())
	for _, option := range t.GoTemplateOptions {
		if !slices.Contains([]string{"missingkey=default", "missingkey=invalid", "missingkey=zero", "missingkey=error"}, option) {
			return "", fmt.Errorf("%q is not one of the goTemplateOptions; try missingkey=error", option)
		}
		parsed.Option(option)
	}
	var filled strings.Builder
	_, err := parsed.Parse(text)
	if err == nil {
		err = parsed.Execute(&filled, p)
	}
	return filled.String(), err
}

// flatten names each scalar by its dotted path.
func flatten(p parameters) map[string]string {
	flat := map[string]string{}
	var add func(name string, value any)
	add = func(name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				add(name+"."+key, item)
			}
		case []any:
			for i, item := range value {
				add(fmt.Sprintf("%s.%d", name, i), item)
			}
		default:
			flat[name[1:]] = fmt.Sprint(value)
		}
	}
	add("", p)
	return flat
}

// functions are those of https://argo-cd.readthedocs.io/en/stable/operator-manual/applicationset/GoTemplate/.
var functions = sync.OnceValue(func() template.FuncMap {
	all := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(all, name)
	}
	all["normalize"], all["slugify"] = normalize, slugify
	all["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	all["fromYaml"], all["fromYamlArray"] = fromYAML[map[string]any], fromYAML[[]any]
	return all
})

func fromYAML[T any](text string) (value T, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}

var (
	notInName = regexp.MustCompile(`[^-a-z0-9.]`)
	notInSlug = regexp.MustCompile(`[-.]+`)
)

func normalize(name string) string {
	return strings.Trim(fmt.Sprintf("%.253s", notInName.ReplaceAllString(strings.ToLower(name), "-")), "-.")
}

// slugify takes [LENGTH [WHOLE-WORDS]] NAME.
func slugify(arguments ...any) string {
	longest, wholeWords, slug := 50, true, ""
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case int:
			longest = argument
		case bool:
			wholeWords = argument
		case string:
			slug = notInSlug.ReplaceAllString(normalize(argument), "-")
		}
	}
	if len(slug) <= longest {
		return slug
	} else if end := strings.LastIndex(slug[:longest+1], "-"); wholeWords && end > 0 {
		return slug[:end]
	}
	return slug[:longest]
}
