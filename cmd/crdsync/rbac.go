package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/rbac"
	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
)

// The roles can do without the inventories, so a cluster that is away is not waited for.
const inventoryPatience = 10 * time.Second

func newRBACCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the least roles that a config needs",
		Long: `Print the least roles that a config needs, bound to a ServiceAccount.

It renders the sources to learn their resources. With a cluster, it also covers
the CRDs that the inventories retain, and the Secrets that followed releases name.`,
		Example: `  crdsync rbac -c crdsync.yaml | kubectl apply -f -

  # For admission: the API groups of all the cluster's CRDs, as values for the chart
  crdsync rbac --all-crds -o values

  # For a pipeline's account
  crdsync rbac --service-account ci/deployer --name crdsync-ci

  # For an account that only plans and audits
  crdsync rbac --read-only --service-account ci/reviewer`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	file := flags.StringP("config", "c", defaultConfigFile, "the config `file`")
	name := flags.String("name", "crdsync", "the `name` of the roles and their bindings")
	account := flags.String("service-account", "crdsync", "the ServiceAccount to bind, as `[NAMESPACE/]NAME`; the default namespace is the inventory's")
	allCRDs := flags.Bool("all-crds", false, "also read the objects of every CRD in the cluster, as admission does; needs no config file")
	readOnly := flags.Bool("read-only", false, "print the roles for plan and audit, which write nothing; needs no config file")
	var certificate certificateFlags
	certificate.addTo(flags)
	output := addFormat(cmd, "roles", "values")
	kubeVersion := addKubeVersion(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := g.loadConfig(*file)
		if (*allCRDs || *readOnly) && !flags.Changed("config") && errors.Is(err, fs.ErrNotExist) {
			cfg, err, *allCRDs = &config.Config{Namespace: g.namespace()}, nil, true
		}
		if err != nil {
			return err
		}
		g.inventoryNamespace = cfg.Namespace
		subject, err := parseName("service-account", *account, cfg.Namespace)
		if err != nil {
			return err
		}
		survey := rbac.Survey{KubeVersion: *kubeVersion, Warn: func(err error) { cmd.PrintErrln("warning:", prose.Inert(err.Error())) }}
		if survey.Loader, err = g.loader(cfg); err != nil {
			return err
		}
		if survey.Inventories, err = listInventories(cmd.Context(), g); err != nil {
			survey.Warn(fmt.Errorf("CRDs that left their source and are still retained are not covered: %w", err))
		}
		rights := rbac.New(cfg.Namespace)
		if err := survey.AddTo(cmd.Context(), rights, cfg.Sources); err != nil {
			return err
		}
		if *allCRDs || *readOnly {
			cluster, err := g.connect()
			if err == nil {
				err = rights.AddCluster(cmd.Context(), cluster, survey.Warn)
			}
			if err != nil && *allCRDs {
				return err
			} else if err != nil {
				survey.Warn(fmt.Errorf("only the config's CRDs are covered, which is enough for plan, but not for audit: %w", err))
			}
		}
		if secret, err := certificate.parseSecret(cfg.Namespace); err != nil {
			return err
		} else if secret.Name != "" {
			rights.AddCertificate(secret, certificate.configuration)
		}

		if *readOnly {
			// Under the daemon's name, applying these would take its rights away.
			if rights.KeepReads(); !flags.Changed("name") {
				*name += "-read-only"
			}
		}

		text, err := rights.Manifest(*name, subject)
		if output.value == "values" {
			text, err = rights.Values()
		}
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func listInventories(ctx context.Context, g *globalFlags) ([]*inventory.Inventory, error) {
	store, err := g.store()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, inventoryPatience)
	defer cancel()
	inventories, _, err := store.List(ctx)
	return inventories, err
}
