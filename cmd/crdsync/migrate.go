package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func newMigrateCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate [CRD...]",
		Short: "Rewrite a CRD's objects to its storage version, whoever installed it",
		Long: `Rewrite a CRD's objects to its storage version, and trim status.storedVersions.
It also mends managedFields that name a version which is gone. It changes neither the
CRD's spec nor what an object says.

Exits 0, or 1 on a failure, or 3 when a rewrite would drop a value.`,
		Example: `  crdsync migrate --all --dry-run
  crdsync migrate externalsecrets.external-secrets.io`,
	}
	output := addFormat(cmd, "text", "json")
	var opts sync.MigrateOptions
	all := cmd.Flags().Bool("all", false, "migrate every CRD that needs it")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "check the objects, and write nothing")
	cmd.Flags().IntVar(&opts.Rate, "migrate-rate", config.DefaultMigrateRate, "the most objects of one CRD to rewrite in a second")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", config.Default().Timeout, "the longest that one CRD may go without progress")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case *all == (len(names) > 0):
			return errors.New(`name the CRDs to migrate, or give --all; "crdsync audit" shows which need it`)
		case opts.Rate <= 0 || opts.Timeout <= 0:
			return errors.New("--migrate-rate and --timeout must be greater than zero")
		}
		for i := range names {
			names[i] = strings.ToLower(names[i])
		}
		progress := printer.NewProgress(cmd.ErrOrStderr())
		syncer, err := g.syncer(progress.Update)
		if err != nil {
			return err
		}
		migrations, err := syncer.Migrate(cmd.Context(), opts, names...)
		if progress.Clear(); err != nil {
			return err
		}
		if output.value == "json" {
			err = printer.JSON(cmd.OutOrStdout(), map[string][]report.Migration{"crds": migrations})
		} else {
			printer.New(cmd.OutOrStdout()).Migrations(migrations, opts.DryRun)
		}
		switch {
		case slices.ContainsFunc(migrations, func(m report.Migration) bool { return m.Error != "" }):
			return exitFailed
		case slices.ContainsFunc(migrations, func(m report.Migration) bool { return len(m.Findings) > 0 }):
			return exitBlocked
		}
		return err
	}
	return cmd
}
