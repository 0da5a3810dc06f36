package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
)

func newRenderCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render [SOURCE]",
		Short: "Print the CRDs that the sources ship",
		Long: `Print the CRDs that the sources ship, after include, exclude and patches.

It needs a cluster only for follow and for Secrets.`,
		Example: `  # Every source of crdsync.yaml, as one List
  crdsync render -o json

  # A folder of a Git repository
  crdsync render https://github.com/kubernetes-sigs/gateway-api.git --ref v1.2.0 --path config/crd`,
	}
	var selected selection
	output := addFormat(cmd, "yaml", "json")
	kubeVersion := addKubeVersion(cmd)
	strict := addStrict(cmd)
	selected.addFlags(cmd)
	// Accepted, so that a sync's command line works here too.
	for _, name := range []string{"adopt", "migrate", "allow", "backup", "prune", "prune-after", "prune-limit", "observe", "suspend"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := selected.load(cmd, g, args)
		if err != nil {
			return err
		}
		rendered, err := renderConfig(cmd, g, cfg, selected.names, *kubeVersion)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		if output.value == "json" {
			err = rendered.writeList(out)
		} else {
			err = rendered.writeYAML(out)
		}
		return cmp.Or(err, out.Flush(), strict.check(cmd, rendered.releases, len(rendered.names) > 0))
	}
	return cmd
}

func addKubeVersion(cmd *cobra.Command) *string {
	return cmd.Flags().String("kube-version", "", "the Kubernetes `version` that charts see (default client-go's)")
}

// renderConfig says on stderr what it noticed. A duplicate blocks, as it would a sync.
func renderConfig(cmd *cobra.Command, g *globalFlags, cfg *config.Config, names []string, kubeVersion string) (*renderedSet, error) {
	loader, err := g.loader(cfg)
	if err != nil {
		return nil, err
	}
	rendered := &renderedSet{loader: loader, byName: map[string]renderedCRD{}}
	members := loader.Expand(cmd.Context(), cfg.Sources)
	if err := source.CheckNames(cfg.Sources, members, names); err != nil {
		return nil, err
	}
	for _, member := range members {
		if !member.IsNamed(names) && (len(names) > 0 || member.Suspend && member.NotFollowed == "") {
			continue
		}
		if err = member.Err; member.NotFollowed != "" {
			err = errors.New(member.NotFollowed)
		} else if err == nil {
			err = rendered.add(cmd.Context(), member.Source, kubeVersion)
		}
		count := member.Count(err)
		rendered.releases.Add(count)
		switch isMatch := member.Pattern != ""; {
		case isMatch && count.NotFollowed > 0, member.NotFollowed != "":
			cmd.PrintErrf("Skipped %s: %s\n", member.Name, prose.Inert(err.Error()))
		case err != nil && (!isMatch || !errors.Is(err, source.ErrNoCRDs)):
			return nil, fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	printer.New(cmd.ErrOrStderr()).Findings(rendered.findings)
	printer.New(cmd.ErrOrStderr()).Releases(rendered.releases)
	if rendered.skipped > 0 {
		cmd.PrintErrf("Skipped %s of other kinds.\n", prose.Count(rendered.skipped, "object"))
	}
	if slices.ContainsFunc(rendered.findings, func(f report.Finding) bool { return f.Blocking }) {
		return nil, exitBlocked
	}
	return rendered, nil
}

// renderedSet is the CRDs of several sources, each once. Their content stays in the cache.
type renderedSet struct {
	loader   *source.Loader
	names    []string
	byName   map[string]renderedCRD
	findings []report.Finding
	skipped  int
	releases report.Releases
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
