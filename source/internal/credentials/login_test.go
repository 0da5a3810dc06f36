package credentials

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func TestDockerHubLoginIsFoundUnderEachName(t *testing.T) {
	const saved = `{"auths": {"https://index.docker.io/v1/": {"username": "robot", "password": "secret"}}}`
	for variable, value := range map[string]string{"DOCKER_CONFIG": "", "HELM_REGISTRY_CONFIG": "config.json"} {
		t.Run(variable, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(saved), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, other := range []string{"HOME", "DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
				t.Setenv(other, filepath.Join(dir, "nothing"))
			}
			t.Setenv(variable, filepath.Join(dir, value))
			for host, want := range map[string]string{"docker.io": "robot", "index.docker.io": "robot", "registry-1.docker.io": "robot", "example.com": ""} {
				repo, err := name.NewRepository(host + "/team/chart")
				if err != nil {
					t.Fatal(err)
				}
				if login, err := (Credentials{}).Login(t.Context(), &url.URL{Scheme: "oci", Host: host}, repo); err != nil || login.Username != want {
					t.Errorf("%s: got the user %q and %v, want %q", host, login.Username, err, want)
				}
			}
		})
	}
}
