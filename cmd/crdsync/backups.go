package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func newBackupsCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backups [NAME]",
		Short: "List the objects that were saved before a sync dropped their values",
		Long: `List the backups of one source, or of all. A sync makes one before it drops
values, and it is deleted after 30 days.

This reads Secrets, which the daemon's role may not. Only --export prints values.`,
		Example: `  crdsync backups
  crdsync backups --export 20260301-120000-3fa9c1 > objects.yaml`,
		Args: cobra.MaximumNArgs(1),
	}
	output := addFormat(cmd, "text", "json", "yaml")
	var id string
	cmd.Flags().Func("export", "print the objects in the backup of this `ID` as a List, in YAML or with -o json", func(value string) error {
		id = value
		return refuseEmpty(value)
	})
	addNamespaceConfig(cmd, g)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		syncer, err := g.syncer(nil)
		if err != nil {
			return err
		}
		name := append(args, "")[0]
		if id != "" {
			return export(cmd, syncer, name, id, output.value == "json")
		}
		backups, err := syncer.Backups(cmd.Context(), name)
		switch {
		case err != nil:
			return err
		case output.value == "json":
			return printer.JSON(cmd.OutOrStdout(), map[string][]report.Backup{"backups": backups})
		case output.value == "yaml":
			return errors.New("-o yaml is for --export; the list comes as text or json")
		case len(backups) == 0 && name != "":
			cmd.PrintErrf("No backup in the namespace %s is of a source named %q. Leave the name out to list them all.\n", g.namespace(), name)
		case len(backups) == 0:
			cmd.PrintErrf("There is no backup in the namespace %s.\n", g.namespace())
		default:
			printer.New(cmd.OutOrStdout()).Backups(backups)
		}
		return nil
	}
	return cmd
}

// export streams, since a backup can hold a gigabyte of objects. It prints nothing for one that has none to give.
func export(cmd *cobra.Command, syncer *sync.Syncer, name, id string, asJSON bool) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	before, between, after := "apiVersion: v1\nkind: List\nitems:\n", "", ""
	marshal := func(object map[string]any) ([]byte, error) { return yaml.Marshal([]map[string]any{object}) }
	if asJSON {
		before, between, after = `{"apiVersion": "v1", "kind": "List", "items": [`+"\n", ",\n", "\n]}\n"
		marshal = func(object map[string]any) ([]byte, error) { return json.Marshal(object) }
	}
	isEmpty := true
	err := syncer.Export(cmd.Context(), name, id, func(object *unstructured.Unstructured) error {
		data, err := marshal(object.Object)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s%s", before, data)
		}
		before, isEmpty = between, false
		return err
	})
	if !isEmpty {
		fmt.Fprint(out, after)
	} else if err == nil {
		fmt.Fprint(out, before, after)
	}
	return errors.Join(err, out.Flush())
}

// addNamespaceConfig lets a command that needs no source find the inventory's namespace as a sync does.
func addNamespaceConfig(cmd *cobra.Command, g *globalFlags) {
	file := cmd.Flags().StringP("config", "c", "", "a config `file` to take the namespace from")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *file == "" {
			return nil
		}
		cfg, err := g.loadConfig(*file)
		if err == nil {
			g.inventoryNamespace = cfg.Namespace
		}
		return err
	}
}
