package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/internal/build"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print crdsync's version",
		Example: `  crdsync version
  crdsync version -o json`,
		Args: cobra.NoArgs,
	}
	output := addFormat(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if output.value == "json" {
			return printer.JSON(cmd.OutOrStdout(), map[string]string{"version": build.Version(), "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "crdsync %s (%s, %s)\n", build.Version(), runtime.Version(), platform)
		return err
	}
	return cmd
}
