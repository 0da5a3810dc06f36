package config_test

import (
	"fmt"
	"log"

	"github.com/crdsync/crdsync/config"
)

func Example() {
	cfg, err := config.Parse([]byte(`
interval: 1m
defaults: {migrate: true}
sources:
  - name: gateway-api
    git: {url: https://github.com/kubernetes-sigs/gateway-api, version: 1.x, path: config/crd}
`), "crdsync.yaml")
	if err != nil {
		log.Fatal(err)
	}

	// A source that a program adds starts from NewSource, and Add validates it.
	own := cfg.NewSource()
	own.Name, own.Local = "ours", &config.Local{Path: "crds"}
	if err := cfg.Add(own); err != nil {
		log.Fatal(err)
	}

	for _, src := range cfg.Sources {
		fmt.Println(src.Name, src.Interval, src.Migrate)
	}
	// Output:
	// gateway-api 1m0s true
	// ours 1m0s false
}
