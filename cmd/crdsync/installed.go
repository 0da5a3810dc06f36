package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/helmcli"
	"github.com/crdsync/crdsync/config"
)

// releaseScheme begins the location of the CRDs that an installed Helm release came with.
const releaseScheme = "helm://"

// configOf is config for a location that may also be a Helm release as it is installed.
func (f *sourceFlags) configOf(cmd *cobra.Command, g *globalFlags, location string) (*config.Config, error) {
	installed, isInstalled := strings.CutPrefix(location, releaseScheme)
	if !isInstalled {
		return f.config(g, location)
	}
	namespace, name, _ := strings.Cut(installed, "/")
	if namespace == "" || name == "" || f.locator != (locatorFlags{}) {
		return nil, fmt.Errorf("write a Helm release as %sNAMESPACE/NAME, with no flag for a version, a repository or a path", releaseScheme)
	}
	release, err := g.helmRelease(cmd.Context(), types.NamespacedName{Namespace: namespace, Name: name})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "crdsync-release-")
	if err != nil {
		return nil, err
	}
	cobra.OnFinalize(func() { _ = os.RemoveAll(dir) })
	if complete, err := release.WriteChart(cmd.Context(), dir); err != nil {
		return nil, err
	} else if !complete {
		cmd.PrintErrln(`warning: Helm does not record the crds/ of a subchart, and no repository of "helm repo list" has this chart, so those are left out.`)
	}
	keepName := f.src.Name != ""
	f.src.Name, f.src.ReleaseName, f.src.ReleaseNamespace = cmp.Or(f.src.Name, nameFrom(name)), name, namespace
	cfg, err := f.config(g, dir)
	if err != nil {
		return nil, err
	}
	cfg.Sources[0].HelmCommand = &config.HelmCommand{}
	_, err = release.Fit(cmd.Context(), &cfg.Sources[0], helmcli.FitOptions{InventoryNamespace: cfg.Namespace, KeepName: keepName})
	return cfg, err
}

func (g *globalFlags) helmRelease(ctx context.Context, name types.NamespacedName) (*helmcli.Release, error) {
	restConfig, errConnect := g.connect()
	loader, errLoader := g.loader(config.Default())
	if err := cmp.Or(errConnect, errLoader); err != nil {
		return nil, err
	}
	return helmcli.Open(ctx, restConfig, loader, name)
}
