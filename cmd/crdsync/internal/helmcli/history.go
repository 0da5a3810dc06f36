package helmcli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/internal/shipped"
	"github.com/crdsync/crdsync/source"
)

// Release is a Helm release in a cluster. It need not exist yet.
type Release struct {
	types.NamespacedName
	// current is the revision that an upgrade starts from, or nil.
	current *helmrecord.Record

	cluster     *rest.Config
	finder      shipped.Finder
	apiVersions []string
	records     *helmrecord.Store
	history     []helmrecord.Revision
}

// Open reads what Helm would of a release and its cluster.
func Open(ctx context.Context, cluster *rest.Config, loader *source.Loader, name types.NamespacedName) (r *Release, err error) {
	r = &Release{NamespacedName: name, cluster: cluster, finder: shipped.Finder{Loader: loader}}
	driver := helmrecord.Secrets
	switch chosen := os.Getenv("HELM_DRIVER"); chosen {
	case "", "secret", "secrets":
	case "configmap", "configmaps":
		driver = helmrecord.ConfigMaps
	default:
		return nil, fmt.Errorf(`with HELM_DRIVER=%s, the release's values are not in the cluster; run "crdsync sync --hold" with them, and then Helm`, chosen)
	}
	if err := r.discover(ctx); err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", err)
	}
	if r.records, err = helmrecord.NewStore(cluster); err != nil {
		return nil, err
	}
	if r.history, err = r.records.History(ctx, driver, name); err != nil || len(r.history) == 0 || r.history[0].Status == "uninstalled" {
		return r, err
	}
	deployed := slices.IndexFunc(r.history, func(revision helmrecord.Revision) bool { return revision.Status == "deployed" })
	r.current, err = r.records.Open(ctx, r.history[max(deployed, 0)])
	return r, err
}

func (r *Release) discover(ctx context.Context) error {
	discovery, err := kube.NewDiscovery(r.cluster)
	if err != nil {
		return err
	}
	if r.finder.KubeVersion, err = discovery.ServerVersion(ctx); err != nil {
		return err
	}
	all, err := discovery.All(ctx)
	for _, served := range all {
		if r.apiVersions = append(r.apiVersions, served.GroupVersion.String()); served.ResponseKind != nil {
			r.apiVersions = append(r.apiVersions, served.GroupVersion.String()+"/"+served.ResponseKind.Kind)
		}
	}
	slices.Sort(r.apiVersions)
	r.apiVersions = slices.Compact(r.apiVersions)
	return err
}

// Complete gives a source the values that Helm is going to render with, from those of the flags.
// It fails where Helm would, which then has to be before any CRD is written.
func (c *Command) Complete(ctx context.Context, src *config.Source, r *Release, given config.Values) error {
	src.Values = given
	src.HelmCommand = &config.HelmCommand{HelmVersion: c.version, IsUpgrade: c.verb == "upgrade" && r.current != nil, APIVersions: r.apiVersions, Login: c.Login}
	var last string
	if len(r.history) > 0 {
		last = r.history[0].Status
	}
	switch {
	case r.current == nil && !c.install:
		return fmt.Errorf("there is no Helm release %s; check the namespace, or add --install", r)
	case c.verb == "install" && last != "" && !c.DryRun && (!c.replace || last != "uninstalled" && last != "failed"):
		return fmt.Errorf("the Helm release %s exists already; upgrade it", r)
	case last == "" && !c.createNamespace && !c.DryRun && r.lacksNamespace(ctx):
		return fmt.Errorf("there is no namespace %s; check -n, or add --create-namespace", r.Namespace)
	case strings.HasPrefix(last, "pending"):
		return fmt.Errorf("the Helm release %s is %s; wait for that, or roll it back", r, last)
	case !src.HelmCommand.IsUpgrade || c.resetValues:
		return nil
	}
	former, formerDefaults := r.current.Values()
	if c.reuseValues {
		// Helm then renders with the former chart's defaults too, and not with the new chart's.
		defaults, err := chartutil.CoalesceValues(&chart.Chart{Metadata: &chart.Metadata{}, Values: formerDefaults}, former)
		if err != nil {
			return fmt.Errorf("the values of the Helm release %s cannot be reused; try --reset-then-reuse-values", r)
		}
		src.HelmCommand.Defaults = config.Values(defaults)
	}
	if c.reuseValues || c.resetThenReuseValues {
		src.Values = chartutil.CoalesceTables(given, former)
	} else if len(given) == 0 {
		src.Values = former
	}
	return nil
}

// lacksNamespace is false for a user who may not read namespaces, and Helm then has the last word.
func (r *Release) lacksNamespace(ctx context.Context) bool {
	_, err := metadata.NewForConfigOrDie(r.cluster).Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, r.Namespace, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

// TakesOwnership reports whether Helm is told to take over what others installed.
func (c *Command) TakesOwnership() bool { return c.takeOwnership }
