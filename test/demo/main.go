// Command demo shows a Helm upgrade that fails for a missing kind, and succeeds
// after crdsync. It runs from the repository's root, and takes the crdsync binary.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	helmregistry "helm.sh/helm/v3/pkg/registry"

	"github.com/crdsync/crdsync/test/controlplane"
	"github.com/crdsync/crdsync/test/harness"
)

const oldChart, newChart = "test/demo/charts/1.0.0", "test/demo/charts/2.0.0"

func main() {
	if err := demo(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func demo(crdsync string) (err error) {
	step("Starting a kube-apiserver, etcd and a registry")
	plane, err := controlplane.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	dir, err := os.MkdirTemp("", "crdsync-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	charts := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer charts.Close()
	repository := charts.Listener.Addr().String() + "/bakery"
	if err := push(dir, repository); err != nil {
		return err
	}
	helm := harness.Helm{Kubeconfig: plane.Kubeconfig, Namespace: "bakery", CacheDir: filepath.Join(dir, "helm")}

	step("helm install bakery --version 1.0.0")
	if err := helm.Install("bakery", oldChart, nil); err != nil {
		return err
	}
	fmt.Println("Installed, with the CRD for Oven.")

	step("helm upgrade bakery --version 2.0.0")
	refusal := helm.Upgrade("bakery", newChart, nil)
	if refusal == nil {
		return errors.New("the upgrade succeeded without the new CRD")
	}
	fmt.Println("Error:", refusal)

	for _, command := range []string{"plan", "sync"} {
		args := []string{command, "oci://" + repository, "--version", "2.0.0", "--adopt"}
		step("crdsync " + strings.Join(args, " "))
		cmd := exec.Command(crdsync, append(args, "--kubeconfig", plane.Kubeconfig, "--cache-dir", filepath.Join(dir, "cache"))...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
	}

	step("helm upgrade bakery --version 2.0.0")
	if err := helm.Upgrade("bakery", newChart, nil); err != nil {
		return err
	}
	fmt.Println("Upgraded, with the new Recipe and the Oven's new field.")
	return nil
}

func push(dir, repository string) error {
	chart, err := loader.Load(newChart)
	if err != nil {
		return err
	}
	file, err := chartutil.Save(chart, dir)
	if err != nil {
		return err
	}
	packaged, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	client, err := helmregistry.NewClient(helmregistry.ClientOptPlainHTTP(), helmregistry.ClientOptCredentialsFile(filepath.Join(dir, "logins.json")))
	if err != nil {
		return err
	}
	_, err = client.Push(packaged, repository+":"+chart.Metadata.Version)
	return err
}

func step(title string) {
	fmt.Printf("\n==> %s\n", title)
}
