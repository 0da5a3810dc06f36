package daemon

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/crdsync/crdsync/internal/charset"
)

// webhookToken reads the file at each request, so that a rotated token counts at once.
func (d *daemon) webhookToken() ([]byte, error) {
	data, err := os.ReadFile(d.WebhookTokenFile)
	if err != nil {
		return nil, fmt.Errorf("reading --webhook-token-file: %w", err)
	}
	token := bytes.TrimSpace(charset.ToUTF8(data))
	if len(token) == 0 {
		return nil, fmt.Errorf("--webhook-token-file %s is empty; put a long random token in it", d.WebhookTokenFile)
	}
	return token, nil
}

func (d *daemon) serveWebhook(w http.ResponseWriter, r *http.Request) {
	token, err := d.webhookToken()
	if err != nil {
		d.Log.Error("a request to sync was refused", zap.Error(err))
		http.Error(w, "the token cannot be read; see the log", http.StatusInternalServerError)
		return
	}
	scheme, offered, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Digests, so that the time does not even tell the length.
	want, got := sha256.Sum256(token), sha256.Sum256([]byte(strings.TrimSpace(offered)))
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send the token as Authorization: Bearer TOKEN", http.StatusUnauthorized)
		return
	}
	switch t := d.term.Load(); {
	case t == nil || !t.started.Load():
		w.Header().Set("Retry-After", "1")
		http.Error(w, "this replica is not the leader, or is still starting; try again", http.StatusServiceUnavailable)
	case !t.follower.trigger(r.PathValue("name")):
		http.Error(w, "the config has no source of that name", http.StatusNotFound)
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}
