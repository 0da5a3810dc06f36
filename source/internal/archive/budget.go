package archive

import (
	"fmt"
	"sync/atomic"

	"github.com/crdsync/crdsync/config"
)

// Budget counts what one revision unpacks, its dependencies included.
type Budget struct {
	limits       config.Limits
	files, bytes atomic.Int64
}

// NewBudget returns a budget of limits.Files and limits.Unpacked.
func NewBudget(limits config.Limits) *Budget {
	return &Budget{limits: limits}
}

// Spend counts one file, folder or link of the given size.
func (b *Budget) Spend(size int64) error {
	if b.files.Add(1) > int64(b.limits.Files) {
		return b.tooManyFiles()
	}
	return b.spendBytes(size)
}

func (b *Budget) tooManyFiles() error {
	return fmt.Errorf("it holds more than %d files; raise limits.files if that is expected", b.limits.Files)
}

func (b *Budget) spendBytes(size int64) error {
	if limit := int64(b.limits.Unpacked); size < 0 || size > limit || b.bytes.Add(size) > limit {
		return fmt.Errorf("it unpacks to more than %s; raise limits.unpacked if that is expected", b.limits.Unpacked)
	}
	return nil
}

// Write counts bytes whose number was not known beforehand.
func (b *Budget) Write(p []byte) (int, error) {
	return len(p), b.spendBytes(int64(len(p)))
}
