// Package pinned holds what crdsync offers today against a list of what the last release offered.
package pinned

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var pin = flag.Bool("pin", false, "write the lists of what is released from the code under test; only for a release")

// Check fails for each line of testdata/released/NAME.txt that is not offered. To offer more is fine.
func Check(tb testing.TB, name string, offered []string) {
	tb.Helper()
	file := filepath.Join("testdata", "released", name+".txt")
	if *pin {
		lines := slices.Compact(slices.Sorted(slices.Values(offered)))
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	released, err := os.ReadFile(file)
	if err != nil || len(released) == 0 {
		tb.Fatalf("%s lists nothing: %v", file, err)
	}
	for line := range strings.Lines(string(released)) {
		if line = strings.TrimSpace(line); !slices.Contains(offered, line) {
			tb.Errorf("%s: this was released, and is gone or has changed: %s", file, line)
		}
	}
}
