package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestEveryCommandHasAnExampleAndIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range newRootCommand().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		if !bytes.Contains(docs, []byte("`"+cmd.CommandPath())) {
			t.Errorf("docs/commands.md lacks %s", cmd.Name())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !bytes.Contains(docs, []byte("--"+flag.Name)) {
				t.Errorf("docs/commands.md lacks %s --%s", cmd.Name(), flag.Name)
			}
		})
	}
}
