package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// certificateFlags say where the daemon keeps admission's certificate. rbac takes them too, to grant what they need.
type certificateFlags struct {
	configuration, secret string
}

func (c *certificateFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&c.configuration, "admission-configuration", "", "the `name` of the ValidatingWebhookConfiguration that leads to the daemon, which then checks that it is reachable")
	flags.StringVar(&c.secret, "admission-secret", "", "the Secret, as `[NAMESPACE/]NAME`, in which the daemon keeps a certificate that it issues for that configuration")
}

// parseSecret returns no name if the flag is not set.
func (c *certificateFlags) parseSecret(defaultNamespace string) (types.NamespacedName, error) {
	switch {
	case c.secret == "":
		return types.NamespacedName{}, nil
	case c.configuration == "":
		return types.NamespacedName{}, errors.New("--admission-secret needs --admission-configuration, which names the hosts to issue a certificate for")
	}
	return parseName("admission-secret", c.secret, defaultNamespace)
}

// parseName reads the value of a flag that takes [NAMESPACE/]NAME.
func parseName(flag, text, defaultNamespace string) (types.NamespacedName, error) {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = defaultNamespace, text
	}
	if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return types.NamespacedName{}, fmt.Errorf("--%s %q is not the name of an object; write NAME or NAMESPACE/NAME", flag, text)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}
