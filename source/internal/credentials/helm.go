package credentials

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/helmpath"
)

// savedRepository is what helm repo add writes.
type savedRepository struct {
	Name     string `yaml:"name"`
	URL      string `yaml:"url"`
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	CertFile string `yaml:"certFile"`
	KeyFile  string `yaml:"keyFile"`
	CAFile   string `yaml:"caFile"`
}

func savedRepositories() (path string, repositories []savedRepository) {
	path = cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	var file struct {
		Repositories []savedRepository `yaml:"repositories"`
	}
	// A file that Helm could not read either holds no login to use.
	if data, err := os.ReadFile(path); err != nil || yaml.Unmarshal(data, &file) != nil {
		return path, nil
	}
	return path, file.Repositories
}

// ForChartRepository returns c if it has a login for the repository, and else
// adds what helm repo add saved for it, if anything.
func (c Credentials) ForChartRepository(repository *url.URL) (Credentials, error) {
	given := c.At(repository)
	if given.Authorization() != "" {
		return c, nil
	}
	path, repositories := savedRepositories()
	for _, saved := range repositories {
		// What was given wins, and a saved file that it replaces may be gone.
		if given.Certificate != nil {
			saved.CertFile, saved.KeyFile = "", ""
		}
		if len(given.CA) > 0 {
			saved.CAFile = ""
		}
		if strings.TrimRight(saved.URL, "/") != strings.TrimRight(repository.String(), "/") ||
			saved.Username+saved.Password+saved.CertFile+saved.CAFile == "" {
			continue
		}
		from := fmt.Sprintf("Helm's saved login %q in %s (helm repo add or remove)", saved.Name, path)
		data := map[string][]byte{"username": []byte(saved.Username), "password": []byte(saved.Password)}
		for key, file := range map[string]string{"ca.crt": saved.CAFile, "tls.crt": saved.CertFile, "tls.key": saved.KeyFile} {
			var err error
			if data[key], err = os.ReadFile(file); file != "" && err != nil {
				return Credentials{}, fmt.Errorf("%s: %w", from, err)
			}
		}
		login, err := FromData(from, data)
		login.CA, login.Certificate = append(login.CA, given.CA...), cmp.Or(given.Certificate, login.Certificate)
		login.registries = given.registries
		return login.GivenFor(repository), err
	}
	return c, nil
}
