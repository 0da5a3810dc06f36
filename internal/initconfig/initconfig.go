// Package initconfig writes a first config for the Flux releases, Argo CD
// applications and Helm releases in a cluster.
package initconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/source"
)

const releasesAtOnce = 8

// entry is a release, and the source for it.
type entry struct {
	// about names the release.
	about           string
	namespace, name string
	source          config.Source
	// crds are those that it ships.
	crds []string
	// obstacle, if set, says why the source is commented out.
	obstacle string
}

// survey is what a cluster runs.
type survey struct {
	cfg         *config.Config
	loader      *source.Loader
	reader      *kube.Reader
	kubeVersion string
	live        sets.Set[string]

	entries []*entry
	// gaps say what could not be looked at.
	gaps []string
}

// Write prints the config, with cfg's namespace. It changes nothing in the cluster.
func Write(ctx context.Context, out io.Writer, restConfig *rest.Config, loader *source.Loader, cfg *config.Config) error {
	s := &survey{cfg: cfg, loader: loader, reader: kube.NewReader(func() (*rest.Config, error) { return restConfig, nil })}
	if err := s.look(ctx, restConfig); err != nil {
		return fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", err)
	}
	var group errgroup.Group
	group.SetLimit(releasesAtOnce)
	examine := func(e *entry, work func(context.Context, *entry)) {
		s.entries = append(s.entries, e)
		group.Go(func() error {
			limited, cancel := context.WithTimeout(ctx, cfg.Timeout)
			defer cancel()
			work(limited, e)
			return nil
		})
	}
	for _, e := range s.followable(ctx) {
		examine(e, s.examineFollowed)
	}
	repositories := savedRepositories()
	for _, release := range s.helmReleases(ctx) {
		examine(s.entryOf(release), func(ctx context.Context, e *entry) { s.findRepository(ctx, e, release, repositories) })
	}
	if err := errors.Join(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	s.assignNames()
	_, err := io.WriteString(out, s.text())
	return err
}

func (s *survey) look(ctx context.Context, restConfig *rest.Config) error {
	discovery, err := kube.NewDiscovery(restConfig)
	if err != nil {
		return err
	}
	if s.kubeVersion, err = discovery.ServerVersion(ctx); err != nil {
		return err
	}
	client, err := metadata.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	crds, err := client.Resource(crdspec.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	s.live = sets.New[string]()
	for _, crd := range crds.Items {
		s.live.Insert(crd.Name)
	}
	return nil
}

func (s *survey) followable(ctx context.Context) (entries []*entry) {
	flux, argo := s.cfg.NewSource(), s.cfg.NewSource()
	flux.Name, flux.Follow = "flux", &config.Follow{HelmRelease: "*/*"}
	argo.Name, argo.Follow = "argo", &config.Follow{Application: "*/*"}
	for _, member := range s.loader.Expand(ctx, []config.Source{flux, argo}) {
		if member.Err != nil {
			s.gaps = append(s.gaps, member.Err.Error())
			continue
		}
		kind, reference := "Flux HelmRelease", member.Follow.HelmRelease
		if reference == "" {
			kind, reference = "Argo CD Application", member.Follow.Application
		}
		namespace, name, _ := strings.Cut(reference, "/")
		entries = append(entries, &entry{about: kind + " " + reference, namespace: namespace, name: name, source: member.Source})
	}
	return entries
}

func (s *survey) examineFollowed(ctx context.Context, e *entry) {
	switch bundle, err := s.render(ctx, e.source); {
	case errors.Is(err, source.ErrNoCRDs):
	case err != nil:
		e.obstacle = err.Error()
	default:
		e.crds = namesIn(bundle)
	}
}

func (s *survey) render(ctx context.Context, src config.Source) (*source.Bundle, error) {
	revision, err := s.loader.Resolve(ctx, src)
	if err != nil {
		return nil, err
	}
	bundle, err := s.loader.Render(ctx, revision, s.kubeVersion)
	if err == nil && len(bundle.Duplicates) > 0 {
		err = fmt.Errorf("it ships %s twice with different content; exclude that CRD", bundle.Duplicates[0].Name)
	}
	return bundle, err
}

func namesIn(bundle *source.Bundle) (names []string) {
	for _, crd := range bundle.CRDs {
		names = append(names, crd.Name)
	}
	return names
}

func (e *entry) isListed() bool { return len(e.crds) > 0 || e.obstacle != "" }

var notInLabel = regexp.MustCompile(`[^a-z0-9]`)

// assignNames names a source after its release, and after its namespace too if that is not enough.
func (s *survey) assignNames() {
	const room = 58 // A DNS label, less a number.
	listed := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return !e.isListed() })
	taken := sets.New[string]()
	for _, e := range listed {
		name := e.name
		if slices.ContainsFunc(listed, func(other *entry) bool { return other.name == e.name && other.namespace != e.namespace }) {
			name = e.namespace + "-" + e.name
		}
		name = strings.Trim(notInLabel.ReplaceAllString(name[:min(len(name), room)], "-"), "-")
		e.source.Name = name
		for n := 2; taken.Has(e.source.Name); n++ {
			e.source.Name = fmt.Sprintf("%s-%d", name, n)
		}
		taken.Insert(e.source.Name)
	}
}
