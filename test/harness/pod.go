package harness

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pod is a replica of the chart's Deployment, as a process. The harness does the kubelet's part.
type Pod struct {
	*Daemon
	// root stands for the container's /.
	root string
	spec corev1.PodSpec
}

var portArgument = regexp.MustCompile(`=:\d+$`)

// StartPod runs the container's arguments, with its paths under a folder of its own and its ports on
// free ones, and returns once it is ready. As on a read-only root, it has no home or temporary folder.
func (c *Chart) StartPod() *Pod {
	c.Helper()
	pod := c.StartUnreadyPod()
	c.Eventually("the Pod is ready", pod.IsReady)
	return pod
}

// StartUnreadyPod is StartPod without the wait.
func (c *Chart) StartUnreadyPod() *Pod {
	c.Helper()
	pod := &Pod{root: c.TempDir(), spec: c.PodSpec()}
	c.mountVolumes(pod)
	args := slices.Clone(pod.spec.Containers[0].Args)
	for i := range args {
		args[i] = portArgument.ReplaceAllString(strings.Replace(args[i], "=/", "="+pod.root+"/", 1), "=127.0.0.1:0")
	}
	cmd, missing := c.Command(args...), filepath.Join(pod.root, "missing")
	cmd.Env = append(cmd.Env, "HOME="+missing, "XDG_CACHE_HOME="+missing, "TMPDIR="+missing)
	c.Cleanup(func() {
		if _, err := os.Stat(missing); err == nil {
			c.Error("the daemon wrote outside its volumes")
		}
	})
	pod.Daemon = c.StartCommand(cmd)
	c.pods = append(c.pods, pod)
	return pod
}

// IsReady makes the Pod's readiness probe.
func (p *Pod) IsReady() bool {
	p.env.Helper()
	status, _ := p.Request(http.MethodGet, p.URL+p.spec.Containers[0].ReadinessProbe.HTTPGet.Path, "")
	return status == http.StatusOK
}

func (p *Pod) isRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// mountVolumes puts the Pod's ConfigMaps and Secrets at their mount paths, and reports whether its config changed.
func (c *Chart) mountVolumes(pod *Pod) (configChanged bool) {
	c.Helper()
	for _, mount := range pod.spec.Containers[0].VolumeMounts {
		dir := filepath.Join(pod.root, mount.MountPath)
		c.Must(os.MkdirAll(dir, 0o750))
		volume := pod.spec.Volumes[slices.IndexFunc(pod.spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for name, content := range c.filesOf(volume) {
			path, temporary := filepath.Join(dir, name), filepath.Join(pod.root, ".writing")
			before, _ := os.ReadFile(path) // A new file is a change too.
			configChanged = configChanged || name == "crdsync.yaml" && string(before) != content
			c.Must(os.WriteFile(temporary, []byte(content), 0o600))
			c.Must(os.Rename(temporary, path))
		}
	}
	return configChanged
}

func (c *Chart) filesOf(volume corev1.Volume) map[string]string {
	c.Helper()
	files := map[string]string{}
	switch {
	case volume.ConfigMap != nil:
		configMap, err := c.Core.CoreV1().ConfigMaps(c.Namespace).Get(c.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		c.Must(err)
		return configMap.Data
	case volume.Secret != nil:
		secret, err := c.Core.CoreV1().Secrets(c.Namespace).Get(c.Context(), volume.Secret.SecretName, metav1.GetOptions{})
		c.Must(err)
		for _, item := range volume.Secret.Items {
			files[item.Path] = string(secret.Data[item.Key])
		}
		if len(volume.Secret.Items) == 0 {
			for key, content := range secret.Data {
				files[key] = string(content)
			}
		}
	}
	return files
}
