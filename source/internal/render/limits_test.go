package render

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/config"
)

const endless = `{{ range until 100000 }}{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}{{ end }}`

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

func TestConfinement(t *testing.T) {
	outside, leaves := files{"../a.yaml": widget}.with(base.under("../base")).with(showing("x").under("../chart")), []string{"the source, and a render reads nothing there"}
	all := scenarios{
		"a path":                     {req: Request{Path: "../a.yaml"}},
		"an absolute path":           {req: Request{Path: "/"}},
		"a path through a link":      {files: files{"up": "-> .."}, req: Request{Path: "up/base"}},
		"a linked manifest":          {files: files{"a.yaml": "-> ../a.yaml"}},
		"a linked folder":            {files: files{"crds": "-> $OUTSIDE/base"}},
		"a chart's linked file":      {files: chart("c").with(files{"crds/a.yaml": "-> ../../a.yaml"})},
		"a linked subchart":          {files: chart("c").with(files{"charts/c": "-> $OUTSIDE/chart"})},
		"a linked .helmignore":       {files: showing("x").with(files{".helmignore": "-> ../a.yaml"})},
		"a file:// dependency":       {files: chart("top", "dependencies: [{name: c, version: 1.x, repository: 'file://../chart'}]")},
		"an absolute dependency":     {files: chart("top", "dependencies: [{name: c, version: 1.x, repository: 'file://$OUTSIDE/chart'}]")},
		"a values file":              {files: showing("x"), req: Request{ChartValuesFiles: []string{"../a.yaml"}, IgnoreMissingValuesFiles: true}},
		"a base":                     {files: kustomization("resources: [../base]")},
		"an absolute resource":       {files: kustomization("resources: [$OUTSIDE/a.yaml]")},
		"a linked base":              {files: kustomization("resources: [b]").with(files{"b": "-> ../base"})},
		"a linked kustomization":     {files: files{"kustomization.yaml": "-> ../base/kustomization.yaml"}},
		"a patch":                    {files: base.with(kustomization("resources: [a.yaml]\npatches: [{path: ../a.yaml}]"))},
		"a generator's file":         {files: kustomization("configMapGenerator: [{name: c, files: [$OUTSIDE/a.yaml]}]")},
		"a chartHome":                {files: kustomization("helmGlobals: {chartHome: ..}\nhelmCharts: [{name: chart}]")},
		"the values of a helmCharts": {files: showing("x").under("charts/c").with(kustomization("helmCharts: [{name: c, valuesFile: ../a.yaml}]"))},
	}
	for name, s := range all {
		s.files, s.fails = outside.with(s.files), leaves
		all[name] = s
	}
	all.run(t)
}

func TestLinks(t *testing.T) {
	shared := files{"config/a.yaml": widget, "more/b.yaml": gadget}
	fan := files{"d9/a.yaml": widget}
	for i := range 9 {
		for _, name := range "abcdefgh" {
			fan[fmt.Sprintf("d%d/%c", i, name)] = fmt.Sprintf("-> ../d%d", i+1)
		}
	}
	scenarios{
		"a chart's links are followed in the source": {files: shared.with(chart("c").with(files{"templates/a.yaml": "-> ../../config/a.yaml", "crds": "-> $OUTSIDE/source/more"}).under("c")), req: Request{Path: "c"}, crds: "gadget widget"},
		"so are a folder's":                          {files: shared.with(files{"m/a.yaml": "-> ../config/a.yaml", "m/more": "-> ../more", "m/README.md": "-> nowhere"}), req: Request{Path: "m"}, crds: "gadget widget"},
		"a chart's dangling link fails":              {files: showing("x").with(files{"crds/b.yaml": "-> nowhere"}), fails: []string{"crds/b.yaml is a link that leads nowhere"}},
		"a dangling manifest fails":                  {files: shared.with(files{"c.yaml": "-> c.yaml"}), fails: []string{"c.yaml is a link that leads nowhere"}},
		"a circle of folders fails":                  {files: shared.with(files{"more/up": "-> .."}), fails: []string{"more/up is a link to a folder that holds it"}},
		"links cannot multiply without end":          {files: fan, req: Request{Limits: config.Limits{Files: 100}}, fails: []string{"limits.files"}},
	}.run(t)
}

