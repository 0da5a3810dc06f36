package harness

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/crdsync/crdsync/test/controlplane"
)

// testsPerPlane weighs the cost of starting a server against that of the CRDs which tests
// leave behind. Beside 400 of those, a test takes twice the CPU that it takes on a new server.
const testsPerPlane = 40

// sharedPlane is a control plane that stops when its last user lets go.
type sharedPlane struct {
	*controlplane.ControlPlane
	given, users int
}

// planePool hands out shares of one control plane after another. It is itself a user of the current one.
type planePool struct {
	mu      sync.Mutex
	current *sharedPlane
}

var planes planePool

// share returns a control plane that runs at least until the test has ended.
func (p *planePool) share(tb testing.TB) (*controlplane.ControlPlane, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		started, err := controlplane.Start()
		if err != nil {
			return nil, err
		}
		p.current = &sharedPlane{ControlPlane: started, users: 1}
	}
	plane := p.current
	if plane.given++; plane.given < testsPerPlane {
		plane.users++
	} else {
		p.current = nil // This test takes over the pool's share.
	}
	tb.Cleanup(func() {
		if err := p.release(plane); err != nil {
			tb.Error(err)
		}
	})
	return plane.ControlPlane, nil
}

func (p *planePool) release(plane *sharedPlane) error {
	p.mu.Lock()
	plane.users--
	isUnused := plane.users == 0
	p.mu.Unlock()
	if isUnused {
		return plane.Stop()
	}
	return nil
}

// close is for when every test has ended.
func (p *planePool) close() error {
	if p.current == nil {
		return nil
	}
	return p.release(p.current)
}

// tradeMemoryForCPU has the servers collect garbage less often, which saves up to a third of their CPU.
// They inherit these variables, and the crdsync under test does not.
func tradeMemoryForCPU() error {
	return errors.Join(os.Setenv("GOGC", "400"), os.Setenv("GOMEMLIMIT", "2GiB"))
}
