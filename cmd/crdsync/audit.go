package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/audit"
)

func newAuditCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show what is wrong with the cluster's CRDs, whoever installed them",
		Long: `Show every CRD of the cluster: who installed it, how many objects it has, and what
is wrong, worst first. It needs no config, and writes nothing.

Exits 0 whenever it could list the CRDs, or 3 for a finding that --fail-on names.`,
		Example: `  crdsync audit

  # In a pipeline
  crdsync audit --fail-on Outdated,Unverifiable -o markdown`,
		Args: cobra.NoArgs,
	}
	output := addFormat(cmd, "text", "json", "markdown")
	var (
		opts   audit.Options
		failOn []report.Code
	)
	addAllObjects(cmd, &opts.AllObjects)
	cmd.Flags().Func("fail-on", "exit 3 if there is a finding of this `code`; repeatable", func(given string) error {
		for name := range strings.SplitSeq(given, ",") {
			at := slices.IndexFunc(audit.Codes(), func(code report.Code) bool { return strings.EqualFold(string(code), strings.TrimSpace(name)) })
			if at < 0 {
				return fmt.Errorf("an audit has no finding %q; choose from %s", name, strings.Trim(fmt.Sprint(audit.Codes()), "[]"))
			}
			failOn = append(failOn, audit.Codes()[at])
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		restConfig, err := g.connect()
		if err != nil {
			return err
		}
		if opts.Loader, err = g.loader(config.Default()); err != nil {
			return err
		}
		result, err := audit.Run(cmd.Context(), restConfig, opts)
		if err != nil {
			return err
		}
		switch result.Cluster = g.cluster.ContextName(); output.value {
		case "json":
			err = printer.JSON(cmd.OutOrStdout(), result)
		case "markdown":
			printer.New(cmd.OutOrStdout()).AuditMarkdown(result)
		default:
			printer.New(cmd.OutOrStdout()).Audit(result)
		}
		switch {
		case err != nil:
			return err
		case hasAny(result, failOn):
			return exitBlocked
		case result.ReleasesUnlisted && slices.Contains(failOn, report.Outdated):
			return errors.New("--fail-on Outdated cannot pass, since the Helm releases could not be listed; use a kubeconfig that may list Secrets")
		}
		return nil
	}
	return cmd
}

// hasAny takes whatever was not checked for Unverifiable.
func hasAny(result audit.Report, codes []report.Code) bool {
	return len(result.NotChecked) > 0 && slices.Contains(codes, report.Unverifiable) || slices.ContainsFunc(result.CRDs, func(crd audit.CRD) bool {
		return slices.ContainsFunc(crd.Findings, func(f report.Finding) bool { return slices.Contains(codes, f.Code) })
	})
}
