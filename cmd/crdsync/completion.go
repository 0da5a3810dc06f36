package main

import "github.com/spf13/cobra"

// addCompletionExamples completes the command that cobra provides.
func addCompletionExamples(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Short = "Print the completion script for a shell"
			cmd.Example = `  source <(crdsync completion bash)
  crdsync completion zsh > "${fpath[1]}/_crdsync"`
		}
	}
}
