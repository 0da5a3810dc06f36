package merge

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

type conversion = apiextensionsv1.CustomResourceConversion

func webhook(config apiextensionsv1.WebhookClientConfig) *conversion {
	return &conversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook:  &apiextensionsv1.WebhookConversion{ClientConfig: &config, ConversionReviewVersions: []string{"v1"}},
	}
}

func atURL(url string, ca []byte) *conversion {
	return webhook(apiextensionsv1.WebhookClientConfig{URL: &url, CABundle: ca})
}

func atService(name string) *conversion {
	return webhook(apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "ns", Name: name, Port: ptr.To[int32](443)}})
}

func newCA() []byte {
	key, template := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize]), &x509.Certificate{}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
}

func TestConversion(t *testing.T) {
	const (
		strategy = "spec.conversion.strategy"
		reviews  = "spec.conversion.webhook.conversionReviewVersions"
		url      = "spec.conversion.webhook.clientConfig.url"
		caBundle = "spec.conversion.webhook.clientConfig.caBundle"
		service  = "spec.conversion.webhook.clientConfig.service."
	)
	ca, newerCA := newCA(), newCA()
	none := &conversion{Strategy: apiextensionsv1.NoneConverter}
	withoutAddress := atURL("", nil)
	withoutAddress.Webhook.ClientConfig = nil
	for name, tc := range map[string]struct {
		rendered, live *conversion
		fields         fieldsByManager
		// next is what the cluster will hold, and applied the part of it that crdsync sends.
		next, applied *conversion
	}{
		"without a webhook nothing is applied, so that an operator can set one": {next: none},
		"a new webhook is applied whole": {
			rendered: atURL("https://chart", ca), fields: fieldsByManager{"operator": {strategy}},
			next: atURL("https://chart", ca), applied: atURL("https://chart", ca),
		},
		"an injected CA stays, and stays the injector's": {
			rendered: atURL("https://chart", nil), live: atURL("https://chart", ca), fields: fieldsByManager{"cainjector": {caBundle}},
			next: atURL("https://chart", ca), applied: atURL("https://chart", nil),
		},
		"an injected CA wins over a rendered one": {
			rendered: atURL("https://chart", newerCA), live: atURL("https://chart", ca), fields: fieldsByManager{"cainjector": {caBundle}},
			next: atURL("https://chart", ca), applied: atURL("https://chart", nil),
		},
		"an installer's working CA is carried over if the render has none": {
			rendered: atURL("https://chart", nil), live: atURL("https://chart", ca), fields: fieldsByManager{"helm": {"spec.group", caBundle}},
			next: atURL("https://chart", ca), applied: atURL("https://chart", ca),
		},
		"an installer's CA gives way to a rendered one": {
			rendered: atURL("https://chart", newerCA), live: atURL("https://chart", ca), fields: fieldsByManager{"helm": {"spec.group", caBundle}},
			next: atURL("https://chart", newerCA), applied: atURL("https://chart", newerCA),
		},
		"an installer's placeholder CA is not carried over": {
			rendered: atURL("https://chart", nil), live: atURL("https://chart", []byte("\n")), fields: fieldsByManager{"helm": {"spec.group", caBundle}},
			next: atURL("https://chart", nil), applied: atURL("https://chart", nil),
		},
		"an operator's webhook stays under a render that has none": {
			live: atURL("https://operator", ca), fields: fieldsByManager{"operator": {strategy, reviews, url, caBundle}},
			next: atURL("https://operator", ca),
		},
		"an installer's webhook goes with the render, and so does its injected CA": {
			live: atURL("https://chart", ca), fields: fieldsByManager{"helm": {"spec.group", strategy, reviews, url}, "cainjector": {caBundle}},
			next: none, applied: none,
		},
		"an operator's Service replaces the rendered URL": {
			rendered: atURL("https://chart", nil), live: atService("operator"),
			fields: fieldsByManager{"operator": {service + "name", service + "namespace", service + "port"}},
			next:   atService("operator"), applied: withoutAddress,
		},
		"an operator's URL replaces the rendered Service": {
			rendered: atService("chart"), live: atURL("https://operator", nil), fields: fieldsByManager{"operator": {url}},
			next: atURL("https://operator", nil), applied: withoutAddress,
		},
		"an installer's URL gives way to the rendered Service": {
			rendered: atService("chart"), live: atURL("https://old", nil), fields: fieldsByManager{"helm": {"spec.group", url}},
			next: atService("chart"), applied: atService("chart"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			rendered, live := widget, widget
			rendered.Conversion, live.Conversion = tc.rendered, tc.live
			w := newWrite(t, rendered, liveCRD(live, tc.fields), false)
			if diff := cmp.Diff(tc.next, w.Next.Spec.Conversion); diff != "" {
				t.Errorf("the next conversion (-want +got):\n%s", diff)
			}
			var sent crdspec.CRD
			if err := json.Unmarshal(must(w.ApplyBody("42")), &sent); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.applied, sent.Spec.Conversion); diff != "" {
				t.Errorf("the applied conversion (-want +got):\n%s", diff)
			}
		})
	}
}
