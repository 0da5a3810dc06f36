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

// check also fails if there was no source at all to look at, as when a glob matches nothing in the cluster.
func (s *strictFlag) check(cmd *cobra.Command, releases report.Releases, hasSources bool) error {
	switch {
	case !bool(*s):
		return nil
	case releases.NotFollowed > 0:
		cmd.PrintErrf("--strict does not pass, with %d not followed; the output has the reason for each. "+
			"In a file, the annotation crdsync.dev/follow: disabled leaves an object out.\n", releases.NotFollowed)
	case releases.Found == 0 && !hasSources:
		cmd.PrintErrln("--strict does not pass, since no release was found. To check files in place of the cluster, set follow.path.")
	default:
		return nil
	}
	return exitBlocked
}
