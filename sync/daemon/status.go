package daemon

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/daemon/internal/statuspage"
)

const statusTimeout = 10 * time.Second

// status is what the page shows: the leader's own knowledge, or else the inventories.
func (d *daemon) status(ctx context.Context) statuspage.Status {
	cfg, broken := d.config.current()
	status := statuspage.Status{Version: build.Version(), Namespace: d.namespace, ConfigError: broken}
	if t := d.term.Load(); t != nil {
		for _, s := range t.controller.Statuses() {
			status.Sources = append(status.Sources, statuspage.Source{Source: s.Source, Wave: s.Wave, LastReady: s.LastReady})
		}
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	recorded, err := d.store.Status(ctx)
	status.Standby, status.ReadError = true, err
	for _, result := range recorded.Sources {
		wave, configured := waveOf(cfg, result.Name)
		status.Sources = append(status.Sources, statuspage.Source{Source: result, Wave: wave, Removed: !configured})
	}
	return status
}

// waveOf knows a glob's matches by their names, which begin with the glob's.
func waveOf(cfg *config.Config, name string) (wave int, configured bool) {
	at := slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return src.Name == name })
	if at < 0 {
		at = slices.IndexFunc(cfg.Sources, func(src config.Source) bool { return source.IsGlob(src) && strings.HasPrefix(name, src.Name+"-") })
	}
	if at < 0 {
		return 0, false
	}
	return cfg.Sources[at].Wave, true
}
