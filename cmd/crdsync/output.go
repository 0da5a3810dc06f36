package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/report"
)

// format is the value of -o.
type format struct {
	value   string
	choices []string
}

// addFormat adds -o to a command. The first choice is the default.
func addFormat(cmd *cobra.Command, choices ...string) *format {
	f := &format{value: choices[0], choices: choices}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(choices, ", "))
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(f.choices, value) {
		return fmt.Errorf("choose one of %s", strings.Join(f.choices, ", "))
	}
	f.value = value
	return nil
}

// printReport writes a report as JSON, or with show. A report's own error goes
// to stderr either way.
func printReport(cmd *cobra.Command, f *format, r report.Report, show func(*printer.Printer, report.Report)) error {
	if f.value == "json" {
		if err := printer.JSON(cmd.OutOrStdout(), r); err != nil {
			return err
		}
	} else if r.Error == "" {
		show(printer.New(cmd.OutOrStdout()), r)
	}
	if r.Error != "" {
		return errors.New(r.Error)
	}
	return nil
}
