package config

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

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
