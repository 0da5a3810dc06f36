package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/crdsync/crdsync/test/harness"
)

const repositoryRoot = "../.."

func readFromRepository(e *harness.Env, path string) string {
	e.Helper()
	data, err := os.ReadFile(filepath.Join(repositoryRoot, path))
	e.Must(err)
	return string(data)
}

// buildAsDockerfile runs the Dockerfile's own command, and changes only where the binary goes.
func buildAsDockerfile(e *harness.Env, version string) (binary string) {
	e.Helper()
	match := regexp.MustCompile(`(?m)^RUN (.*go build .*-o )\S+( .*)$`).FindStringSubmatch(readFromRepository(e, "Dockerfile"))
	if match == nil {
		e.Fatal("the Dockerfile has no RUN line with go build and -o")
	}
	binary = filepath.Join(e.Dir, "image", "crdsync")
	build := exec.CommandContext(e.Context(), "sh", "-c", match[1]+`"$OUT"`+match[2])
	build.Dir = repositoryRoot
	build.Env = append(os.Environ(), "OUT="+binary, "VERSION="+version, "TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH)
	if output, err := build.CombinedOutput(); err != nil {
		e.Fatalf("%s: %v\n%s", match[0], err, output)
	}
	return binary
}

// becomeServiceAccount makes crdsync run with a token of an account in the Env's
// namespace, and returns a client with the same token.
func becomeServiceAccount(e *harness.Env, name string) kubernetes.Interface {
	e.Helper()
	token, err := e.Core.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	e.Must(err)
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"pod": {Server: e.Config.Host, CertificateAuthorityData: e.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	})
	e.Must(err)
	e.User, e.Kubeconfig = "system:serviceaccount:"+e.Namespace+":"+name, e.WriteFile(".kube/"+name, string(kubeconfig))
	restConfig := rest.AnonymousClientConfig(e.Config)
	restConfig.BearerToken = token.Status.Token
	return kubernetes.NewForConfigOrDie(restConfig)
}

// isAuthorized asks the server whether crdsync's user may do something to
// RESOURCE.GROUP, or to RESOURCE.GROUP/NAME, in the Env's namespace.
func isAuthorized(e *harness.Env, verb, what string) bool {
	e.Helper()
	attributes := authorizationv1.ResourceAttributes{Verb: verb, Namespace: e.Namespace}
	what, attributes.Name, _ = strings.Cut(what, "/")
	attributes.Resource, attributes.Group, _ = strings.Cut(what, ".")
	review, err := e.Core.AuthorizationV1().SubjectAccessReviews().Create(e.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: e.User, ResourceAttributes: &attributes},
	}, metav1.CreateOptions{})
	e.Must(err)
	return review.Status.Allowed
}

func awaitAuthorized(e *harness.Env, verb, what string) {
	e.Helper()
	e.Eventually("crdsync may "+verb+" "+what, func() bool { return isAuthorized(e, verb, what) })
}

// mountVolumes does the kubelet's part: it puts the Pod's ConfigMaps and Secrets
// at their mount paths, under the folder pod.
func mountVolumes(e *harness.Env, pod corev1.PodSpec) {
	e.Helper()
	for _, mount := range pod.Containers[0].VolumeMounts {
		dir := filepath.Join("pod", mount.MountPath)
		e.Must(os.MkdirAll(filepath.Join(e.Dir, dir), 0o750))
		switch volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]; {
		case volume.ConfigMap != nil:
			configMap, err := e.Core.CoreV1().ConfigMaps(e.Namespace).Get(e.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
			e.Must(err)
			for name, content := range configMap.Data {
				e.WriteFile(filepath.Join(dir, name), content)
			}
		case volume.Secret != nil:
			stored, err := e.Core.CoreV1().Secrets(e.Namespace).Get(e.Context(), volume.Secret.SecretName, metav1.GetOptions{})
			e.Must(err)
			for _, item := range volume.Secret.Items {
				e.WriteFile(filepath.Join(dir, item.Path), string(stored.Data[item.Key]))
			}
		}
	}
}

// startPod runs the container's arguments, with its paths under pod and its ports
// on free ones. As on a read-only root, there is no home or temporary folder to write to.
func startPod(e *harness.Env, binary string, pod corev1.PodSpec) *harness.Daemon {
	e.Helper()
	mountVolumes(e, pod)
	args := slices.Clone(pod.Containers[0].Args)
	for i := range args {
		args[i] = strings.Replace(args[i], "=/", "="+filepath.Join(e.Dir, "pod")+"/", 1)
		args[i] = regexp.MustCompile(`=:\d+$`).ReplaceAllString(args[i], "=127.0.0.1:0")
	}
	cmd := exec.CommandContext(e.Context(), binary, args...)
	missing := filepath.Join(e.Dir, "missing")
	cmd.Dir, cmd.Env = e.Dir, []string{"KUBECONFIG=" + e.Kubeconfig, "HOME=" + missing, "TMPDIR=" + missing}
	e.Cleanup(func() {
		if _, err := os.Stat(missing); err == nil {
			e.Error("the daemon wrote outside its volumes")
		}
	})
	return e.StartCommand(cmd)
}
