package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
)

const waitPause = 250 * time.Millisecond

func newWaitCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait until a source is Ready at a version",
		Long: `Wait until the version that a source last made Ready matches, and no sync is
Progressing. A later attempt that is Blocked or Failed does not hold it up.
An older version matches too while the source is Ready at it with keepNewer.

At the time-out it exits 3 if the source is Blocked, and else 1.`,
		Example: `  # In an init container, a PreSync Job or a pipeline
  crdsync wait keda --version 2.20.2 --timeout 5m
  crdsync wait gateway-api --version '>=1.2'`,
		Args: oneName,
	}
	var version string
	cmd.Flags().Func("version", "an exact `version` or a semver range (default any)", func(value string) error {
		version = value
		return refuseEmpty(value)
	})
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		store, err := g.store()
		if err != nil {
			return err
		}
		if strings.ContainsAny(version, "<>=~^*|, ") {
			if _, err := semtag.ParseRange(version); err != nil {
				return fmt.Errorf("--version %q is not a semver range; write one like '>=1.2 <2'", version)
			}
		}
		return waitForSource(cmd, store, args[0], version, *timeout)
	}
	return cmd
}

// waitForSource polls, so that a gate needs the right to get one ConfigMap and no more.
func waitForSource(cmd *cobra.Command, store *inventory.Store, name, version string, timeout time.Duration) error {
	var state report.State
	for end, said := time.Now().Add(timeout), ""; ; {
		// Each read gets a moment of its own, so that a time-out of zero still looks once.
		ctx, cancel := context.WithTimeout(cmd.Context(), max(time.Until(end), 10*time.Second))
		inv, err := store.Get(ctx, name)
		cancel()
		if apierrors.IsForbidden(err) || cmd.Context().Err() != nil {
			return cmp.Or(err, context.Cause(cmd.Context()))
		}
		var obstacle string
		if err != nil {
			obstacle = err.Error()
		} else if state, obstacle = inv.Report.State, obstacleTo(inv, version); obstacle == "" {
			outcome := "is Ready."
			if state != report.Ready {
				outcome = fmt.Sprintf("was made Ready; the source is now %s.", state)
			} else if !matchesVersion(inv.Ready.Version, version) {
				outcome = fmt.Sprintf("is Ready, and is kept in place of %s.", inv.Report.Version)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), prose.Inert(strings.TrimSpace(name+" "+inv.Ready.Version)+" "+outcome))
			return err
		}
		if !time.Now().Before(end) {
			printer.New(cmd.ErrOrStderr()).Error(fmt.Errorf(`timed out after %s waiting for %s: %s; see "crdsync status"`, timeout, name, obstacle))
			if state == report.Blocked {
				return exitBlocked
			}
			return exitFailed
		}
		if obstacle != said {
			cmd.PrintErrf("waiting for %s: %s\n", prose.Inert(name), prose.Inert(obstacle))
			said = obstacle
		}
		time.Sleep(min(waitPause, time.Until(end)))
	}
}

// obstacleTo says why the wait goes on, or returns "".
func obstacleTo(inv *inventory.Inventory, version string) string {
	switch state := inv.Report.State; {
	case !inv.Exists():
		return "it has no inventory in the namespace " + inv.Owner.Namespace
	case state == report.Progressing:
		return "a sync is Progressing"
	case inv.Ready.ID == "":
		return fmt.Sprintf("it is %s, and has never been Ready", state)
	case state == report.Ready && matchesVersion(inv.Report.Version, version):
		return "" // With keepNewer, a source is Ready at a version that is older than its CRDs.
	case !matchesVersion(inv.Ready.Version, version):
		return fmt.Sprintf("it is %s, and the version last made Ready is %q", state, inv.Ready.Version)
	}
	return ""
}

func matchesVersion(version, wanted string) bool {
	return wanted == "" || semtag.Same(wanted, version) || semtag.InRange(version, wanted)
}
