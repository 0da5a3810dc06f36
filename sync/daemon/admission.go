package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/probe"
	"github.com/crdsync/crdsync/sync/admission"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/hold"
)

// admission returns the webhooks, which every replica serves, and their TLS. Both are nil if admission is off.
func (d *daemon) admission(ctx context.Context) (http.Handler, *tls.Config, error) {
	switch {
	case d.Admission == "" && d.AdmissionConfiguration != "":
		return nil, nil, errors.New("--admission-configuration needs --admission; give the address to serve the webhooks at")
	case d.Admission == "" && d.AdmissionCerts == "":
		return nil, nil, nil
	case d.Admission == "" || d.AdmissionCerts == "":
		return nil, nil, errors.New("--admission and --admission-certs go together; give the address, and the folder with tls.crt and tls.key")
	}
	certificate := &keyPair{dir: d.AdmissionCerts, log: d.Log}
	if _, err := certificate.current(nil); err != nil && !d.registration.awaitsCertificate() {
		return nil, nil, err
	}
	inForce := func() *config.Config { cfg, _ := d.config.current(); return cfg }
	loader, err := d.NewLoader(inForce())
	if err != nil {
		return nil, nil, err
	}
	handler, err := admission.NewHandler(ctx, d.restConfig, admission.Options{Config: inForce, Loader: loader, OnResult: d.announceReview})
	if err != nil {
		return nil, nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	mux.HandleFunc("POST /reachable", probe.Handler(d.gaps))
	// Without HTTP/2, a review that waits for its turn holds up no other on the same connection.
	return mux, &tls.Config{GetCertificate: certificate.current, NextProtos: []string{"http/1.1"}}, nil
}

// gaps is for the answer to a probe. Anyone can send one, so it does not quote the config.
func (d *daemon) gaps() (gaps []string) {
	cfg, broken := d.config.current()
	if cfg.Admission.Mode == config.Warn {
		gaps = append(gaps, "Its mode is warn, so it refuses nothing.")
	}
	if broken != nil {
		gaps = append(gaps, "Its config file is broken, and a new Pod would not start; the Event ConfigBroken says why.")
	}
	if groups := d.registration.unreadableGroups(); groups.Len() > 0 {
		gaps = append(gaps, describeUnreadable(groups))
	}
	return gaps
}

// holds reports whether a replica may ask the leader for a poll.
func (d *daemon) holds(cfg *config.Config) bool {
	return d.Admission != "" && slices.ContainsFunc(cfg.Sources, config.Source.Holds)
}

func (d *daemon) warnOfIdleHolds(cfg *config.Config) {
	if d.Admission == "" && slices.ContainsFunc(cfg.Sources, config.Source.Holds) {
		d.Log.Warn("a source has hold, which holds and protects nothing without --admission; switch admission on, or remove hold")
	}
}

// answer syncs a source for a replica that holds its release.
func (t *term) answer(ctx context.Context, source string) (hold.Answer, error) {
	t.follower.expect(source)
	result, err := t.controller.Refresh(ctx, source)
	switch {
	case errors.Is(err, controller.ErrUnselected):
		return hold.Answer{Idle: true}, nil
	case err != nil:
		return hold.Answer{}, err
	}
	return hold.AnswerOf(result), nil
}

// announceReview counts a review. It logs all but a plain admission, and records those as Events.
func (d *daemon) announceReview(r admission.Result) {
	d.metrics.observeReview(r)
	log := d.Log.With(zap.String("webhook", r.Webhook), zap.String("verdict", string(r.Verdict)), zap.String("subject", r.Subject),
		zap.String("user", r.User), zap.Bool("dryRun", r.DryRun))
	if r.Verdict == admission.Admitted {
		log.Debug("reviewed")
		return
	}
	log.Warn("reviewed", zap.String("message", r.Message))
	reason := "Refused"
	switch {
	case r.DryRun:
		return
	case r.Verdict == admission.Unchecked:
		reason = "Unchecked"
	case r.Verdict == admission.Warned:
		r.Message = "Admitted only because admission.mode is warn: " + r.Message
	}
	switch {
	case r.Inventory.Name != "":
		d.event(r.Inventory, corev1.EventTypeWarning, "Held", r.Message)
	case r.Webhook == "crds":
		// crdsync may record Events only in its own namespace.
		about := corev1.ObjectReference{APIVersion: crdspec.Resource.GroupVersion().String(), Kind: "CustomResourceDefinition", Namespace: d.namespace, Name: r.Subject}
		d.event(about, corev1.EventTypeWarning, reason, r.Message)
	}
}
