package main

import (
	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/report"
)

// strictFlag is --strict.
type strictFlag bool

func addStrict(cmd *cobra.Command) *strictFlag {
	return (*strictFlag)(cmd.Flags().Bool("strict", false, "exit 3 if a release is not followed, so that its CRDs are not checked"))
}

func (s *strictFlag) check(cmd *cobra.Command, releases report.Releases) error {
	if !*s || releases.NotFollowed == 0 {
		return nil
	}
	cmd.PrintErrf("--strict does not pass, with %d not followed; the output has the reason for each. In a file, the annotation crdsync.dev/follow: disabled leaves an object out.\n", releases.NotFollowed)
	return exitBlocked
}
