package main

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/crdsync/crdsync/internal/probe"
	"github.com/crdsync/crdsync/internal/prose"
)

// describeAdmission says whether the chart's webhooks protect the cluster. It returns "" if
// there are none, or the user may not find out, since neither is a fault of the cluster.
func describeAdmission(ctx context.Context, g *globalFlags) string {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	restConfig, err := g.connect()
	if err != nil {
		return ""
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return ""
	}
	found, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=crdsync"})
	if err != nil || len(found.Items) == 0 {
		return ""
	}
	switch gaps, err := probe.Send(ctx, client.CoreV1().RESTClient(), g.namespace()); {
	case err == nil:
		return prose.Inert(strings.Join(append([]string{"Admission answers."}, gaps...), " "))
	case apierrors.IsInternalError(err):
		return prose.Inert("Admission does not answer, so it checks no CRD, and held releases may be waiting. Look at crdsync's Pod: " + err.Error())
	}
	return ""
}
