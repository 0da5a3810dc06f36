package harness

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AwaitWebhooks waits until the server acts on every change to its webhook configurations so far. It
// reads them in order, so that is when it acts on a new one. This one refuses without calling anything.
func (e *Env) AwaitWebhooks() {
	e.Helper()
	name := fmt.Sprintf("marker-%d", numbered.Add(1))
	e.Create("admin", fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    objectSelector: {matchLabels: {marker: %[1]s}}
    matchConditions: [{name: fails, expression: object.noSuchField == 1}]`, name))
	e.Eventually("the server has read its webhook configurations", func() bool {
		_, err := e.tryConfigMap(map[string]string{"marker": name})
		return err != nil && strings.Contains(err.Error(), "noSuchField")
	})
	e.Must(e.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(e.Context(), name, metav1.DeleteOptions{}))
}

// tryConfigMap makes a dry run of creating a ConfigMap, and reports whether a webhook warned.
func (e *Env) tryConfigMap(labels map[string]string) (warned bool, err error) {
	result := e.Core.CoreV1().RESTClient().Post().Namespace(e.Namespace).Resource("configmaps").Param("dryRun", metav1.DryRunAll).
		Body(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "try-", Labels: labels}}).Do(e.Context())
	return len(result.Warnings()) > 0, result.Error()
}
