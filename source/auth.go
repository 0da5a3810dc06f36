package source

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/credentials"
)

// readAuth reads the credentials anew, so that a rotated one is picked up.
func (l *Loader) readAuth(ctx context.Context, auth *config.Auth) (credentials.Credentials, error) {
	switch {
	case auth == nil:
		return credentials.Credentials{}, nil
	case auth.Dir != "":
		return credentials.FromDir(auth.Dir)
	}
	namespace, name, qualified := strings.Cut(auth.Secret, "/")
	if !qualified {
		namespace, name = l.opts.Namespace, auth.Secret
	}
	data, err := l.readSecret(ctx, namespace, name)
	if err != nil {
		return credentials.Credentials{}, err
	}
	return credentials.FromData(fmt.Sprintf("Secret %s/%s", namespace, name), data)
}

func (l *Loader) readSecret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	what := fmt.Sprintf("Secret %s/%s", namespace, name)
	if l.opts.Cluster == nil {
		return nil, fmt.Errorf("reading %s needs a cluster; give a kubeconfig, or use auth.dir", what)
	}
	secret, err := l.opts.Cluster.Get(ctx, schema.GroupResource{Resource: "secrets"}, namespace, name)
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf(`reading %s is forbidden; add this rule to a Role in the namespace %s: {apiGroups: [""], resources: [secrets], resourceNames: [%s], verbs: [get]}`, what, namespace, name)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s does not exist; create it, or name another as NAMESPACE/NAME", what)
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", what, err)
	}
	encoded, _, _ := unstructured.NestedStringMap(secret.Object, "data") // An empty Secret has none.
	data := map[string][]byte{}
	for key, value := range encoded {
		if data[key], err = base64.StdEncoding.DecodeString(value); err != nil {
			return nil, fmt.Errorf("%s: its key %s is not base64", what, key)
		}
	}
	return data, nil
}
