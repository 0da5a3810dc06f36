package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/sync/daemon"
)

func newRunCommand(g *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon: poll, sync, and repair drift",
		Long: `Run the daemon: poll each source, sync it, and repair drift as it happens.

The config is read again when its file changes, and on SIGHUP.`,
		Example: `  crdsync run -c crdsync.yaml

  # With the status page, as one of several replicas
  crdsync run -c /etc/crdsync/crdsync.yaml --ui :8081 --leader-elect`,
		Args: cobra.NoArgs,
	}
	var (
		selected    selection
		certificate certificateFlags
		opts        daemon.Options
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	selected.addConfigFlags(flags)
	flags.StringVar(&opts.Listen, "listen", ":8080", "the `address` for /healthz, /readyz and /metrics")
	flags.StringVar(&opts.UI, "ui", "", "the `address` for the read-only status page (default none)")
	flags.StringVar(&opts.Admission, "admission", "", "the `address` for the admission webhooks, which check every writer and hold releases (default none)")
	flags.StringVar(&opts.AdmissionCerts, "admission-certs", "", "the `folder` with the webhooks' tls.crt and tls.key, which are read again when they change")
	certificate.addTo(flags)
	flags.BoolVar(&opts.LeaderElect, "leader-elect", false, "write only while holding a lease, so that several replicas can run")
	flags.StringVar(&opts.WebhookTokenFile, "webhook-token-file", "", "serve POST /sync/NAME to the bearer of the token in this `file`")
	level := flags.String("log-level", "info", "the least `level` to log: debug, info, warn or error")
	encoding := &format{value: "json", choices: []string{"json", "console"}}
	flags.Var(encoding, "log-format", "json or console")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Log, err = newLogger(cmd.ErrOrStderr(), *level, encoding.value); err != nil {
			return err
		}
		klog.SetLogger(zapr.NewLogger(opts.Log.Named("client-go")))

		opts.ConfigFile, opts.Only = selected.file, selected.names
		opts.LoadConfig = func() (*config.Config, error) {
			cfg, err := g.loadConfig(selected.file)
			if err != nil {
				return nil, err
			}
			return cfg, selected.checkNames(cfg)
		}
		cfg, err := opts.LoadConfig()
		if err != nil {
			return err
		}
		if opts.AdmissionSecret, err = certificate.parseSecret(cfg.Namespace); err != nil {
			return err
		}
		opts.AdmissionConfiguration = certificate.configuration
		opts.Connect, opts.NewLoader = g.connect, g.loader
		hangup := make(chan os.Signal, 1)
		signal.Notify(hangup, syscall.SIGHUP)
		defer signal.Stop(hangup)
		opts.Reload = hangup
		return daemon.Run(cmd.Context(), opts)
	}
	return cmd
}

func newLogger(out io.Writer, level, encoding string) (*zap.Logger, error) {
	least, err := zapcore.ParseLevel(level)
	if err != nil {
		return nil, fmt.Errorf("--log-level %q is not a level; choose debug, info, warn or error", level)
	}
	settings := zap.NewProductionEncoderConfig()
	settings.EncodeTime, settings.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(settings)
	if encoding == "console" {
		encoder = zapcore.NewConsoleEncoder(settings)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), least)), nil
}
