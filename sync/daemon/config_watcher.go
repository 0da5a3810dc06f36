package daemon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/crdsync/crdsync/config"
)

// Looking at the file sees an editor's rename and a ConfigMap's swapped link
// alike, which file notifications do not.
const configPace = 500 * time.Millisecond

// configWatcher holds the last good config.
type configWatcher struct {
	opts     Options
	onBroken func(error)
	onLoaded func(*config.Config)
	// changed holds a signal when the config has been replaced.
	changed chan struct{}
	loaded  [sha256.Size]byte

	mu     sync.Mutex
	good   *config.Config
	broken error
}

func newConfigWatcher(opts Options) (w *configWatcher, err error) {
	w = &configWatcher{opts: opts, changed: make(chan struct{}, 1)}
	w.loaded = w.digest()
	w.good, err = opts.LoadConfig()
	return w, err
}

// current returns the config in force, and what is wrong with the file if that is not it.
func (w *configWatcher) current() (*config.Config, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.good, w.broken
}

func (w *configWatcher) run(ctx context.Context) {
	ticker := time.NewTicker(configPace)
	defer ticker.Stop()
	for previous := w.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-w.opts.Reload:
			w.reload()
		case <-ticker.C:
			// Half a file can be a valid config, so it has to stand still first.
			now := w.digest()
			if now != w.loaded && now == previous {
				w.reload()
			}
			previous = now
		}
	}
}

// digest counts a file that cannot be read as empty; loading it says why.
func (w *configWatcher) digest() [sha256.Size]byte {
	data, _ := os.ReadFile(w.opts.ConfigFile)
	return sha256.Sum256(data)
}

func (w *configWatcher) reload() {
	w.loaded = w.digest()
	cfg, err := w.opts.LoadConfig()
	w.mu.Lock()
	if err == nil && cfg.Namespace != w.good.Namespace {
		err = fmt.Errorf("%s: namespace changed from %s to %s, which leaves every inventory behind; disown the sources, and restart",
			w.opts.ConfigFile, w.good.Namespace, cfg.Namespace)
	}
	if w.broken = err; err == nil {
		w.good = cfg
	}
	w.mu.Unlock()

	if err != nil {
		w.opts.Log.Error("the config is broken; the last good one stays in force", zap.Error(err))
		w.onBroken(err)
		return
	}
	w.opts.Log.Info("config reloaded", zap.Int("sources", len(cfg.Sources)))
	w.onLoaded(cfg)
	signalOnce(w.changed)
}

// signalOnce leaves a signal in a channel of capacity one, unless one is waiting there.
func signalOnce(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}
