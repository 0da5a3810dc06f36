package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const modulePrefix = "github.com/crdsync/crdsync/"

// floors lists the product's folders from the bottom up. A package is on the floor of the
// longest of them that holds it, and imports only from that floor and those below.
var floors = []string{
	"internal",
	"report",
	"config",
	"inventory",
	"source/internal",
	"source",
	"internal/shipped",
	"sync/internal",
	"sync",
	"sync/audit",
	"sync/admission",
	"sync/daemon/internal",
	"sync/daemon",
	"cmd/crdsync/internal",
	"cmd/crdsync",
}

// floorOf returns -1 for a package that is not part of the product.
func floorOf(pkg string) int {
	found := -1
	for floor, folder := range floors {
		if strings.HasPrefix(pkg+"/", folder+"/") && (found < 0 || len(folder) > len(floors[found])) {
			found = floor
		}
	}
	return found
}

func TestNoImportRunsUpwards(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	var inhabited []int
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		pkg, isOurs := strings.CutPrefix(paths[0], modulePrefix)
		if !isOurs {
			continue
		}
		floor := floorOf(pkg)
		if floor < 0 {
			t.Errorf("the binary holds %s, which is on no floor", pkg)
		}
		inhabited = append(inhabited, floor)
		for _, path := range paths[1:] {
			if imported, isOurs := strings.CutPrefix(path, modulePrefix); isOurs && floorOf(imported) > floor {
				t.Errorf("%s imports %s, which is on a higher floor", pkg, imported)
			}
		}
	}
	for floor, folder := range floors {
		if !slices.Contains(inhabited, floor) {
			t.Errorf("no package is on the floor %s", folder)
		}
	}
}
