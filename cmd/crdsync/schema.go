package main

import (
	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/config"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config file's JSON Schema, for editors",
		Example: `  crdsync schema > crdsync.schema.json
  # and in crdsync.yaml:  # yaml-language-server: $schema=crdsync.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			data, err := config.JSONSchema()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(data)
			}
			return err
		},
	}
}
