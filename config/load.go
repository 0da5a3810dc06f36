package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/internal/yamldoc"
)

// A config of a thousand sources with inline values is well under this.
const maxFileSize Size = 8 << 20

// document is the file as it is written, before defaults reach the sources.
type document struct {
	Config   `yaml:",inline"`
	Defaults Source `yaml:"defaults" doc:"Keys for every source that does not set them."`
	Schema   string `yaml:"$schema" doc:"The JSON Schema for editors. crdsync ignores it."`
}

// Load reads and validates a config file.
func Load(file string) (*Config, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w; name it with -c", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(maxFileSize)+1))
	if err != nil {
		return nil, fmt.Errorf("reading the config: %w", err)
	}
	return Parse(data, file)
}

// Parse decodes and validates a config in YAML or JSON. Errors name file, and
// relative paths start at its folder.
func Parse(data []byte, file string) (*Config, error) {
	if len(data) > int(maxFileSize) {
		return nil, fmt.Errorf("%s is larger than %s; move large values to valuesFiles", file, maxFileSize)
	}
	documents, err := yamldoc.Settings(data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file, err)
	case len(documents) == 0:
		return nil, fmt.Errorf(`%s: the file is empty; list the sources under "sources", or write "sources: []"`, file)
	case len(documents) > 1:
		return nil, fmt.Errorf("%s: line %d: a second YAML document begins; a config is one document", file, documents[1].Line)
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	d := &decoder{lines: map[string]int{}, defaults: new(yaml.Node)}
	cfg := d.decodeDocument(documents[0])
	if len(d.problems) == 0 {
		cfg.Admission.normalize()
		for i := range cfg.Sources {
			cfg.Sources[i].normalize(dir)
		}
		d.problems = cfg.problems()
	}
	if len(d.problems) > 0 {
		return nil, d.describe(file)
	}
	return cfg, nil
}

func (d *decoder) decodeDocument(root *yaml.Node) *Config {
	doc := document{Config: *Default()}
	d.decode(root, reflect.ValueOf(&doc).Elem(), "")
	cfg := &doc.Config

	if doc.Defaults.Name != "" || len(doc.Defaults.locators()) > 0 {
		d.fail("defaults", "a name or a locator cannot be a default; set it on each source")
	}
	if len(d.problems) > 0 {
		return cfg
	}
	if d.sources == nil {
		d.fail("", `"sources" is missing; list the sources under it, or write "sources: []"`)
		return cfg
	}
	if yamldoc.IsNull(d.sources) || !d.expect(d.sources, yaml.SequenceNode, "sources") {
		return cfg
	}
	if fault := yamldoc.CheckCopies(d.defaults, len(d.sources.Content)); fault != nil {
		d.fail("defaults", "once each source has a copy, %s", fault.Problem)
		return cfg
	}
	for i, node := range d.sources.Content {
		src, path := cfg.NewSource(), fmt.Sprintf("sources[%d]", i)
		d.lines[path] = node.Line
		if yamldoc.IsNull(node) || d.expect(node, yaml.MappingNode, path) {
			d.decodeKeys([]*yaml.Node{node, d.defaults}, reflect.ValueOf(&src).Elem(), path, map[string]bool{})
		}
		cfg.Sources = append(cfg.Sources, src)
	}
	return cfg
}

// normalize makes paths absolute, and lowers the case of globs, since no CRD
// name has capitals.
func (s *Source) normalize(dir string) {
	var paths []*string
	for i := range s.ValuesFiles {
		paths = append(paths, &s.ValuesFiles[i])
	}
	if s.Local != nil {
		paths = append(paths, &s.Local.Path)
	}
	if s.Follow != nil {
		paths = append(paths, &s.Follow.Path)
		s.Follow.HelmRelease, s.Follow.Application = strings.ToLower(s.Follow.HelmRelease), strings.ToLower(s.Follow.Application)
	}
	if s.Auth != nil {
		paths = append(paths, &s.Auth.Dir)
	}
	if s.Verify != nil {
		paths = append(paths, &s.Verify.CosignKey, &s.Verify.HelmKeyring, &s.Verify.GitKeys)
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
	lowerAll(s.Include, s.Exclude, s.Adopt)
	s.Backup = Backup(strings.ToLower(string(s.Backup)))
	for i := range s.Patches {
		s.Patches[i].Target.Name = strings.ToLower(s.Patches[i].Target.Name)
	}
	for i, allow := range s.Allow {
		s.Allow[i].Code, s.Allow[i].CRD = canonicalCode(string(allow.Code)), strings.ToLower(allow.CRD)
	}
}

func lowerAll(lists ...[]string) {
	for _, globs := range lists {
		for i := range globs {
			globs[i] = strings.ToLower(globs[i])
		}
	}
}

// Add validates a source that does not come from a file, and appends it.
// Relative paths start at the working directory.
func (c *Config) Add(src Source) error {
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("finding the working directory: %w", err)
	}
	src.normalize(dir)
	var errs []error
	for _, p := range src.problems() {
		errs = append(errs, errors.New(p.String()))
	}
	if len(errs) == 0 {
		c.Sources = append(c.Sources, src)
	}
	return errors.Join(errs...)
}