func TestLimits(t *testing.T) {
	nested := func(depth int) files {
		return files{"a.yaml": definition("widget", "default: "+strings.Repeat("[", depth)+strings.Repeat("]", depth))}
	}
	archives := func(depth int, each files) files {
		c := showing("x")
		for range depth {
			c = chart("c").with(each).with(files{"charts/c.tgz": c.packed()})
		}
		return c
	}
	heavy := archives(4, files{"padding": strings.Repeat("x", 1<<20)})
	scenarios{
		"an alias bomb is refused":               {files: files{"a.yaml": widget + aliasBomb()}, fails: []string{"a.yaml: line", "aliases"}},
		"in any file":                            {files: files{"a.yaml": widget, "b.yaml": aliasBomb()}, fails: []string{"b.yaml: line", "aliases"}},
		"in a kustomization's resource":          {files: base.with(files{"a.yaml": configMap + aliasBomb()}), fails: []string{"a.yaml: line", "aliases"}},
		"in a chart's values":                    {files: showing("x").with(files{"values.yaml": aliasBomb()}), fails: []string{"values.yaml", "alias"}},
		"large data beside CRDs costs little":    {files: files{"a.yaml": widget, "data.json": "[" + strings.Repeat("1,", 4<<20) + "1]"}, req: Request{Limits: config.Limits{RenderMemory: 128 << 20}}, crds: "widget"},
		"deep nesting passes":                    {files: nested(400), crds: "widget"},
		"deeper nesting is refused":              {files: nested(600), fails: []string{"a.yaml: line 18", "nesting"}},
		"nested archives pass":                   {files: heavy, req: Request{Limits: config.Limits{Unpacked: 5 << 20, Files: 20}}, crds: "widget"},
		"they share the limit on size":           {files: heavy, req: Request{Limits: config.Limits{Unpacked: 3 << 20}}, fails: []string{"charts/c.tgz", "limits.unpacked"}},
		"they share the limit on files":          {files: heavy, req: Request{Limits: config.Limits{Files: 10}}, fails: []string{"limits.files"}},
		"they cannot nest without end":           {files: archives(20, nil), fails: []string{"nested deeper"}},
		"a template that never ends is ended":    {files: showing(endless), req: Request{Limits: config.Limits{RenderTime: 500 * time.Millisecond}}, fails: []string{"500ms", "limits.renderTime"}},
		"one that includes itself is ended":      {files: showing(`{{ include "c/templates/a.yaml" . }}`), req: Request{Limits: config.Limits{RenderMemory: 2 << 30}}, fails: []string{"nested reference"}},
		"a template may use much memory":         {files: showing(`{{ repeat 100000000 "x" | len }}`), crds: "widget", has: title("100000000")},
		"but no more than the limit":             {files: showing(`{{ repeat 200000000 "x" | sha256sum }}`), req: Request{Limits: config.Limits{RenderMemory: 128 << 20}}, fails: []string{"128 MiB", "limits.renderMemory"}},
		"a template cannot read the environment": {files: showing(`{{ env "HOME" }}`), fails: []string{`"env" not defined`}},
	}.run(t)
}

func TestFetchingIsNotRenderTime(t *testing.T) {
	t.Parallel()
	const limit = 10 * time.Second
	req := Request{Root: chart("top", "dependencies: [{name: c, version: 1.x, repository: 'https://example.com'}]").write(t), OutDir: t.TempDir(), Limits: config.Limits{RenderTime: limit}}
	req.Fetch = func(context.Context, Need) (string, error) {
		time.Sleep(limit)
		return showing("x").write(t), nil
	}
	_, err := Run(t.Context(), req)
	check(t, err)
}

func TestCancellingEndsTheRender(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := Run(ctx, scenario{files: showing(endless)}.request(t)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want %v", err, context.DeadlineExceeded)
	}
}
