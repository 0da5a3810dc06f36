package source

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

const (
	username = "robot"
	password = "pass w0rd/+&"
	token    = "t0ken-of-the-robot"
)

var (
	basicLogin   = files{"username": username, "password": password}
	encodedLogin = base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
)

func authDir(t *testing.T, keys files) *config.Auth {
	t.Helper()
	return &config.Auth{Dir: folder(t, keys)}
}

// demandLogin lets through the password and the token. To anything else it
// answers with what it was sent, as careless servers do.
func demandLogin(s *server.Server) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if sent := r.Header.Get("Authorization"); sent == "Basic "+encodedLogin || sent == "Bearer "+token {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, echo(r), http.StatusUnauthorized)
	})
}

func echo(r *http.Request) string {
	_, sent, _ := r.BasicAuth()
	return fmt.Sprintf("%s %s %s", sent, r.Header.Get("Authorization"), r.URL.RawQuery)
}

func forbidLogin(t *testing.T, s *server.Server) {
	t.Helper()
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" || r.Referer() != "" {
			t.Errorf("%s got a login or a referrer that is another host's", r.URL)
		}
		next.ServeHTTP(w, r)
	})
}
