package harness

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// Script lets a program that is not a test use the harness. It returns what would have failed a test.
// An Env made in it needs its Binary set.
func Script(run func(tb testing.TB)) error {
	ctx, cancel := context.WithCancel(context.Background())
	s := &script{ctx: ctx}
	untilFatal(func() { run(s) })
	cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		untilFatal(cleanup)
	}
	return s.err
}

func untilFatal(run func()) {
	var running sync.WaitGroup
	running.Go(run)
	running.Wait()
}

// script has those methods of testing.TB that the harness calls.
type script struct {
	testing.TB
	ctx      context.Context
	cleanups []func()
	err      error
}

func (s *script) Helper()                           {}
func (s *script) Context() context.Context          { return s.ctx }
func (s *script) Cleanup(cleanup func())            { s.cleanups = append(s.cleanups, cleanup) }
func (s *script) Failed() bool                      { return s.err != nil }
func (s *script) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (s *script) Error(args ...any)                 { s.err = errors.Join(s.err, errors.New(fmt.Sprint(args...))) }
func (s *script) Errorf(format string, args ...any) { s.Error(fmt.Sprintf(format, args...)) }
func (s *script) Fatalf(format string, args ...any) { s.Fatal(fmt.Sprintf(format, args...)) }

func (s *script) Fatal(args ...any) {
	s.Error(args...)
	runtime.Goexit()
}

func (s *script) TempDir() string {
	dir, err := os.MkdirTemp("", "crdsync-script-")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { s.err = errors.Join(s.err, os.RemoveAll(dir)) })
	return dir
}
