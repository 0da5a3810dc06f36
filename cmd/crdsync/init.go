package main

import (
	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/initconfig"
	"github.com/crdsync/crdsync/config"
)

func newInitCommand(g *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Print a config for what Flux, Argo CD and Helm run in the cluster",
		Long: `Print a config for what Flux, Argo CD and Helm run in the cluster. It changes nothing.

The sources that crdsync manages already are kept, as far as their inventories record them.
Each release that ships CRDs gets a source. It adopts the live CRDs that can be shown to
be that release's, and excludes the others with the reason. A plain Helm release's chart
is looked for in the repositories of "helm repo list". A source that cannot be completed
is commented out, with the reason.`,
		Example: `  crdsync init > crdsync.yaml
  crdsync plan`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			restConfig, err := g.connect()
			if err != nil {
				return err
			}
			cfg := config.Default()
			cfg.Namespace = g.namespace()
			loader, err := g.loader(cfg)
			if err != nil {
				return err
			}
			return initconfig.Write(cmd.Context(), cmd.OutOrStdout(), restConfig, loader, cfg)
		},
	}
}
