package main

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/helmcli"
	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmhome"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

// These of a source's flags say something that Helm's do not.
var helmSourceFlags = []string{
	"name", "include", "exclude", "adopt", "allow", "backup", "migrate", "migrate-rate", "prune", "prune-after", "prune-limit", "cosign-key",
}

func newHelmCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "helm [FLAGS] upgrade|install ARGS...",
		Short: "Sync a chart's CRDs, and then run helm upgrade or install",
		Long: `Put crdsync in front of a helm upgrade or install. It finds the chart and the values
that Helm would use, syncs those CRDs, and then runs helm with ARGS. With --dry-run, it plans.

The FLAGS below go before upgrade or install, and Helm's go after it. crdsync prints to stderr.
Exits as Helm does, or 1 on a failure before that, or 3 when a finding blocks the CRDs.`,
		Example: `  crdsync helm upgrade keda kedacore/keda -n keda -f values.yaml

  # When the chart retires an API version
  crdsync helm --migrate upgrade external-secrets external-secrets/external-secrets --reset-then-reuse-values`,
		DisableFlagsInUseLine: true,
	}
	var flags sourceFlags
	flags.addLocatorFlags()
	flags.addPolicyFlags()
	cmd.Flags().SortFlags = false
	cmd.Flags().SetInterspersed(false)
	for _, name := range helmSourceFlags {
		cmd.Flags().AddFlag(flags.set.Lookup(name))
	}
	cmd.Flags().Lookup("name").Usage = "the source's `name` (default the release's)"
	var opts sync.Options
	cmd.Flags().BoolVar(&opts.Diff, "diff", false, "show what changes in each CRD, and whether that hurts an object here")
	addAllObjects(cmd, &opts.AllObjects)
	cmd.Flags().DurationVar(&flags.src.Timeout, "timeout", flags.src.Timeout, "the time for the CRDs")
	// People type these two before the verb as often as after it.
	var early []string
	for name, short := range map[string]string{"namespace": "n", "kube-context": ""} {
		cmd.Flags().FuncP(name, short, "", func(value string) error {
			early = append(early, "--"+name, value)
			return nil
		})
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return errors.New(err.Error() + "; Helm's flags go after upgrade or install")
	})

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] != "upgrade" && args[0] != "install" {
			return errors.New("expected upgrade or install; Helm's other commands need no crdsync, and \"crdsync --help\" lists crdsync's own")
		}
		if at := slices.IndexFunc(args, isOwnFlag); at >= 0 {
			return errors.New(args[at] + " is crdsync's flag, and goes before " + args[0])
		}
		helm, err := helmcli.Parse(cmd.Context(), args[0], slices.Concat(early, args[1:]), g.cluster)
		if err != nil {
			return err
		}
		if g.cluster = helm.Cluster; !helm.Help {
			if err := syncForHelm(cmd, g, &flags, helm, opts); err != nil {
				return err
			}
		}
		if added := helm.Added(); len(added) > 0 {
			cmd.PrintErrf("Running helm with %s added.\n", prose.Inert(strings.Join(added, " ")))
		}
		status, err := helm.Run(cmd.Context())
		if status != 0 {
			return exitStatus(status)
		}
		return err
	}
	return cmd
}

func isOwnFlag(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	name, isFlag := strings.CutPrefix(name, "--")
	return isFlag && (slices.Contains(helmSourceFlags, name) || slices.Contains([]string{"diff", "all-objects", "inventory-namespace", "cache-dir"}, name))
}

