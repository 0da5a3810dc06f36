package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func newPlanCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [SOURCE]",
		Short: "Show what sync would do and why, without changing anything",
		Long: `Show what sync would do and why, for every wave, without changing anything.

A line begins with + to create, ~ to update, - to prune, or = for a CRD that
left its source and stays.
Exits 0, or 1 on a failure, or 3 when a finding blocks a source.`,
		Example: `  # Every source of crdsync.yaml
  crdsync plan

  # A chart, with the values that Helm gets
  crdsync plan keda --repo https://kedacore.github.io/charts --version 2.20.2 -n keda -f values.yaml

  # In a pipeline: exit 2 if there are changes
  crdsync plan -c clusters/prod.yaml --detailed-exitcode -o json

  # As a comment for a pull request
  crdsync plan --context prod --diff -o markdown`,
	}
	var selected selection
	output := addFormat(cmd, "text", "json", "markdown")
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit 2 when there are changes")
	var opts sync.Options
	cmd.Flags().BoolVar(&opts.Diff, "diff", false, "show what changes in each CRD, and whether that hurts an object here")
	addAllObjects(cmd, &opts.AllObjects)
	strict := addStrict(cmd)
	selected.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := runOnce(cmd, g, &selected, args, opts, (*sync.Syncer).Plan)
		if err != nil {
			return err
		}
		// A pull request has to show a cluster that could not be planned too.
		show := (*printer.Printer).Plan
		if output.value == "markdown" {
			printer.New(cmd.OutOrStdout()).PlanMarkdown(result)
			show = func(*printer.Printer, report.Report) {}
		}
		err = cmp.Or(printReport(cmd, output, result, show), exitFor(result), strict.check(cmd, result.Releases, len(result.Sources) > 0 || result.Error != ""))
		if err == nil && *detailed && slices.ContainsFunc(result.Sources, report.Source.HasChanges) {
			return exitChanges
		}
		return err
	}
	return cmd
}
