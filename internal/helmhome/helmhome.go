// Package helmhome reads what "helm repo add" has saved on this machine.
package helmhome

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/helmpath"
)

// Repository is one entry of "helm repo list".
type Repository struct {
	Name                  string `yaml:"name"`
	URL                   string `yaml:"url"`
	Username              string `yaml:"username"`
	Password              string `yaml:"password"`
	CertFile              string `yaml:"certFile"`
	KeyFile               string `yaml:"keyFile"`
	CAFile                string `yaml:"caFile"`
	InsecureSkipTLSVerify bool   `yaml:"insecure_skip_tls_verify"`
	PassCredentialsAll    bool   `yaml:"pass_credentials_all"`
}

// RepositoriesFile returns the path of the list.
func RepositoriesFile() string {
	return cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
}

// Repositories returns none if Helm could not read the list either.
func Repositories() []Repository {
	var file struct {
		Repositories []Repository `yaml:"repositories"`
	}
	if data, err := os.ReadFile(RepositoriesFile()); err != nil || yaml.Unmarshal(data, &file) != nil {
		return nil
	}
	return file.Repositories
}

// Find splits a name like kedacore/keda, if its repository is in the list.
func Find(name string) (_ Repository, chart string, ok bool) {
	repository, chart, _ := strings.Cut(name, "/")
	for _, saved := range Repositories() {
		if saved.Name == repository && chart != "" {
			return saved, chart, true
		}
	}
	return Repository{}, "", false
}

// Offering returns the repositories that may have a chart.
func Offering(chart string) []Repository {
	return slices.DeleteFunc(Repositories(), func(r Repository) bool {
		list, err := os.ReadFile(cached(helmpath.CacheChartsFile(r.Name)))
		return err == nil && !slices.Contains(strings.Fields(string(list)), chart)
	})
}

// IndexFile returns the path of the repository's index, as of the last "helm repo update".
func (r Repository) IndexFile() string {
	return cached(helmpath.CacheIndexFile(r.Name))
}

func cached(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("HELM_REPOSITORY_CACHE"), helmpath.CachePath("repository")), name)
}