func syncForHelm(cmd *cobra.Command, g *globalFlags, flags *sourceFlags, helm *helmcli.Command, opts sync.Options) error {
	cfg, fitting, err := fitToHelm(cmd.Context(), g, flags, helm)
	if err != nil {
		return err
	}
	for _, unseen := range helm.Unseen {
		cmd.PrintErrf("warning: %s may change the CRDs in a way that crdsync does not see or check.\n", prose.Inert(unseen))
	}
	if len(fitting.Unchecked) > 0 {
		cmd.PrintErrf("warning: Helm writes these CRDs from its templates, unchecked: %s.\n", prose.Inert(prose.List(fitting.Unchecked, 5)))
	}
	// Helm's own output may be JSON that a script reads.
	out := printer.New(cmd.ErrOrStderr())
	do, show := verb((*sync.Syncer).Sync), out.Sync
	if helm.DryRun {
		do, show = (*sync.Syncer).Plan, out.Plan
	}
	result := report.Report{Sources: []report.Source{{Name: cfg.Sources[0].Name, Version: fitting.Version, State: report.Blocked, Findings: fitting.Findings}}}
	switch {
	case len(fitting.Findings) > 0:
	case fitting.HasCRDs:
		result = runConfig(cmd, g, cfg, nil, opts, do)
	default:
		return nil
	}
	if result.Error != "" {
		return errors.New(result.Error)
	}
	findings := &result.Sources[0].Findings
	*findings = slices.DeleteFunc(*findings, func(f report.Finding) bool { return fitting.MayGoBack && f.Allowed && f.Code == report.Downgrade })
	show(result)
	switch err = exitFor(result); {
	case err == nil:
	case slices.ContainsFunc(*findings, func(f report.Finding) bool { return f.Blocking && strings.Contains(f.Message, "--") }):
		cmd.PrintErrln("Helm did not run. crdsync's flags go before upgrade or install.")
	default:
		cmd.PrintErrln("Helm did not run.")
	}
	return err
}

// fitToHelm returns a config whose one source is the chart as Helm is going to render it.
func fitToHelm(ctx context.Context, g *globalFlags, flags *sourceFlags, helm *helmcli.Command) (cfg *config.Config, fitting helmcli.Fitting, err error) {
	opts := helmcli.FitOptions{InventoryNamespace: g.namespace(), KeepName: flags.src.Name != "", TakeOwnership: helm.TakesOwnership()}
	flags.src.Name, flags.src.ReleaseName, flags.src.ReleaseNamespace = cmp.Or(flags.src.Name, nameFrom(helm.Release)), helm.Release, helm.Namespace
	flags.src.Insecure, flags.verify.HelmKeyring = helm.PlainHTTP, helm.Keyring
	saved, _, isSaved := helmhome.Find(helm.Chart)
	isSaved = isSaved && helm.Repo == "" && !exists(helm.Chart)
	// Helm ignores a version for a file, and has its own rule for one beside a tag or a digest.
	isRegistry := strings.HasPrefix(helm.Chart, "oci://") && !strings.ContainsAny(path.Base(helm.Chart), ":@")
	hasVersions := isSaved || helm.Repo != "" || isRegistry
	if flags.locator.repo = helm.Repo; hasVersions {
		flags.locator.version = helm.Version
	}
	if cfg, err = flags.config(g, helm.Chart); err != nil {
		return nil, fitting, err
	}
	src := &cfg.Sources[0]
	values, err := helm.ReadValues(ctx)
	if err != nil {
		return nil, fitting, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, src.Timeout, errors.New("timed out; raise --timeout, before upgrade or install"))
	defer cancel()
	release, err := g.helmRelease(ctx, types.NamespacedName{Namespace: helm.Namespace, Name: helm.Release})
	if err == nil {
		err = helm.Complete(ctx, src, release, values)
	}
	if err != nil {
		return nil, fitting, cmp.Or(context.Cause(ctx), err)
	}
	if login := &src.HelmCommand.Login; isSaved {
		src.HelmCommand.IndexFile = saved.IndexFile()
		login.InsecureSkipTLSVerify, login.PassCredentials = login.InsecureSkipTLSVerify || saved.InsecureSkipTLSVerify, login.PassCredentials || saved.PassCredentialsAll
	}
	if fitting, err = release.Fit(ctx, src, opts); err != nil {
		return nil, fitting, cmp.Or(context.Cause(ctx), err)
	}
	// A release may be published between now and the sync, or Helm's turn.
	if hasVersions && !semtag.Same(fitting.Version, helm.Version) {
		helm.Add("--version", strings.ReplaceAll(fitting.Version, "_", "+"))
		if src.OCI != nil {
			src.OCI.Version = fitting.Version
		} else {
			src.Helm.Version = fitting.Version
		}
	}
	return cfg, fitting, nil
}
