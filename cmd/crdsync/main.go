// Command crdsync keeps a cluster's CustomResourceDefinitions at the versions
// that their charts and repositories say, without losing a custom resource.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc"
	"k8s.io/klog/v2"

	"github.com/crdsync/crdsync/cmd/crdsync/internal/printer"
	"github.com/crdsync/crdsync/source"
)

// exitStatus ends a command that has already said what there is to say.
type exitStatus int

const (
	exitFailed  exitStatus = 1
	exitChanges exitStatus = 2
	exitBlocked exitStatus = 3
)

func (s exitStatus) Error() string {
	return fmt.Sprintf("exit status %d", int(s))
}

func main() {
	source.ServeRenderChild()
	os.Exit(execute())
}

func execute() (status int) {
	// The runtime would exit 2, which means that a plan has changes.
	defer func() {
		if p := recover(); p != nil {
			fmt.Fprintf(os.Stderr, "internal error: %v; please report it\n%s", p, debug.Stack())
			status = int(exitFailed)
		}
	}()
	// Every error of client-go's is also returned. The daemon routes these into its log.
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills.

	var exit exitStatus
	switch err := newRootCommand().ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return int(exit)
	default:
		printer.New(os.Stderr).Error(err)
		return int(exitFailed)
	}
}
