package admission_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/sync/admission"
)

// With no source, the webhook /crds still checks every writer.
func ExampleNewHandler() {
	restConfig, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	handler, err := admission.NewHandler(context.Background(), restConfig, admission.Options{
		Config:   config.Default,
		OnResult: func(r admission.Result) { log.Println(r.Subject, r.Verdict, r.Message) },
	})
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: ":9443", Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServeTLS("tls.crt", "tls.key"))
}
