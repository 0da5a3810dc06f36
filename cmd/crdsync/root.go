package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
)

// globalFlags are those of every command.
type globalFlags struct {
	cluster            kube.Choice
	inventoryNamespace string
	cacheDir           string
}

func newRootCommand() *cobra.Command {
	g := &globalFlags{}
	root := &cobra.Command{
		Use:   "crdsync",
		Short: "Keep a cluster's CRDs in sync with their charts and repositories, without losing an object",
		Example: `  # Find what is wrong with the cluster's CRDs
  crdsync audit

  # Upgrade a release, its CRDs first
  crdsync helm upgrade keda kedacore/keda -n keda

  # See what upgrading a chart's CRDs would do, then do it
  crdsync plan keda --repo https://kedacore.github.io/charts --version 2.20.2 --adopt
  crdsync sync keda --repo https://kedacore.github.io/charts --version 2.20.2 --adopt

  # Keep every source of crdsync.yaml in sync
  crdsync run`,
		Version:       build.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVar(&g.cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default as for kubectl)")
	flags.StringVar(&g.cluster.Overrides.CurrentContext, "context", "", "the kubeconfig's context to use, by `name`")
	flags.StringVar(&g.inventoryNamespace, "inventory-namespace", "", "the `namespace` of the inventory (default the config's, or "+config.DefaultNamespace+")")
	flags.StringVar(&g.cacheDir, "cache-dir", "", "the `folder` for downloads and renders (default crdsync in the user's cache folder)")

	root.AddCommand(
		newAuditCommand(g),
		newHelmCommand(g),
		newMigrateCommand(g),
		newRenderCommand(g),
		newPlanCommand(g),
		newSyncCommand(g),
		newRunCommand(g),
		newStatusCommand(g),
		newWaitCommand(g),
		newDiffCommand(g),
		newBackupsCommand(g),
		newRestoreCommand(g),
		newInitCommand(g),
		newRBACCommand(g),
		newDisownCommand(g),
		newSchemaCommand(),
		newVersionCommand(),
	)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // Cobra has just added it.
	completion.Short = "Print the completion script for a shell"
	completion.Example = `  source <(crdsync completion bash)
  crdsync completion zsh > "${fpath[1]}/_crdsync"`
	return root
}

func (g *globalFlags) connect() (*rest.Config, error) {
	return g.cluster.Connect("crdsync/" + build.Version())
}

// syncer returns one for a command that reads no config file, and so no source.
func (g *globalFlags) syncer(progress func(sync.Progress)) (*sync.Syncer, error) {
	restConfig, err := g.connect()
	if err != nil {
		return nil, err
	}
	return sync.New(restConfig, sync.Options{Namespace: g.namespace(), Progress: progress})
}

// namespace is the inventory's, for a command that reads no config file.
func (g *globalFlags) namespace() string {
	return cmp.Or(g.inventoryNamespace, config.DefaultNamespace)
}

func (g *globalFlags) store() (*inventory.Store, error) {
	restConfig, err := g.connect()
	if err != nil {
		return nil, err
	}
	return inventory.NewStore(restConfig, g.namespace())
}

func (g *globalFlags) loadConfig(file string) (*config.Config, error) {
	cfg, err := config.Load(file)
	if err != nil {
		return nil, err
	}
	cfg.Namespace = cmp.Or(g.inventoryNamespace, cfg.Namespace)
	return cfg, nil
}

func (g *globalFlags) loader(cfg *config.Config) (*source.Loader, error) {
	dir := g.cacheDir
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("finding the cache folder: %w; name one with --cache-dir", err)
		}
		dir = filepath.Join(base, "crdsync")
	}
	return source.NewLoader(source.Options{
		CacheDir:    dir,
		Limits:      cfg.Limits,
		Cluster:     kube.NewReader(g.connect),
		Namespace:   cfg.Namespace,
		ToolVersion: build.Version(),
	}), nil
}

// oneName is the Args of a command that takes a source's name.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf(`%s takes the name of one source; "crdsync status" lists them`, cmd.CommandPath())
	}
	return nil
}
