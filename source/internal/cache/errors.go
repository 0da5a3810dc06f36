package cache

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

var errUnwritable = errors.New("cannot write to the cache folder")

func (c *Cache) unwritable(cause error) error {
	return fmt.Errorf("%w %s: %w; make it writable and give it room, or name another with --cache-dir", errUnwritable, c.dir, cause)
}

// Explain says what to do about an error that comes from a full disk, and
// returns any other unchanged. The disk can fill at any write to a workspace.
func (c *Cache) Explain(err error) error {
	if err == nil || errors.Is(err, errUnwritable) {
		return err
	}
	const onWindows = "not enough space on the disk"
	for _, full := range []string{syscall.ENOSPC.Error(), syscall.EDQUOT.Error(), syscall.EFBIG.Error(), onWindows} {
		// Only the text of an error comes back from a render's process.
		if strings.Contains(err.Error(), full) {
			return c.unwritable(err)
		}
	}
	return err
}
