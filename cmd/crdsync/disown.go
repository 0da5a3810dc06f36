package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/internal/prose"
)

func newDisownCommand(g *globalFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "disown NAME",
		Short: "Stop managing a source's CRDs, and keep them",
		Long: `Remove crdsync's label and owner annotation from a source's CRDs, and then its
inventory. The CRDs, their objects and the marks that stop Helm, Flux and
Argo CD from pruning them all stay.

Take the source out of a running daemon's config first.`,
		Example: "  crdsync disown keda",
		Args:    oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			syncer, err := g.syncer(nil)
			if err != nil {
				return err
			}
			released, err := syncer.Disown(cmd.Context(), args[0])
			for _, crd := range released {
				fmt.Fprintf(cmd.OutOrStdout(), "  = %s\n", crd)
			}
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Released %s, and removed the inventory of %s.\n", prose.Count(len(released), "CRD"), args[0])
			}
			return err
		},
	}
}
