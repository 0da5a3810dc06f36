package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
)

func newStatusCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each source's state, and whether admission answers",
		Example: `  crdsync status
  crdsync status --inventory-namespace platform -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("status shows every source, and takes no name")
			}
			return nil
		},
	}
	output := addFormat(cmd, "text", "json")
	file := cmd.Flags().StringP("config", "c", "", "a config `file` to take the namespace and the order of the sources from")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var order []config.Source
		if *file != "" {
			cfg, err := g.loadConfig(*file)
			if err != nil {
				return err
			}
			g.inventoryNamespace = cfg.Namespace
			order = cfg.Sources
		}
		result, err := readStatus(cmd.Context(), g)
		if err != nil {
			result.Error = err.Error()
		}
		result.Cluster = g.cluster.ContextName()
		slices.SortStableFunc(result.Sources, func(a, b report.Source) int { return cmp.Compare(placeIn(order, a.Name), placeIn(order, b.Name)) })
		return printReport(cmd, output, result, func(p *printer.Printer, r report.Report) {
			if len(r.Sources) == 0 {
				cmd.PrintErrf("No source has an inventory in the namespace %s.\n", g.namespace())
			} else {
				p.Status(r)
			}
			if admission := describeAdmission(cmd.Context(), g); admission != "" {
				cmd.PrintErrln(admission)
			}
		})
	}
	return cmd
}

// placeIn puts a glob's matches in the glob's place, and sources that the config lacks last.
func placeIn(sources []config.Source, name string) uint {
	at := slices.IndexFunc(sources, func(src config.Source) bool { return src.Name == name })
	if at < 0 {
		at = slices.IndexFunc(sources, func(src config.Source) bool { return mayMatch(src, name) })
	}
	return uint(at)
}

func readStatus(ctx context.Context, g *globalFlags) (report.Report, error) {
	store, err := g.store()
	if err != nil {
		return report.Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return store.Status(ctx)
}
