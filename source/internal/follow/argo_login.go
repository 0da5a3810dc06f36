package follow

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/source/internal/credentials"
)

const secretType = "argocd.argoproj.io/secret-type"

// argoLogin finds a repository's Secret as Argo CD does: its own, or else the
// template with the longest prefix of its URL.
func (r Reader) argoLogin(namespace, repoURL string) func(context.Context) (credentials.Credentials, error) {
	return func(ctx context.Context) (credentials.Credentials, error) {
		secrets, err := r.Objects.List(ctx, Secret.Resource(), namespace, secretType+" in (repository,repo-creds)")
		if apierrors.IsForbidden(err) {
			return credentials.Credentials{}, errors.New("the repository Secrets of Argo CD can only be found by listing Secrets, which is forbidden, so this source needs its own auth")
		} else if err != nil {
			return credentials.Credentials{}, fmt.Errorf("looking for Argo CD's repository Secrets: %w", err)
		}
		var (
			from    Ref
			login   map[string][]byte
			longest int
		)
		for _, candidate := range secrets {
			data, err := dataOf(Secret, &candidate)
			if err != nil || len(data["password"])+len(data["bearerToken"])+len(data["sshPrivateKey"])+len(data["tlsClientCertKey"]) == 0 {
				continue
			}
			if length := matchLength(plainURL(string(data["url"])), plainURL(repoURL), candidate.GetLabels()[secretType] == "repo-creds"); length > longest {
				from, login, longest = Ref{Secret, namespace, candidate.GetName()}, data, length
			}
		}
		if login == nil {
			return credentials.Credentials{}, fmt.Errorf("no repository Secret of Argo CD in the namespace %s has a login for it", namespace)
		}
		return r.fromArgoSecret(ctx, from, login)
	}
}

func plainURL(address string) string {
	address = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(address)), "oci://")
	return strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")
}

// matchLength is 0 unless the Secret is for the repository. A prefix has to end where
// a part of the URL does, so that no other host gets the login.
func matchLength(secretURL, repoURL string, isTemplate bool) int {
	rest, isPrefix := strings.CutPrefix(repoURL, secretURL)
	switch {
	case !isPrefix || secretURL == "":
		return 0
	case rest == "" && !isTemplate:
		return len(secretURL) + 1
	case isTemplate && (rest == "" || rest[0] == '/' || strings.HasSuffix(secretURL, ":")):
		return len(secretURL)
	}
	return 0
}

func (r Reader) fromArgoSecret(ctx context.Context, from Ref, data map[string][]byte) (credentials.Credentials, error) {
	renamed := map[string][]byte{
		"username": data["username"], "password": data["password"], "bearerToken": data["bearerToken"],
		"identity": data["sshPrivateKey"], "tls.crt": data["tlsClientCertData"], "tls.key": data["tlsClientCertKey"],
	}
	if len(renamed["identity"]) > 0 {
		hosts, _, err := r.Data(ctx, Ref{ConfigMap, from.Namespace, "argocd-ssh-known-hosts-cm"})
		if err != nil {
			return credentials.Credentials{}, err
		}
		renamed["known_hosts"] = hosts["ssh_known_hosts"]
	}
	return credentials.FromData(from.String(), renamed)
}
