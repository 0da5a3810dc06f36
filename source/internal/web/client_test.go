package web

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/fetch"
)

func TestRetries(t *testing.T) {
	for name, tt := range map[string]struct {
		status     int
		retryAfter string
		// want is when each request is sent, by synctest's clock.
		want []time.Duration
	}{
		"each waits as Retry-After says":   {http.StatusTooManyRequests, "60", []time.Duration{0, time.Minute, 2 * time.Minute, 3 * time.Minute}},
		"without it the wait doubles":      {http.StatusBadGateway, "", []time.Duration{0, firstWait, 3 * firstWait, 7 * firstWait}},
		"a wait of hours is not spent":     {http.StatusServiceUnavailable, "7200", []time.Duration{0}},
		"a lasting refusal is not retried": {http.StatusForbidden, "1", []time.Duration{0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []time.Duration
				client, started := New(fetch.Env{Redactor: new(credentials.Redactor), Limits: config.Limits{Download: 1}}), time.Now()
				client.anonymous.RegisterProtocol("test", RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
					got = append(got, time.Since(started))
					return &http.Response{StatusCode: tt.status, Header: http.Header{"Retry-After": {tt.retryAfter}}, Body: http.NoBody, Request: req}, nil
				}))
				req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "test://server.invalid", http.NoBody)
				if err != nil {
					t.Fatal(err)
				}
				resp, err := client.RoundTrip(req)
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
				if diff := cmp.Diff(tt.want, got); diff != "" || resp.StatusCode != tt.status {
					t.Errorf("the answer is %d; requests (-want +got):\n%s", resp.StatusCode, diff)
				}
			})
		})
	}
}
