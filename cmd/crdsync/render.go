package main

import (
	"bufio"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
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
	selected.addFlags(cmd)
	// Accepted, so that a sync's command line works here too.
	for _, name := range []string{"adopt", "migrate", "allow", "prune", "prune-after", "prune-limit", "observe", "suspend"} {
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
		return errors.Join(err, out.Flush())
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
		if !member.IsNamed(names) && (len(names) > 0 || member.Suspend) {
			continue
		}
		if err = member.Err; err == nil {
			err = rendered.add(cmd.Context(), member.Source, kubeVersion)
		}
		switch isMatch := member.Pattern != ""; {
		case isMatch && errors.Is(err, source.ErrUnfollowable):
			cmd.PrintErrf("Skipped %s: %s\n", member.Name, printer.Inert(err.Error()))
		case err != nil && (!isMatch || !errors.Is(err, source.ErrNoCRDs)):
			return nil, fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	printer.New(cmd.ErrOrStderr()).Findings(rendered.findings)
	if rendered.skipped > 0 {
		cmd.PrintErrf("Skipped %s of other kinds.\n", prose.Count(rendered.skipped, "object"))
	}
	if slices.ContainsFunc(rendered.findings, func(f report.Finding) bool { return f.Blocking }) {
		return nil, exitBlocked
	}
	return rendered, nil
}
