package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// readAuth reads the credentials anew, so that a rotated one is picked up.
func (l *Loader) readAuth(ctx context.Context, auth *config.Auth) (credentials.Credentials, error) {
	switch {
	case auth == nil:
		return credentials.Credentials{}, nil
	case auth.Dir != "":
		return credentials.FromDir(auth.Dir)
	case l.opts.Cluster == nil:
		return credentials.Credentials{}, fmt.Errorf("reading %s needs a cluster; give a kubeconfig, or use auth.dir", l.secretOf(auth))
	}
	data, _, err := follow.Reader{Objects: l.opts.Cluster}.Data(ctx, l.secretOf(auth))
	if err != nil {
		return credentials.Credentials{}, err
	}
	return credentials.FromData(l.secretOf(auth).String(), data)
}

func (l *Loader) secretOf(auth *config.Auth) follow.Ref {
	if namespace, name, qualified := strings.Cut(auth.Secret, "/"); qualified {
		return follow.Ref{Kind: follow.Secret, Namespace: namespace, Name: name}
	}
	return follow.Ref{Kind: follow.Secret, Namespace: l.opts.Namespace, Name: auth.Secret}
}
