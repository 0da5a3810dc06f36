package harness

import (
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Chart is a release of crdsync's own chart. Its Env has the release's namespace, and its ServiceAccount as the user.
// With admission on, it needs an Isolated control plane.
type Chart struct {
	*Env
	Release string
	// Pod is the replica that the Service leads to.
	Pod *Pod

	port int
	pods []*Pod
	// service is nil until admission is on.
	service *service
}

// InstallChart installs the chart with values, written in YAML, as crdsync in crdsync-system, and starts a Pod.
// With admission on, it returns once the API server calls that Pod.
func (e *Env) InstallChart(values string) *Chart {
	e.Helper()
	c := e.InstallChartAs("crdsync", "crdsync-system", values)
	c.Restart()
	return c
}

// InstallChartAs installs the chart, and starts no Pod.
func (e *Env) InstallChartAs(release, namespace, values string) *Chart {
	e.Helper()
	own := *e
	own.Namespace, own.Dir = namespace, e.TempDir()
	c := &Chart{Env: &own, Release: release, port: e.freePort()}
	c.Must(c.Helm().Install(release, chartPath(), c.parse(values)))
	c.BecomeServiceAccount(c.PodSpec().ServiceAccountName)
	c.awaitRelease()
	return c
}

// Upgrade replaces the values, and returns once the server and the running Pods act on them.
// A change to the Pod's spec takes a Restart.
func (c *Chart) Upgrade(values string) {
	c.Helper()
	c.Must(c.Helm().Upgrade(c.Release, chartPath(), c.parse(values)))
	c.awaitRelease()
	for _, pod := range c.pods {
		reloads := func() int {
			return strings.Count(pod.Log(), "config reloaded") + strings.Count(pod.Log(), "the config is broken")
		}
		if before := reloads(); pod.isRunning() && c.mountVolumes(pod) {
			c.Eventually("the Pod has read its new config", func() bool { return reloads() > before })
		}
	}
	if c.Pod != nil && c.Pod.isRunning() {
		c.awaitCalls()
	}
}

// Uninstall removes the release, and kills its Pods.
func (c *Chart) Uninstall() {
	c.Helper()
	c.Must(c.Helm().Uninstall(c.Release))
	for _, pod := range c.pods {
		pod.Kill()
	}
	c.AwaitWebhooks()
}

// Restart replaces the Pod that the Service leads to, whether or not that still runs.
// After a Kill, the new one leads only once the Lease has run out.
func (c *Chart) Restart() {
	c.Helper()
	if c.Pod != nil && c.Pod.isRunning() {
		c.Pod.Stop()
	}
	c.RouteTo(c.StartPod())
}

// RouteTo has the Service lead to a Pod, and to no other.
func (c *Chart) RouteTo(pod *Pod) {
	c.Helper()
	if c.Pod = pod; hasAdmission(pod.spec) {
		c.service.leadTo(strings.TrimPrefix(pod.Address("admission"), "http://"))
		c.awaitCalls()
	}
}

// IsCalled reports whether the API server gets an answer from the Pod, by the request with which the daemon finds that out.
func (c *Chart) IsCalled() bool {
	answered, _ := c.tryConfigMap(map[string]string{"crdsync.dev/probe": "admission"})
	return answered
}

// PodSpec returns that of the Deployment.
func (c *Chart) PodSpec() corev1.PodSpec {
	c.Helper()
	deployments, err := c.Core.AppsV1().Deployments(c.Namespace).List(c.Context(), c.ownObjects())
	c.Must(err)
	return deployments.Items[0].Spec.Template.Spec
}

func chartPath() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../deploy/chart")
}

// parse adds a free port, since all control planes have the same cluster IPs.
func (c *Chart) parse(values string) map[string]any {
	c.Helper()
	parsed, err := chartutil.ReadValues([]byte(values))
	c.Must(err)
	return chartutil.MergeTables(map[string]any{"admission": map[string]any{"port": c.port}}, parsed)
}

func (c *Chart) ownObjects() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=crdsync,app.kubernetes.io/instance=" + c.Release}
}

func hasAdmission(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers[0].Ports, func(port corev1.ContainerPort) bool { return port.Name == "admission" })
}

// awaitRelease waits until the server acts on what Helm wrote.
func (c *Chart) awaitRelease() {
	c.Helper()
	clusterRoles, err := c.Core.RbacV1().ClusterRoles().List(c.Context(), c.ownObjects())
	c.Must(err)
	for _, role := range clusterRoles.Items {
		c.awaitRules(metav1.NamespaceAll, role.Rules)
	}
	roles, err := c.Core.RbacV1().Roles(metav1.NamespaceAll).List(c.Context(), c.ownObjects())
	c.Must(err)
	for _, role := range roles.Items {
		c.awaitRules(role.Namespace, role.Rules)
	}
	if c.service == nil && hasAdmission(c.PodSpec()) {
		services, err := c.Core.CoreV1().Services(c.Namespace).List(c.Context(), c.ownObjects())
		c.Must(err)
		c.service = c.newService(net.JoinHostPort(services.Items[0].Spec.ClusterIP, strconv.Itoa(c.port)))
	}
	if c.service != nil {
		c.AwaitWebhooks()
	}
}

func (c *Chart) awaitRules(namespace string, rules []rbacv1.PolicyRule) {
	c.Helper()
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			asked := authorizationv1.ResourceAttributes{Namespace: namespace, Group: group, Verb: rule.Verbs[len(rule.Verbs)-1]}
			asked.Resource, asked.Subresource, _ = strings.Cut(rule.Resources[0], "/")
			if len(rule.ResourceNames) > 0 {
				asked.Name = rule.ResourceNames[0]
			}
			c.Eventually("crdsync may "+asked.Verb+" "+asked.Resource+"."+group, func() bool { return c.isAuthorized(asked) })
		}
	}
}

// awaitCalls waits until each webhook has a caBundle, and the server gets an answer.
func (c *Chart) awaitCalls() {
	c.Helper()
	if !hasAdmission(c.Pod.spec) || !hasAdmission(c.PodSpec()) {
		return
	}
	c.Eventually("every webhook has a caBundle", func() bool {
		configurations, err := c.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(c.Context(), c.ownObjects())
		c.Must(err)
		for _, webhook := range configurations.Items[0].Webhooks {
			if len(webhook.ClientConfig.CABundle) == 0 {
				return false
			}
		}
		return true
	})
	c.AwaitWebhooks()
	c.Eventually("the API server calls the daemon", c.IsCalled)
}
