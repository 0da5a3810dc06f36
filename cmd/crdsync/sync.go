package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func newSyncCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync [SOURCE]",
		Short: "Sync once, and wait until the CRDs are usable",
		Long: `Sync once, and wait until the CRDs are usable.

Each source's revision is checked whole before any of it is written.
Exits 0 when done, 1 on a failure, and 3 when a finding blocks a source.`,
		Example: `  # Every source of crdsync.yaml
  crdsync sync

  # A chart in a registry, taking over the CRDs that Helm installed
  crdsync sync oci://ghcr.io/victoriametrics/helm-charts/victoria-metrics-k8s-stack --version 0.24.5 --adopt

  # A chart that retires an API version
  crdsync sync ./chart.tgz --migrate`,
	}
	var selected selection
	output := addFormat(cmd, "text", "json")
	var opts sync.Options
	addAllObjects(cmd, &opts.AllObjects)
	strict := addStrict(cmd)
	selected.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := runOnce(cmd, g, &selected, args, opts, (*sync.Syncer).Sync)
		if err != nil {
			return err
		}
		return cmp.Or(printReport(cmd, output, result, (*printer.Printer).Sync), exitFor(result), strict.check(cmd, result.Releases, len(result.Sources) > 0 || result.Error != ""))
	}
	return cmd
}

func addAllObjects(cmd *cobra.Command, allObjects *bool) {
	cmd.Flags().BoolVar(allObjects, "all-objects", false, "list every object that a finding concerns, with its paths and managers")
}

type verb func(*sync.Syncer, context.Context, []config.Source, ...string) report.Report

// runOnce plans or syncs. Once the config is read, a failure is part of the report.
func runOnce(cmd *cobra.Command, g *globalFlags, selected *selection, args []string, opts sync.Options, do verb) (result report.Report, _ error) {
	defer func() { result.Cluster = g.cluster.ContextName() }()
	cfg, err := selected.load(cmd, g, args)
	if err != nil && cfg != nil {
		return report.Report{Error: err.Error()}, nil
	} else if err != nil {
		return report.Report{}, err
	}
	opts.DerivedNames = len(args) == 1 && !cmd.Flags().Changed("name") && cfg.Sources[0].HelmCommand == nil
	return runConfig(cmd, g, cfg, selected.names, opts, do), nil
}

func runConfig(cmd *cobra.Command, g *globalFlags, cfg *config.Config, names []string, opts sync.Options, do verb) report.Report {
	progress := printer.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	restConfig, errConnect := g.connect()
	loader, errLoader := g.loader(cfg)
	if err := cmp.Or(errConnect, errLoader); err != nil {
		return report.Report{Error: err.Error()}
	}
	opts.Loader, opts.Namespace, opts.ToolVersion, opts.Progress = loader, cfg.Namespace, build.Version(), progress.Update
	syncer, err := sync.New(restConfig, opts)
	if err != nil {
		return report.Report{Error: err.Error()}
	}
	return do(syncer, cmd.Context(), cfg.Sources, names...)
}

func exitFor(result report.Report) error {
	switch {
	case result.HasState(report.Failed):
		return exitFailed
	case result.HasState(report.Blocked):
		return exitBlocked
	case result.HasState(report.Waiting):
		return exitFailed // It waits for a source that is observed, suspended or not selected.
	}
	return nil
}
