package daemon_test

import (
	"context"
	"log"

	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/daemon"
)

// A program that runs in a Pod, and keeps its cluster in sync with a config file.
func Example() {
	source.ServeRenderChild() // This has to come first in main.

	const file = "/etc/crdsync/crdsync.yaml"
	log.Fatal(daemon.Run(context.Background(), daemon.Options{
		ConfigFile: file,
		LoadConfig: func() (*config.Config, error) { return config.Load(file) },
		Connect:    rest.InClusterConfig,
		NewLoader: func(cfg *config.Config) (*source.Loader, error) {
			return source.NewLoader(source.Options{Limits: cfg.Limits}), nil
		},
		Listen: ":8080",
	}))
}
