package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

func newDiffCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [OLD [NEW]]",
		Short: "Compare two sources' CRDs for breaking changes",
		Long: `Compare two sources' CRDs for breaking changes. It needs no cluster.

A line that begins with ! could break an object or a client; plan says whether it would.
Exits 0, or 1 on a failure, or 3 when a change is breaking.`,
		Example: `  # Two versions of a chart
  crdsync diff keda --repo https://kedacore.github.io/charts --old-version 2.2.0 --new-version 2.20.2

  # A release against the working tree, as a comment for a pull request
  crdsync diff oci://ghcr.io/example/charts/widgets:1.4.0 ./charts/widgets -o markdown

  # A source of a config, with its values, against another version of it
  crdsync diff -c crdsync.yaml --source keda --new-version 2.20.2

  # A config before and after an edit
  crdsync diff -c main/crdsync.yaml -c crdsync.yaml`,
		Args: cobra.MaximumNArgs(2),
	}
	var (
		flags         sourceFlags
		before, after locatorFlags
		files, names  []string
	)
	output := addFormat(cmd, "text", "json", "markdown")
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVarP(&files, "config", "c", nil, "a config `file` that has the sources, in place of OLD; give it again for NEW")
	addSourceNames(cmd.Flags(), &names)
	cmd.Flags().StringVar(&before.version, "old-version", "", "the `version` of OLD")
	cmd.Flags().StringVar(&after.version, "new-version", "", "the `version` of NEW")
	cmd.Flags().StringVar(&before.ref, "old-ref", "", "the Git branch, tag or commit of OLD, by `name`")
	cmd.Flags().StringVar(&after.ref, "new-ref", "", "the Git branch, tag or commit of NEW, by `name`")
	kubeVersion := addKubeVersion(cmd)
	strict := addStrict(cmd)
	flags.addLocatorFlags()
	cmd.Flags().AddFlagSet(flags.set)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(files) > 0 && (len(args) > 0 || flags.firstSet() != ""):
			return errors.New("give either config files or sources on the command line, not both")
		case len(files) == 0 && len(names) > 0:
			return errors.New("--source picks from a config; name that with -c")
		case len(files) > 2, len(files) == 1 && before == after:
			return errors.New("give -c twice, or once with --old-version or --new-version")
		case len(files) == 0 && (len(args) == 0 || len(args) == 1 && (before == locatorFlags{} || after == locatorFlags{})):
			return errors.New("give two sources, or one with --old-version and --new-version, or a config with -c")
		}
		render := func(location string, own locatorFlags) (*renderedSet, error) {
			side := flags
			side.locator.version, side.locator.ref = cmp.Or(own.version, side.locator.version), cmp.Or(own.ref, side.locator.ref)
			if len(args) == 2 && side.locator.repo != "" && exists(location) {
				side.locator.repo = "" // A published chart against a local one.
			}
			if strings.HasPrefix(location, releaseScheme) {
				side.locator = own // The shared flags are the other side's.
			}
			cfg, err := side.configOf(cmd, g, location)
			if err != nil {
				return nil, err
			}
			return renderConfig(cmd, g, cfg, nil, *kubeVersion)
		}
		if len(files) > 0 {
			args, render = files, func(file string, own locatorFlags) (*renderedSet, error) {
				cfg, err := g.loadConfig(file)
				if err == nil {
					err = (&selection{file: file, names: names}).checkNames(cfg)
				}
				if err == nil && own != (locatorFlags{}) {
					err = moveSource(cfg, names, own)
				}
				if err != nil {
					return nil, err
				}
				return renderConfig(cmd, g, cfg, names, *kubeVersion)
			}
		}
		old, errOld := render(args[0], before)
		if errOld != nil && !errors.Is(errOld, source.ErrNoCRDs) {
			return errOld
		}
		updated, err := render(args[len(args)-1], after)
		// A side without CRDs is a change like any other. Two are a mistake.
		if err != nil && (errOld != nil || !errors.Is(err, source.ErrNoCRDs)) {
			return err
		}
		if none := cmp.Or(errOld, err); none != nil {
			cmd.PrintErrf("Note: %s\n", prose.Inert(none.Error()))
			old, updated = cmp.Or(old, &renderedSet{}), cmp.Or(updated, &renderedSet{})
		}
		changes, err := diffSets(old, updated)
		if err != nil {
			return err
		}
		return cmp.Or(printDiff(cmd.OutOrStdout(), output, changes), strict.check(cmd, updated.releases, len(old.names)+len(updated.names) > 0))
	}
	return cmd
}

// moveSource puts the one selected source of a config at another version or ref.
func moveSource(cfg *config.Config, names []string, to locatorFlags) error {
	at := slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return len(names) == 0 || src.Name == names[0] })
	if at < 0 || len(names) > 1 || len(names) == 0 && len(cfg.Sources) > 1 {
		return errors.New("a version or a ref is that of one source of the config; name it with --source")
	}
	switch src := &cfg.Sources[at]; {
	case src.Git != nil:
		src.Git.Version, src.Git.Ref = to.version, to.ref
	case to.ref != "":
		return fmt.Errorf("%s is not in Git, so it has no ref; give a version", src.Name)
	case src.OCI != nil:
		src.OCI.Version, src.OCI.Digest = to.version, ""
	case src.Helm != nil:
		src.Helm.Version = to.version
	default:
		return fmt.Errorf("%s has no git, oci or helm locator to take a version; give -c twice, with a config for each side", src.Name)
	}
	return nil
}

// exists is true only of a location that is written as a path, since a folder may be named like a chart.
func exists(location string) bool {
	_, err := os.Stat(location)
	return err == nil && strings.ContainsAny(location, `./\`)
}

func diffSets(before, after *renderedSet) ([]report.Change, error) {
	changes := []report.Change{}
	for _, name := range sets.List(sets.New(before.names...).Insert(after.names...)) {
		if before.byName[name].digest == after.byName[name].digest {
			continue
		}
		was, errWas := before.decode(before.byName[name].digest)
		is, errIs := after.decode(after.byName[name].digest)
		if err := errors.Join(errWas, errIs); err != nil {
			return nil, fmt.Errorf("comparing %s: %w", name, err)
		}
		for _, c := range schemadiff.CRDs(was, is) {
			changes = append(changes, report.Change{CRD: c.CRD, Version: c.Version, Path: c.Path, Type: string(c.Type), Breaking: c.Breaking, Detail: c.Detail})
		}
	}
	return changes, nil
}

func printDiff(out io.Writer, output *format, changes []report.Change) error {
	switch output.value {
	case "json":
		if err := printer.JSON(out, map[string][]report.Change{"changes": changes}); err != nil {
			return err
		}
	case "markdown":
		printer.New(out).DiffMarkdown(changes)
	default:
		printer.New(out).Diff(changes)
	}
	if slices.ContainsFunc(changes, func(c report.Change) bool { return c.Breaking }) {
		return exitBlocked
	}
	return nil
}
