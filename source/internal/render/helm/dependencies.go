package helm

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// addDependencies does for the chart in dir what `helm dependency build` would.
func (l *loader) addDependencies(c *chart.Chart, t *tree.Tree, dir string, depth int) error {
	vendored := slices.Clone(c.Dependencies())
	for _, wanted := range c.Metadata.Dependencies {
		named := func(sub *chart.Chart) bool { return sub.Name() == wanted.Name }
		fits := func(sub *chart.Chart) bool { return named(sub) && satisfies(sub.Metadata.Version, wanted) }
		// Two aliases can share one chart.
		if slices.ContainsFunc(vendored, named) || slices.ContainsFunc(c.Dependencies(), fits) {
			continue
		}
		sub, err := l.loadDependency(wanted, c.Lock, t, dir, depth+1)
		if err == nil && !fits(sub) {
			err = fmt.Errorf("%s %s was found, but Chart.yaml asks for version %s", sub.Name(), sub.Metadata.Version, wanted.Version)
		}
		if err != nil {
			return fmt.Errorf("dependency %s of %s: %w", wanted.Name, c.Name(), err)
		}
		c.AddDependency(sub)
	}
	return nil
}

func satisfies(version string, wanted *chart.Dependency) bool {
	return wanted.Version == "" || chartutil.IsCompatibleRange(wanted.Version, version)
}

func (l *loader) loadDependency(wanted *chart.Dependency, lock *chart.Lock, t *tree.Tree, dir string, depth int) (*chart.Chart, error) {
	if relative, isLocal := strings.CutPrefix(wanted.Repository, "file://"); isLocal {
		if path.IsAbs(relative) {
			return nil, fmt.Errorf("%s is outside the source, and a render reads nothing there", relative)
		}
		return l.load(t, path.Join(dir, relative), depth)
	}
	if !IsRepository(wanted.Repository) {
		return nil, errors.New("it is not in charts/, and its repository is not an https://, oci:// or file:// URL; vendor it, or write the URL in Chart.yaml")
	}
	version, err := lockedVersion(wanted, lock)
	if err != nil {
		return nil, err
	}
	fetched, err := l.FetchChart(wanted.Repository, wanted.Name, version)
	if err != nil {
		return nil, err
	}
	files, err := l.readFolder(fetched, ".", true)
	if err != nil {
		return nil, err
	}
	return l.assemble(files, fetched.Show("."), depth)
}

// IsRepository reports whether a chart can be fetched from the URL.
func IsRepository(url string) bool {
	scheme, _, _ := strings.Cut(url, "://")
	return scheme != url && slices.Contains([]string{"https", "http", "oci"}, scheme)
}

func lockedVersion(wanted *chart.Dependency, lock *chart.Lock) (string, error) {
	if lock == nil {
		return cmp.Or(wanted.Version, "*"), nil
	}
	for _, locked := range lock.Dependencies {
		if locked != nil && locked.Name == wanted.Name && satisfies(locked.Version, wanted) {
			return locked.Version, nil
		}
	}
	return "", fmt.Errorf("the lock file has no version of it that fits %q; run `helm dependency update` in the source", wanted.Version)
}
