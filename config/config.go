// Package config defines crdsync's config file: its types, defaults,
// validation and JSON Schema.
//
// The doc tag of a field is its description in the schema.
package config

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

// Config is one cluster's config file.
type Config struct {
	Namespace string        `yaml:"namespace" doc:"The namespace that holds the inventory. It is created if missing."`
	Interval  time.Duration `yaml:"interval" doc:"The time between polls of a source."`
	Timeout   time.Duration `yaml:"timeout" doc:"The time for one sync of one source, not counting a migration that makes progress."`
	Limits    Limits        `yaml:"limits" doc:"What one revision of a source may cost."`
	Admission Admission     `yaml:"admission" doc:"How run --admission treats the writes of other tools."`
	// Sources have the file's defaults applied, and absolute paths.
	Sources []Source `yaml:"sources" doc:"Where the CRDs come from."`
}

// Limits bound what one revision of a source may cost.
type Limits struct {
	Download     Size          `yaml:"download" doc:"The most bytes to download."`
	Unpacked     Size          `yaml:"unpacked" doc:"The most bytes to unpack or check out."`
	Files        int           `yaml:"files" doc:"The most files to unpack or check out."`
	RenderTime   time.Duration `yaml:"renderTime" doc:"The longest that a render may take."`
	RenderMemory Size          `yaml:"renderMemory" doc:"The most memory that a render may use."`
}

// DefaultNamespace holds the inventory unless the config names another.
const DefaultNamespace = "crdsync-system"

// DefaultMigrateRate is the MigrateRate of a source that sets none.
const DefaultMigrateRate = 100

// Default returns the config of an empty file.
func Default() *Config {
	return &Config{
		Namespace: DefaultNamespace,
		Interval:  5 * time.Minute,
		Timeout:   10 * time.Minute,
		Limits: Limits{
			Download:     512 << 20,
			Unpacked:     1 << 30,
			Files:        100_000,
			RenderTime:   time.Minute,
			RenderMemory: 448 << 20,
		},
	}
}

// NewSource returns a source with every default set, and no name or locator.
func (c *Config) NewSource() Source {
	return Source{
		Interval:         c.Interval,
		Timeout:          c.Timeout,
		ReleaseNamespace: "default",
		MigrateRate:      DefaultMigrateRate,
		PruneAfter:       24 * time.Hour,
		PruneLimit:       10,
	}
}

// Size is a number of bytes, written as 512Mi, 512MiB, 1GB or a plain number.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is not a size; write one like 512Mi", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string {
	return humanize.IBytes(uint64(max(s, 0)))
}
