package source_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
)

// This renders a chart's CRDs without a cluster. A render runs in a child process
// of the same program, so main has to call source.ServeRenderChild first.
func Example() {
	cacheDir, err := os.MkdirTemp("", "crdsync")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(cacheDir)

	ctx, loader := context.Background(), source.NewLoader(source.Options{CacheDir: cacheDir})
	revision, err := loader.Resolve(ctx, config.Source{
		Name:   "shop",
		Local:  &config.Local{Path: "testdata/shop"},
		Values: config.Values{"installCRDs": true},
	})
	if err != nil {
		log.Panic(err)
	}
	bundle, err := loader.Render(ctx, revision, "v1.34.0")
	if err != nil {
		log.Panic(err)
	}
	for _, crd := range bundle.CRDs {
		// loader.Open(crd.Digest) returns the CRD itself, as JSON.
		fmt.Println(bundle.Version, crd.Name, crd.Names.Kind)
	}
	// Output: 1.2.0 widgets.example.com Widget
}
