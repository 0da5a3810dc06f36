package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
)

// renderedSet is the CRDs of several sources, each once. Their content stays in the cache.
type renderedSet struct {
	loader   *source.Loader
	names    []string
	byName   map[string]renderedCRD
	findings []report.Finding
	skipped  int
}

type renderedCRD struct {
	source, digest string
}

func (s *renderedSet) add(ctx context.Context, src config.Source, kubeVersion string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, src.Timeout, fmt.Errorf("timed out after %s; raise timeout (--timeout)", src.Timeout))
	defer cancel()
	revision, err := s.loader.Resolve(ctx, src)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	bundle, err := s.loader.Render(ctx, revision, kubeVersion)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	s.skipped += bundle.Skipped
	s.findings = append(s.findings, sync.RenderFindings(bundle)...)
	for _, crd := range bundle.CRDs {
		first, known := s.byName[crd.Name]
		if !known {
			s.names, s.byName[crd.Name] = append(s.names, crd.Name), renderedCRD{src.Name, crd.Digest}
			continue
		}
		a, errA := s.decode(first.digest)
		b, errB := s.decode(crd.Digest)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		if !crdspec.SameSpec(a, b) {
			s.findings = append(s.findings, report.Finding{Code: report.DuplicateCRD, Blocking: true, CRD: crd.Name, Message: fmt.Sprintf(
				"The sources %q and %q ship the CRD with different specs. Leave it out of one of the two with exclude.", first.source, src.Name)})
		}
	}
	return nil
}

// decode returns nil for the empty digest, which is that of a CRD that the set lacks.
func (s *renderedSet) decode(digest string) (*crdspec.CRD, error) {
	if digest == "" {
		return nil, nil
	}
	data, err := s.loader.Open(digest)
	if err != nil {
		return nil, err
	}
	return crdspec.Decode(data)
}

func (s *renderedSet) writeYAML(out *bufio.Writer) error {
	for _, name := range s.names {
		data, err := s.loader.Open(s.byName[name].digest)
		if err == nil {
			data, err = yaml.JSONToYAML(data)
		}
		if err != nil {
			return fmt.Errorf("printing %s: %w", name, err)
		}
		fmt.Fprintf(out, "---\n%s", data)
	}
	return nil
}

// writeList streams, since the CRDs of one source can be tens of megabytes.
func (s *renderedSet) writeList(out *bufio.Writer) error {
	fmt.Fprint(out, `{"apiVersion": "v1", "kind": "List", "items": [`)
	for i, name := range s.names {
		data, err := s.loader.Open(s.byName[name].digest)
		if err != nil {
			return fmt.Errorf("printing %s: %w", name, err)
		}
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		fmt.Fprintf(out, "\n%s", data)
	}
	fmt.Fprint(out, "\n]}\n")
	return nil
}
