package sync_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
)

// A program that syncs the CRDs of one folder into the cluster of the user's kubeconfig.
func Example() {
	source.ServeRenderChild() // This has to come first in main.

	restConfig, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	syncer, err := sync.New(restConfig, sync.Options{Loader: source.NewLoader(source.Options{})})
	if err != nil {
		log.Fatal(err)
	}
	result := syncer.Sync(context.Background(), []config.Source{{Name: "widgets", Local: &config.Local{Path: "/srv/widgets/crds"}}})
	if result.Error != "" {
		log.Fatal(result.Error)
	}
	for _, src := range result.Sources {
		fmt.Println(src.Name, "is", src.State)
	}
}

func ExampleRenderFindings() {
	bundle := &source.Bundle{Duplicates: []source.Duplicate{{Name: "widgets.example.com", Files: []string{"stable.yaml", "beta.yaml"}}}}
	for _, finding := range sync.RenderFindings(bundle) {
		fmt.Println(finding.Code, finding.CRD, finding.Blocking)
	}
	// Output: DuplicateCRD widgets.example.com true
}
