package credentials

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"helm.sh/helm/v3/pkg/helmpath"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmhome"
)

const dockerHubAPI = "registry-1.docker.io"

// parseDockerConfig takes only the logins. A Secret may not name a credential
// helper, which would be a program to run.
func parseDockerConfig(current, legacy string) (map[string]authn.AuthConfig, error) {
	var file struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	var err error
	switch {
	case current != "":
		err = json.Unmarshal([]byte(current), &file)
	case legacy != "":
		err = json.Unmarshal([]byte(legacy), &file.Auths)
	}
	if err != nil {
		return nil, errors.New(`its Docker config is not JSON like {"auths": {"HOST": {"auth": "BASE64"}}}`)
	}
	logins := map[string]authn.AuthConfig{}
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		logins[registryKey(key)] = file.Auths[key]
	}
	return logins, nil
}

// registryKey reduces a key of a Docker config to HOST or HOST/PATH.
func registryKey(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(key), "https://"), "http://")
	host, path, _ := strings.Cut(strings.TrimSuffix(key, "/"), "/")
	if host == "docker.io" || host == dockerHubAPI {
		host = name.DefaultRegistry
	}
	if path == "" || path == "v1" || path == "v2" {
		return host
	}
	return host + "/" + path
}

// Login is a login to a registry. The zero value is anonymous.
type Login struct {
	authn.AuthConfig
	From string
}

// Login returns the login for a repository, which u and repo both name: the
// one that was given or else one that the user saved.
func (c Credentials) Login(ctx context.Context, u *url.URL, repo name.Repository) (Login, error) {
	for key := registryKey(repo.Name()); key != ""; key = key[:max(strings.LastIndex(key, "/"), 0)] {
		if login, ok := c.registries[key]; ok {
			return Login{login, c.From}, nil
		}
	}
	if c = c.At(u); c.Authorization() != "" {
		return Login{authn.AuthConfig{Username: c.Username, Password: c.Password, RegistryToken: c.BearerToken}, c.From}, nil
	}
	// Neither library takes a context to a credential helper, which may wait for a person.
	var login Login
	found := make(chan error, 1)
	go func() {
		var err error
		login, err = savedLogin(ctx, repo)
		found <- err
	}()
	select {
	case err := <-found:
		return login, err
	case <-ctx.Done():
		return Login{}, fmt.Errorf("waiting for a saved login to %s: %w", repo.RegistryStr(), context.Cause(ctx))
	}
}

// savedLogin returns Helm's login, or else Docker's.
func savedLogin(ctx context.Context, repo name.Repository) (Login, error) {
	var anonymous authn.AuthConfig
	if login, err := helmLogin(repo.RegistryStr()); err != nil || login.AuthConfig != anonymous {
		return login, err
	}
	if login, err := dockerLogin(ctx, repo); err != nil || login.AuthConfig != anonymous {
		return login, err
	}
	// Helm and Docker file a login to Docker Hub's API under its other name.
	if repo.RegistryStr() == dockerHubAPI {
		hub, _ := name.NewRegistry(name.DefaultRegistry)
		return savedLogin(ctx, hub.Repo(repo.RepositoryStr()))
	}
	return Login{}, nil
}

func helmLogin(host string) (Login, error) {
	path := cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
	file, err := os.Open(path)
	if err != nil {
		return Login{}, nil // Helm has saved no login that this user may read.
	}
	defer file.Close()
	saved, err := dockerconfig.LoadFromReader(file)
	if err != nil {
		return Login{}, fmt.Errorf("the saved logins in %s are not a Docker config; repair or remove the file", path)
	}
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	auth, err := saved.GetAuthConfig(host)
	if err != nil {
		return Login{}, fmt.Errorf("asking the credential helper that %s names: %w", path, err)
	}
	login := authn.AuthConfig{Username: auth.Username, Password: auth.Password, IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken}
	return Login{login, fmt.Sprintf("Helm's saved login in %s (helm registry login or logout)", path)}, nil
}

func dockerLogin(ctx context.Context, repo name.Repository) (Login, error) {
	from := fmt.Sprintf("Docker's or Podman's saved login in %s (docker login or logout)", dockerConfigPath())
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repo)
	if err != nil {
		return Login{}, fmt.Errorf("reading %s: %w", from, err)
	}
	login, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return Login{}, fmt.Errorf("reading %s: %w", from, err)
	}
	return Login{*login, from}, nil
}

// dockerConfigPath returns the file that the default keychain reads.
func dockerConfigPath() string {
	home, _ := os.UserHomeDir()
	docker := filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json")
	for _, path := range []string{
		docker,
		os.Getenv("REGISTRY_AUTH_FILE"),
		filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "containers", "auth.json"),
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers", "auth.json"),
	} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return docker
}

// FromHelm reads the files of a login. One that sets nothing gives anonymous credentials.
func FromHelm(from string, login config.HelmLogin) (c Credentials, err error) {
	data := map[string][]byte{"username": []byte(login.Username), "password": []byte(login.Password)}
	for key, file := range map[string]string{"ca.crt": login.CAFile, "tls.crt": login.CertFile, "tls.key": login.KeyFile} {
		if data[key], err = os.ReadFile(file); file != "" && err != nil {
			return Credentials{}, fmt.Errorf("%s: %w", from, err)
		}
	}
	if err = nil; login.Username+login.Password+login.CAFile+login.CertFile+login.KeyFile != "" {
		c, err = FromData(from, data)
	}
	c.InsecureSkipTLSVerify, c.forAllHosts = login.InsecureSkipTLSVerify, login.PassCredentials
	return c, err
}

// ForChartRepository returns c if it has a login for the repository, and else
// adds what helm repo add saved for it, if anything.
func (c Credentials) ForChartRepository(repository *url.URL) (Credentials, error) {
	given := c.At(repository)
	for _, saved := range helmhome.Repositories() {
		login := config.HelmLogin{
			Username: saved.Username, Password: saved.Password, CAFile: saved.CAFile, CertFile: saved.CertFile, KeyFile: saved.KeyFile,
		}
		// What was given wins, and a saved file that it replaces may be gone.
		if given.Certificate != nil {
			login.CertFile, login.KeyFile = "", ""
		}
		if len(given.CA) > 0 {
			login.CAFile = ""
		}
		if given.Authorization() != "" || strings.TrimRight(saved.URL, "/") != strings.TrimRight(repository.String(), "/") || login == (config.HelmLogin{}) {
			continue
		}
		found, err := FromHelm(fmt.Sprintf("Helm's saved login %q in %s (helm repo add or remove)", saved.Name, helmhome.RepositoriesFile()), login)
		found.CA, found.Certificate = append(found.CA, given.CA...), cmp.Or(given.Certificate, found.Certificate)
		found.registries, found.InsecureSkipTLSVerify, found.forAllHosts = given.registries, c.InsecureSkipTLSVerify, c.forAllHosts
		return found.GivenFor(repository), err
	}
	return c, nil
}
