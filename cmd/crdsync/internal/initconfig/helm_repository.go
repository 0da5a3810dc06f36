package initconfig

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmhome"
	"github.com/crdsync/crdsync/source"
)

// findRepository looks for a chart that gives the release's own CRDs, since Helm
// does not record where a chart came from, and a name says little. It returns that chart's CRDs.
func (s *survey) findRepository(ctx context.Context, e *entry, release *helmRelease) []source.CRD {
	chart := release.Chart.Metadata
	if len(release.crds) == 0 && len(chart.Dependencies) == 0 {
		return nil
	}
	given, _ := release.Values()
	// Other values than switches may be secret, and are never printed.
	tries := slices.CompactFunc([]config.Values{nil, switches(given, aboutCRDs), switches(given, nil)},
		func(a, b config.Values) bool { return reflect.DeepEqual(a, b) })
	for _, saved := range helmhome.Offering(chart.Name) {
		// The URL is printed, and such a one may hold a credential.
		if strings.ContainsAny(saved.URL, "@?") {
			continue
		}
		src := e.source
		src.Helm, src.Values = &config.Helm{URL: saved.URL, Chart: chart.Name, Version: chart.Version}, given
		installed, err := s.render(ctx, src)
		if errors.Is(err, source.ErrNoCRDs) && len(release.crds) == 0 {
			return nil
		}
		if err != nil || !s.isInstalled(installed, release) {
			continue
		}
		e.source.Helm, e.crds = src.Helm, namesIn(installed)
		for _, src.Values = range tries {
			if bundle, err := s.render(ctx, src); err == nil && s.sameCRDs(bundle, installed) {
				e.source.Values = src.Values
				return installed.CRDs
			}
		}
		e.obstacle = "Its CRDs depend on values that may be secret. Add them, as helm get values prints them."
		return installed.CRDs
	}
	e.source.Values = switches(given, aboutCRDs)
	e.obstacle = "Helm does not record a chart's repository, and none of helm repo list has this chart with these CRDs. Fill in url."
	if len(release.crds) == 0 {
		e.obstacle = "Its subcharts may ship CRDs. Helm records neither them nor the chart's repository. Fill in url, and see what crdsync render finds."
	}
	return nil
}

func (s *survey) isInstalled(bundle *source.Bundle, release *helmRelease) bool {
	missing := maps.Clone(release.crds)
	for _, crd := range bundle.CRDs {
		if stored, ok := missing[crd.Name]; ok && !s.hasContent(crd, stored) || !ok && s.live[crd.Name] == nil {
			return false
		}
		delete(missing, crd.Name)
	}
	return len(missing) == 0
}

func (s *survey) sameCRDs(a, b *source.Bundle) bool {
	return slices.EqualFunc(a.CRDs, b.CRDs, func(x, y source.CRD) bool {
		return x.Digest == y.Digest || s.hasContent(x, s.contentOf(y))
	})
}

// hasContent ignores a conversion webhook's certificate, which a chart may make anew each time.
func (s *survey) hasContent(crd source.CRD, other content) bool {
	same, err := sameSpec(s.contentOf(crd), other, func(crd *crdspec.CRD) {
		if crdspec.HasWebhook(crd) && crd.Spec.Conversion.Webhook != nil && crd.Spec.Conversion.Webhook.ClientConfig != nil {
			crd.Spec.Conversion.Webhook.ClientConfig.CABundle = nil
		}
	})
	return same && err == nil
}

var aboutCRDs = regexp.MustCompile(`(?i)crd|customresource`)

// switches returns the booleans that have a key on their path which matches, or all if about is nil.
func switches(values map[string]any, about *regexp.Regexp) config.Values {
	found := config.Values{}
	for key, value := range values {
		below := about
		if about != nil && about.MatchString(key) {
			below = nil
		}
		switch value := value.(type) {
		case bool:
			if below == nil {
				found[key] = value
			}
		case map[string]any:
			if nested := switches(value, below); nested != nil {
				found[key] = map[string]any(nested)
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	return found
}
