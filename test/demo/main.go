// Command demo shows a Helm upgrade that fails for a missing kind and succeeds after crdsync, and then a harmful
// one that the daemon refuses. It runs from the repository's root, and takes the crdsync binary.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

const values = `admission: {enabled: true}
config:
  sources:
    - {name: bakery, oci: {url: "%s"}, releaseNamespace: %s, hold: true}
`

var recipes = fixture.CRD{Kind: "Recipe", Group: "bakery.example.com"}

type demo struct {
	*harness.Env
	registry *server.Registry
}

func main() {
	binary, err := filepath.Abs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := harness.Script(func(tb testing.TB) {
		step("Starting a kube-apiserver, etcd and a registry")
		d := demo{harness.Isolated(tb), server.NewRegistry(tb)}
		d.Binary, d.Namespace = binary, "bakery"
		d.syncFirst()
		d.refuseHarm()
	}); err != nil {
		log.Fatal(err)
	}
}

func (d demo) syncFirst() {
	step("helm install bakery --version 1.0.0")
	d.Must(d.Helm().Install("bakery", chart("1.0.0"), nil))
	fmt.Println("Installed, with the CRD for Oven.")

	d.publish("2.0.0")
	d.failToUpgrade("2.0.0", "Recipe")
	for _, command := range []string{"plan", "sync"} {
		args := []string{command, d.registry.URL("bakery"), "--version", "2.0.0", "--adopt"}
		step("crdsync " + strings.Join(args, " "))
		fmt.Print(d.Expect(0, args...).Stdout)
	}
	d.Must(d.upgrade("2.0.0"))
	fmt.Println("Upgraded, with the new Recipe and the Oven's new field.")
}

func (d demo) refuseHarm() {
	step("helm install crdsync deploy/chart -n crdsync-system --create-namespace -f values.yaml")
	given := fmt.Sprintf(values, d.registry.URL("bakery"), d.Namespace)
	fmt.Print(given)
	d.InstallChart(given)

	step("Someone applies a Recipe with spec.glaze, and bakery 3.0.0 drops that field")
	d.Apply("kubectl", recipes.Object("v1", "brioche", "{minutes: 25, glaze: egg}"))
	d.publish("3.0.0")
	d.show()
	d.failToUpgrade("3.0.0", "DataLoss")
	d.show()

	step("They take spec.glaze out of the Recipe")
	d.Apply("kubectl", recipes.Object("v1", "brioche", "{minutes: 25}"))
	d.Must(d.upgrade("3.0.0"))
	fmt.Println("Upgraded, with its CRDs first.")
	d.show()
}

func (d demo) upgrade(version string) error {
	step("helm upgrade bakery --version " + version)
	return d.Helm().Upgrade("bakery", chart(version), nil)
}

func (d demo) failToUpgrade(version, reason string) {
	err := d.upgrade(version)
	if err == nil || !strings.Contains(err.Error(), reason) {
		d.Fatalf("the upgrade was to fail for %s, and ended with: %v", reason, err)
	}
	fmt.Println("Error:", err)
}

// show prints the release's last revision and the Recipe, as the server has them.
func (d demo) show() {
	records, err := d.Core.CoreV1().Secrets(d.Namespace).List(d.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})
	d.Must(err)
	last := records.Items[len(records.Items)-1].Labels
	spec, err := json.Marshal(d.Get(recipes.Resource("v1"), "brioche").Object["spec"])
	d.Must(err)
	fmt.Printf("Release bakery: revision %s, %s. Recipe brioche: %s\n", last["version"], last["status"], spec)
}

func (d demo) publish(version string) {
	loaded, err := loader.Load(chart(version))
	d.Must(err)
	file, err := chartutil.Save(loaded, d.Dir)
	d.Must(err)
	packaged, err := os.ReadFile(file)
	d.Must(err)
	d.registry.PushChart("bakery", version, packaged)
}

func chart(version string) string {
	return "test/demo/charts/" + version
}

func step(title string) {
	fmt.Printf("\n==> %s\n", title)
}
