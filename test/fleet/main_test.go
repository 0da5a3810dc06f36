//go:build fleet

// Package fleet runs crdsync's chart and daemon beside real charts, as a platform team would.
// It takes many minutes, so only "make fleet" builds it.
package fleet

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m)
}

func wantEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantRefusal(tb testing.TB, err error, phrases ...string) {
	tb.Helper()
	for _, phrase := range append(phrases, "denied the request: crdsync") {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			tb.Fatalf("want a refusal with %q, got: %v", phrase, err)
		}
	}
}
