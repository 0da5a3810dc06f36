package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/manifest"
)

func TestChartRefusesBadValues(t *testing.T) {
	for name, c := range map[string]struct{ values, want string }{
		"every group":                      {`rbac: {groups: [keda.sh, "*"]}`, `"*" is not the API group of a CRD`},
		"a glob on groups":                 {`rbac: {groups: ["*.keda.sh"]}`, "name each group in full"},
		"the group of Secrets":             {`rbac: {groups: [""]}`, `"" is not the API group of a CRD`},
		"a group of workloads":             {`rbac: {groups: [apps]}`, `"apps" is not the API group of a CRD`},
		"every group, to read":             {`rbac: {readOnlyGroups: ["*"]}`, `rbac.readOnlyGroups: "*" is not the API group of a CRD`},
		"a record without a namespace":     {`admission: {records: {include: [keda]}}`, "include"},
		"a caBundle in base64":             {`admission: {certificate: {secret: own, caBundle: LS0tLS1CRUdJTg==}}`, "caBundle"},
		"a caBundle for no Secret":         {`admission: {enabled: true, certificate: {caBundle: "-----BEGIN CERTIFICATE-----"}}`, "name its Secret"},
		"a Secret without a CA":            {`admission: {enabled: true, certificate: {secret: own}}`, "give its CA"},
		"the port of the metrics":          {`admission: {port: 8080}`, "port"},
		"every Secret":                     {`rbac: {secrets: ["shop/*"]}`, "secrets"},
		"a Secret without a name":          {`rbac: {secrets: ["shop/"]}`, "secrets"},
		"a misspelt value":                 {`replicaCount: 2`, "replicaCount"},
		"a file in place of config":        {`files: {crdsync.yaml: x}`, "crdsync.yaml"},
		"text that is no config":           {`config: crdsync.yaml`, "not the content of a crdsync.yaml"},
		"a config key among the values":    {`admission: {enabled: true, mode: warn}`, "move it to config.admission.mode"},
		"a glob in place of follow's keys": {`config: {sources: [{name: a, follow: "*/*"}]}`, "a string where it needs keys"},
		"one source in place of a list":    {`config: {sources: {name: a}}`, "a string where it needs keys"},
		"a version that lost a digit": {
			`config: {sources: [{name: a, oci: {url: "oci://example.com/a", version: 1.10}}]}`, "oci.version of the source a as the number 1.1; put quotes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := manifest.TryRender(t, "ops", c.values); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("want an error with %q, got %v", c.want, err)
			}
		})
	}
}

func TestConfigReachesTheDaemon(t *testing.T) {
	const sources = `sources: [{name: a, oci: {url: "oci://example.com/a", version: "1.10"}, values: {size: 10000000, gone: null}}]`
	want, err := config.Parse([]byte(sources), "crdsync.yaml")
	manifest.Must(t, err)
	for name, c := range map[string]struct{ config, namespace string }{
		"keys":                     {"{" + sources + "}", "ops"},
		"keys with a namespace":    {"{namespace: state, " + sources + "}", "state"},
		"keys in another case":     {"{Namespace: state, S" + sources[1:] + "}", "state"},
		"text":                     {fmt.Sprintf("%q", sources), "ops"},
		"text with a namespace":    {fmt.Sprintf("%q", "namespace: state\n"+sources), "state"},
		"text with a bare version": {fmt.Sprintf("%q", strings.Replace(sources, `"1.10"`, "1.10", 1)), "ops"},
		"text saved on Windows":    {fmt.Sprintf("%q", "\ufeff---\r\n# Ours\r\nnamespace: state\r\n"+sources+"\r\n"), "state"},
	} {
		t.Run(name, func(t *testing.T) {
			all := manifest.Render(t, "ops", "config: "+c.config)
			cfg := manifest.LoadConfig(t, all, "ops")
			for _, arg := range manifest.Decode[appsv1.Deployment](t, all, "Deployment ops/crdsync").Spec.Template.Spec.Containers[0].Args {
				if namespace, ok := strings.CutPrefix(arg, "--inventory-namespace="); ok {
					cfg.Namespace = namespace
				}
			}
			if cfg.Namespace != c.namespace || all["Role "+c.namespace+"/crdsync"] == nil {
				t.Errorf("want the inventory and its Role in %s, got the inventory in %s", c.namespace, cfg.Namespace)
			}
			if diff := cmp.Diff(want.Sources, cfg.Sources); diff != "" {
				t.Errorf("sources (-want +got):\n%s", diff)
			}
		})
	}
}

func TestNoInventoryCanTakeTheNameOfAConfigMap(t *testing.T) {
	for key, object := range manifest.Render(t, "ops", "dashboard: {enabled: true}") {
		source := strings.TrimPrefix(object.GetName(), "crdsync-")
		if object.GetKind() == "ConfigMap" && len(validation.IsDNS1123Label(source)) == 0 {
			t.Errorf("%s could be the inventory of a source", key)
		}
	}
}

func TestEditingTheConfigRestartsNoPod(t *testing.T) {
	before := manifest.Decode[appsv1.Deployment](t, manifest.Render(t, "ops", ""), "Deployment ops/crdsync")
	after := manifest.Decode[appsv1.Deployment](t, manifest.Render(t, "ops", "config: {interval: 1m}"), "Deployment ops/crdsync")
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the Deployment changed:\n%s", diff)
	}
	container := after.Spec.Template.Spec.Containers[0]
	if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.SubPath != "" }) {
		t.Error("the kubelet never updates a subPath")
	}
}

func TestMemoryLimitCoversTheDaemonAndARender(t *testing.T) {
	deployment := manifest.Decode[appsv1.Deployment](t, manifest.Render(t, "ops", ""), "Deployment ops/crdsync")
	limit := deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory()
	if need := 512<<20 + config.Default().Limits.RenderMemory; limit.Value() < int64(need) {
		t.Errorf("the limit %s is under %s", limit, need)
	}
}

func TestOnlySeveralReplicasHaveADisruptionBudget(t *testing.T) {
	const key = "PodDisruptionBudget ops/crdsync"
	if manifest.Render(t, "ops", "")[key] != nil {
		t.Error("one replica has a budget")
	}
	all := manifest.Render(t, "ops", "replicas: 2")
	budget, deployment := manifest.Decode[policyv1.PodDisruptionBudget](t, all, key), manifest.Decode[appsv1.Deployment](t, all, "Deployment ops/crdsync")
	if diff := cmp.Diff(deployment.Spec.Selector, budget.Spec.Selector); diff != "" {
		t.Errorf("the budget selects other Pods:\n%s", diff)
	}
}

func TestMonitoringObjectsCarryTheLabelsThatSelectThem(t *testing.T) {
	all := manifest.Render(t, "ops", `
serviceMonitor: {enabled: true, labels: {team: a}}
alerts: {enabled: true, labels: {team: a}}
dashboard: {enabled: true, labels: {team: a}}`)
	for _, key := range []string{"ServiceMonitor ops/crdsync", "PrometheusRule ops/crdsync", "ConfigMap ops/crdsync.dashboard"} {
		if all[key] == nil || all[key].GetLabels()["team"] != "a" || all[key].GetLabels()["app.kubernetes.io/name"] != "crdsync" {
			t.Errorf("%s is missing or lacks a label: %v", key, all[key])
		}
	}
}
