package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source"
)

const defaultConfigFile = "crdsync.yaml"

// selection is what a command works on: a config file, or one source on the command line.
type selection struct {
	file    string
	names   []string
	timeout time.Duration
	source  sourceFlags
}

func (s *selection) addConfigFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&s.file, "config", "c", defaultConfigFile, "the config `file`")
	addSourceNames(flags, &s.names)
}

func addSourceNames(flags *pflag.FlagSet, names *[]string) {
	flags.Func("source", "work only on the source of this `name`; repeatable", func(given string) error {
		*names = append(*names, strings.Split(given, ",")...)
		return refuseEmpty(given)
	})
}

// refuseEmpty is for a flag that narrows a command, and that a script's unset variable must not widen.
func refuseEmpty(value string) error {
	if value == "" {
		return errors.New("it is empty; give it a value, or leave the flag out")
	}
	return nil
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("expected one source and found %d arguments; a glob for --adopt needs an equals sign, as in --adopt='*.example.com'", len(args))
		}
		return nil
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	s.addConfigFlags(flags)
	flags.DurationVar(&s.timeout, "timeout", 0, "the time for one source (default the config's, or 10m)")
	s.source.addLocatorFlags()
	s.source.addPolicyFlags()
	flags.AddFlagSet(s.source.set)
}

func (s *selection) load(cmd *cobra.Command, g *globalFlags, args []string) (cfg *config.Config, err error) {
	flags := cmd.Flags()
	switch {
	case len(args) == 1 && (flags.Changed("config") || flags.Changed("source")):
		return nil, errors.New("give either a config file or a source on the command line, not both")
	case len(args) == 1 && filepath.Base(args[0]) == defaultConfigFile && !strings.Contains(args[0], "://"):
		return nil, fmt.Errorf("an argument is a source of CRDs; give a config file as -c %s", args[0])
	case len(args) == 1:
		cfg, err = s.source.configOf(cmd, g, args[0])
	case s.source.firstSet() != "":
		return nil, fmt.Errorf("--%s is for a source on the command line; with a config file, set the key there", s.source.firstSet())
	default:
		cfg, err = g.loadConfig(s.file)
	}
	if err != nil {
		return nil, err
	}
	if flags.Changed("timeout") {
		if s.timeout <= 0 {
			return nil, errors.New("--timeout must be greater than zero")
		}
		for i := range cfg.Sources {
			cfg.Sources[i].Timeout = s.timeout
		}
	}
	return cfg, s.checkNames(cfg)
}

func (s *selection) checkNames(cfg *config.Config) error {
	var known []string
	for _, src := range cfg.Sources {
		known = append(known, src.Name)
	}
	for _, name := range s.names {
		followed := slices.ContainsFunc(cfg.Sources, func(src config.Source) bool { return mayMatch(src, name) })
		if !followed && !slices.Contains(known, name) {
			return fmt.Errorf("%s has no source named %q%s", s.file, name, suggest.DidYouMean(name, known))
		}
	}
	return nil
}

// mayMatch reports whether a source follows many releases, and one of them could have this name.
func mayMatch(src config.Source, name string) bool {
	return source.IsGlob(src) && strings.HasPrefix(name, src.Name+"-")
}
