package source

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

type served struct {
	*server.Server
	src config.Source
}

// everyTransport starts a server of each kind, with the CRD apples.
func everyTransport(t *testing.T, options ...server.Option) map[string]served {
	t.Helper()
	repo, registry := server.NewGit(t, options...), server.NewRegistry(t, options...)
	charts, host := server.NewChartRepo(t, options...), server.NewChartRepo(t, options...)
	repo.Commit(files{"crd.yaml": crd("apples")})
	registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
	charts.Add(chart(t, "1.0.0", "apples"))
	return map[string]served{
		"git":  {repo.Server, config.Source{Git: &config.Git{URL: repo.URL}}},
		"oci":  {registry.Server, inRegistry(registry, "")},
		"helm": {charts.Server, inRepository(charts, "")},
		"http": {host.Server, config.Source{HTTP: &config.HTTP{URL: host.Put("crd.yaml", []byte(crd("apples")))}}},
	}
}

func wantNone(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) || strings.Contains(text, url.QueryEscape(secret)) {
			t.Errorf("%q appears in: %s", secret, text)
		}
	}
}

func TestLogins(t *testing.T) {
	for name, s := range everyTransport(t) {
		t.Run(name, func(t *testing.T) {
			demandLogin(s.Server)
			wantFailure(t, newLoader(t), s.src, "401", "set auth.secret or auth.dir")

			for _, keys := range []files{basicLogin, {"bearerToken": token}, {"username": "\ufeff" + username + "\r\n", "password": password + "\n"}} {
				s.src.Auth = authDir(t, keys)
				wantCRDs(t, newLoader(t), s.src, "apples")
			}

			l := newLoader(t)
			s.src.Auth = authDir(t, files{"username": username, "password": "expired"})
			wantFailure(t, l, s.src, "401", s.src.Auth.Dir)
			server.WriteFiles(t, s.src.Auth.Dir, basicLogin)
			wantCRDs(t, l, s.src, "apples")
			rev := resolve(t, l, s.src)
			wantNone(t, fmt.Sprintf("%v %+v %#v", rev, rev, *rev), password, encodedLogin)
		})
	}
}

func TestErrorsHoldNoCredential(t *testing.T) {
	const signature = "signature-in-the-query"
	answers := map[string]http.HandlerFunc{
		"a refusal": func(w http.ResponseWriter, r *http.Request) { http.Error(w, echo(r), http.StatusBadRequest) },
		"a page":    func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "a: [", echo(r)) },
		"an error of Git's": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%04xERR \x1b[2J%s", len(echo(r))+12, echo(r))
		},
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "gopher://user:"+signature+"@"+r.Host+"/"+url.PathEscape(echo(r))+"?key="+signature)
			w.WriteHeader(http.StatusFound)
		},
		"a redirect without end": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/again?key="+signature, http.StatusFound)
		},
		"a malformed header": func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n %s\r\n\r\n", echo(r))
		},
	}
	for transport, s := range everyTransport(t) {
		var answer http.HandlerFunc
		s.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.URL.Path == "/v2/" {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			answer(w, r)
		})
		switch query := "?key=" + signature; transport {
		case "git":
			s.src.Git.URL += query
		case "helm":
			s.src.Helm.URL += query
		case "http":
			s.src.HTTP.URL += query
		}
		for name := range answers {
			t.Run(transport+" gets "+name, func(t *testing.T) {
				answer = answers[name]
				for _, keys := range []files{basicLogin, {"bearerToken": token}} {
					s.src.Auth = authDir(t, keys)
					wantNone(t, wantFailure(t, newLoader(t), s.src), password, url.PathEscape(password), encodedLogin, token, signature, "\x1b")
				}
			})
		}
	}
}

func TestRedirectGetsNoCredential(t *testing.T) {
	storage := server.NewChartRepo(t)
	forbidLogin(t, storage.Server)
	target := storage.Put("crd.yaml", []byte(crd("apples")))
	front := server.New(t, http.RedirectHandler(target, http.StatusFound))
	demandLogin(front)
	wantCRDs(t, newLoader(t), config.Source{HTTP: &config.HTTP{URL: front.BaseURL() + "?key=secret"}, Auth: authDir(t, basicLogin)}, "apples")
}

func dockerConfig(host, auth string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, auth)
}

// demandToken makes a registry log in as Docker Hub does, through a token
// service. The anonymous get a token too if the registry is public.
func demandToken(t *testing.T, registry *server.Registry, public bool, options ...server.Option) {
	t.Helper()
	service := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); sent != "Basic "+encodedLogin && (!public || sent != "") {
			http.Error(w, echo(r), http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"token": %q}`, token)
	}), options...)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") == "Bearer "+token {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test"`, strings.Replace(service.BaseURL(), "127.0.0.1", "localhost", 1)))
		w.WriteHeader(http.StatusUnauthorized)
	})
}

func TestDockerConfig(t *testing.T) {
	registry := server.NewRegistry(t)
	registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
	demandToken(t, registry, false)
	src := inRegistry(registry, "1.0.0")
	for _, host := range []string{registry.Host, "https://" + registry.Host + "/v1/", registry.Host + "/charts"} {
		src.Auth = authDir(t, files{".dockerconfigjson": dockerConfig(host, encodedLogin)})
		wantCRDs(t, newLoader(t), src, "apples")
	}
	for _, host := range []string{"example.com", registry.Host + "/chart"} {
		src.Auth = authDir(t, files{".dockerconfigjson": dockerConfig(host, encodedLogin)})
		wantFailure(t, newLoader(t), src, "has no login for that host")
	}
	src.Auth = authDir(t, files{".dockerconfigjson": password})
	wantNone(t, wantFailure(t, newLoader(t), src, "Docker config is not JSON"), password)
}

