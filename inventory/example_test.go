package inventory_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/crdsync/crdsync/inventory"
)

// This prints where each source stands, as "crdsync status" does.
func Example() {
	restConfig, err := clientcmd.BuildConfigFromFlags("", clientcmd.RecommendedHomeFile)
	if err != nil {
		log.Fatal(err)
	}
	store, err := inventory.NewStore(restConfig, "crdsync-system")
	if err != nil {
		log.Fatal(err)
	}
	status, err := store.Status(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, source := range status.Sources {
		fmt.Println(source.Name, source.State, source.Version)
	}
}

func ExampleOwnerOf() {
	crd := &metav1.ObjectMeta{
		Name:        "widgets.example.com",
		Labels:      map[string]string{inventory.SourceLabel: "shop"},
		Annotations: map[string]string{inventory.OwnerAnnotation: "crdsync-system_shop"},
	}
	if owner, ok := inventory.OwnerOf(crd); ok {
		fmt.Printf("%s belongs to the source %s, whose inventory is in %s\n", crd.Name, owner.Source, owner.Namespace)
	}
	// Output: widgets.example.com belongs to the source shop, whose inventory is in crdsync-system
}
