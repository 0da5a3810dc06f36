package main

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/crdsync/crdsync/test/pinned"
)

// flagsOf describes a command and those below it. It reads cobra's tree, since --help does not show a flag's type.
func flagsOf(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	describe := func(flag *pflag.Flag) {
		name := cmd.CommandPath() + " --" + flag.Name
		lines = append(lines, fmt.Sprintf("%s is a %s, by default %q", name, flag.Value.Type(), flag.DefValue))
		if flag.Shorthand != "" {
			lines = append(lines, name+" is also -"+flag.Shorthand)
		}
		if flag.NoOptDefVal != "" {
			lines = append(lines, fmt.Sprintf("%s alone means %q", name, flag.NoOptDefVal))
		}
		if f, ok := flag.Value.(*format); ok {
			for _, choice := range f.choices {
				lines = append(lines, name+" takes "+choice)
			}
		}
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	cmd.LocalFlags().VisitAll(describe)
	cmd.InheritedFlags().VisitAll(describe)
	for _, child := range cmd.Commands() {
		lines = append(lines, flagsOf(child)...)
	}
	return lines
}

func TestReleasedFlagsStay(t *testing.T) {
	pinned.Check(t, "flags", flagsOf(newRootCommand()))
}