func TestSavedRegistryLogins(t *testing.T) {
	private, public := server.NewRegistry(t), server.NewRegistry(t)
	for _, registry := range []*server.Registry{private, public} {
		registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
		demandToken(t, registry, registry == public)
	}
	expired := base64.StdEncoding.EncodeToString([]byte("robot:expired"))
	for _, variable := range []string{"DOCKER_CONFIG", "HELM_REGISTRY_CONFIG", "REGISTRY_AUTH_FILE"} {
		t.Run(variable, func(t *testing.T) {
			save := func(content string) string {
				path := file(t, "config.json", content)
				t.Setenv(variable, path)
				if variable == "DOCKER_CONFIG" {
					t.Setenv(variable, filepath.Dir(path))
				}
				return path
			}
			save(dockerConfig(private.Host, encodedLogin))
			wantCRDs(t, newLoader(t), inRegistry(private, ""), "apples")
			wantCRDs(t, newLoader(t), inRegistry(public, ""), "apples")

			path := save(dockerConfig(public.Host, expired))
			wantNone(t, wantFailure(t, newLoader(t), inRegistry(public, ""), "saved login in "+path, "logout"), expired)

			helper := file(t, "docker-credential-test", fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", username, password))
			must(t, os.Chmod(helper, 0o700))
			t.Setenv("PATH", filepath.Dir(helper))
			save(`{"credsStore": "test"}`)
			wantCRDs(t, newLoader(t), inRegistry(private, ""), "apples")

			save(`{"credsStore": "missing"}`)
			wantCRDs(t, newLoader(t), inRegistry(public, ""), "apples")
			wantFailure(t, newLoader(t), inRegistry(private, ""), "docker-credential-missing")
		})
	}
}

func TestSavedChartRepositoryLogin(t *testing.T) {
	repo := server.NewChartRepo(t)
	repo.Add(chart(t, "1.0.0", "apples"))
	demandLogin(repo.Server)
	save := func(password string) string {
		path := file(t, "repositories.yaml", fmt.Sprintf("repositories: [{name: shop, url: %q, username: %s, password: %q}]", repo.URL+"/", username, password))
		t.Setenv("HELM_REPOSITORY_CONFIG", path)
		return path
	}
	save(password)
	wantCRDs(t, newLoader(t), inRepository(repo, ""), "apples")
	wantFailure(t, newLoader(t), inRepository(repo, ""), "401", save("expired"))

	src := inRepository(repo, "")
	src.Auth = authDir(t, basicLogin)
	wantCRDs(t, newLoader(t), src, "apples")

	keys, settings := newCertificate(t)
	settings.ClientAuth = tls.RequireAndVerifyClientCert
	repo = server.NewChartRepo(t, server.WithTLS(settings))
	repo.Add(chart(t, "1.0.0", "apples"))
	demandLogin(repo.Server)
	t.Setenv("HELM_REPOSITORY_CONFIG", file(t, "repositories.yaml", fmt.Sprintf(
		"repositories: [{name: shop, url: %q, username: %s, password: %q, caFile: gone, certFile: gone, keyFile: gone}]", repo.URL, username, password)))
	withoutLogin := inRepository(repo, "")
	withoutLogin.Auth = authDir(t, keys)
	wantCRDs(t, newLoader(t), withoutLogin, "apples")
}

// secrets is a Cluster that holds Secrets by NAMESPACE/NAME, and forbids the
// namespace "locked".
type secrets struct {
	Cluster
	data map[string]files
}

func (s secrets) Get(_ context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error) {
	keys, ok := s.data[namespace+"/"+name]
	switch {
	case namespace == "locked":
		return nil, apierrors.NewForbidden(resource, name, errors.New("no rule"))
	case !ok || resource.String() != "secrets":
		return nil, apierrors.NewNotFound(resource, name)
	}
	data := map[string]any{}
	for key, value := range keys {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return &unstructured.Unstructured{Object: map[string]any{"data": data}}, nil
}

func TestSecret(t *testing.T) {
	repo := server.NewChartRepo(t)
	repo.Add(chart(t, "1.0.0", "apples"))
	demandLogin(repo.Server)
	cluster := secrets{data: map[string]files{"home/login": {"bearerToken": "expired"}, "team/login": basicLogin, "home/other": {"user": username}}}
	l := NewLoader(Options{CacheDir: t.TempDir(), Cluster: cluster, Namespace: "home"})
	with := func(secret string) config.Source {
		src := inRepository(repo, "")
		src.Auth = &config.Auth{Secret: secret}
		return src
	}
	wantCRDs(t, l, with("team/login"), "apples")
	wantFailure(t, l, with("login"), "Secret home/login", "401")
	cluster.data["home/login"] = files{"bearerToken": token}
	wantCRDs(t, l, with("login"), "apples")

	wantFailure(t, l, with("locked/login"), "namespace locked", "resourceNames: [login], verbs: [get]")
	wantFailure(t, l, with("gone"), "Secret home/gone does not exist")
	wantFailure(t, l, with("other"), "holds no credentials", "username")
	wantFailure(t, newLoader(t), with("login"), "needs a cluster")
}
