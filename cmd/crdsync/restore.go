package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func newRestoreCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore NAME",
		Short: "Put back the values that a sync dropped",
		Long: `Put back the values that a sync of a source dropped, from its latest backup.

It writes only those values, only into the same objects, and never over a newer
value. It says what it skipped and why, and may be run again.
Exits 0, or 1 on a failure, or 3 when the CRD would drop the values again.`,
		Example: `  # Go back to the version that has the fields, and then restore
  crdsync sync oci://ghcr.io/example/charts/widgets --version 1.4.0 --allow Downgrade::1.4.0
  crdsync restore widgets --dry-run
  crdsync restore widgets`,
		Args: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "") {
				args = nil
			}
			return oneName(cmd, args)
		},
	}
	output := addFormat(cmd, "text", "json")
	var opts sync.RestoreOptions
	cmd.Flags().Func("from", "the `ID` of the backup (default the source's latest)", func(id string) error {
		opts.From = id
		return refuseEmpty(id)
	})
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "have the API server check each write, and store none")
	addNamespaceConfig(cmd, g)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		progress := printer.NewProgress(cmd.ErrOrStderr())
		syncer, err := g.syncer(progress.Update)
		if err != nil {
			return err
		}
		result := syncer.Restore(cmd.Context(), args[0], opts)
		progress.Clear()
		if output.value == "json" {
			err = printer.JSON(cmd.OutOrStdout(), result)
		} else if result.Backup.ID != "" {
			printer.New(cmd.OutOrStdout()).Restoration(result)
		}
		skippedAs := func(reason report.SkipReason) bool {
			return slices.ContainsFunc(result.Skipped, func(s report.Skip) bool { return s.Reason == reason })
		}
		switch {
		case result.Error != "":
			return errors.New(result.Error)
		case skippedAs(report.Refused):
			return exitFailed
		case skippedAs(report.WouldBeDropped):
			return exitBlocked
		}
		return err
	}
	return cmd
}
