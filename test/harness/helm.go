package harness

import (
	"os"
	"path/filepath"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	helmkube "helm.sh/helm/v3/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
)

// Helm does what the helm command does, through its SDK.
type Helm struct {
	Kubeconfig, Namespace, CacheDir string
	// AdjustUpgrade, if set, gives each upgrade more options.
	AdjustUpgrade func(*action.Upgrade)
}

func init() {
	// The SDK would go by the name of the test binary.
	helmkube.ManagedFieldsManager = "helm"
}

// Helm returns Helm for the Env's namespace.
func (e *Env) Helm() Helm {
	return Helm{Kubeconfig: e.ControlPlane.Kubeconfig, Namespace: e.Namespace, CacheDir: filepath.Join(e.Dir, ".helm")}
}

func (h Helm) configuration() (*action.Configuration, error) {
	// Each helm command starts afresh; what it discovered before must not count.
	if err := os.RemoveAll(h.CacheDir); err != nil {
		return nil, err
	}
	flags := genericclioptions.NewConfigFlags(false).WithDiscoveryBurst(1000).WithWrapConfigFn(func(config *rest.Config) *rest.Config {
		config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
		return config
	})
	flags.KubeConfig, flags.Namespace, flags.CacheDir = &h.Kubeconfig, &h.Namespace, &h.CacheDir
	var configuration action.Configuration
	return &configuration, configuration.Init(flags, h.Namespace, "secret", func(string, ...any) {})
}

// Install installs the chart at a path.
func (h Helm) Install(release, path string, values map[string]any) error {
	configuration, err := h.configuration()
	if err != nil {
		return err
	}
	chart, err := loader.Load(path)
	if err != nil {
		return err
	}
	install := action.NewInstall(configuration)
	install.ReleaseName, install.Namespace, install.CreateNamespace = release, h.Namespace, true
	install.DisableHooks, install.DisableOpenAPIValidation = true, true // Nothing here runs a Pod.
	_, err = install.Run(chart, values)
	return err
}

// Upgrade upgrades a release to the chart at a path.
func (h Helm) Upgrade(release, path string, values map[string]any) error {
	configuration, err := h.configuration()
	if err != nil {
		return err
	}
	chart, err := loader.Load(path)
	if err != nil {
		return err
	}
	upgrade := action.NewUpgrade(configuration)
	upgrade.Namespace, upgrade.ResetValues = h.Namespace, true
	upgrade.DisableHooks, upgrade.DisableOpenAPIValidation = true, true
	if h.AdjustUpgrade != nil {
		h.AdjustUpgrade(upgrade)
	}
	_, err = upgrade.Run(release, chart, values)
	return err
}

// UpgradeReusingValues is Upgrade with --reset-then-reuse-values: the values go on top of the release's.
func (h Helm) UpgradeReusingValues(release, path string, values map[string]any) error {
	own, err := h.Values(release)
	if err != nil {
		return err
	}
	return h.Upgrade(release, path, chartutil.CoalesceTables(values, own))
}

// Values returns what helm get values prints.
func (h Helm) Values(release string) (map[string]any, error) {
	configuration, err := h.configuration()
	if err != nil {
		return nil, err
	}
	return action.NewGetValues(configuration).Run(release)
}

// Manifest returns what helm get manifest prints.
func (h Helm) Manifest(release string) (string, error) {
	configuration, err := h.configuration()
	if err != nil {
		return "", err
	}
	stored, err := action.NewGet(configuration).Run(release)
	if err != nil {
		return "", err
	}
	return stored.Manifest, nil
}

// Uninstall removes a release.
func (h Helm) Uninstall(release string) error {
	configuration, err := h.configuration()
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(configuration)
	uninstall.DisableHooks, uninstall.DeletionPropagation = true, "background"
	_, err = uninstall.Run(release)
	return err
}
