// Command baseline applies a file of CRDs as Flux's kustomize-controller does.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crdsync/crdsync/internal/kube"
)

const workers = 4

func main() {
	if err := apply(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func apply(ctx context.Context, file string) error {
	restConfig, err := kube.Choice{Kubeconfig: ""}.Connect("baseline")
	if err != nil {
		return err
	}
	cluster, err := client.New(restConfig, client.Options{})
	if err != nil {
		return err
	}
	manifest, err := os.Open(file)
	if err != nil {
		return err
	}
	defer manifest.Close()
	objects, err := ssautils.ReadObjects(manifest)
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}

	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{})
	manager := ssa.NewResourceManager(cluster, poller, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	manager.SetConcurrency(workers)
	options := ssa.DefaultApplyOptions()
	options.WaitTimeout = 10 * time.Minute
	// For CRDs this includes the wait until they are Established.
	_, err = manager.ApplyAllStaged(ctx, objects, options)
	return err
}
