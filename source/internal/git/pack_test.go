package git

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/crdsync/crdsync/config"
)

// deltaPack returns the start of a pack whose one object is a delta that
// claims a result of the given size.
func deltaPack(t *testing.T, result uint64) []byte {
	t.Helper()
	delta := binary.AppendUvarint([]byte{1}, result)
	pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x01")
	pack.WriteByte(byte(plumbing.REFDeltaObject)<<4 | byte(len(delta)))
	pack.Write(plumbing.ZeroHash[:])
	zipped := zlib.NewWriter(pack)
	_, err := zipped.Write(delta)
	if err = errors.Join(err, zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return pack.Bytes()
}

func TestCheckLimits(t *testing.T) {
	for name, tt := range map[string]struct {
		pack      []byte
		wantError string
	}{
		"a file at the limit passes":        {deltaPack(t, uint64(maxObjectSize)), ""},
		"a larger one is refused unread":    {deltaPack(t, uint64(maxObjectSize)+1), "a file larger than 100 MiB"},
		"and so are gigabytes":              {deltaPack(t, 5<<30), "limits.unpacked"},
		"and so are a billion objects":      {[]byte("PACK\x00\x00\x00\x02\x40\x00\x00\x00"), "limits.files"},
		"a pack that is cut short is named": {deltaPack(t, 1)[:35], "damaged pack"},
	} {
		t.Run(name, func(t *testing.T) {
			err := checkLimits(t.Context(), bytes.NewReader(tt.pack), config.Default().Limits, false)
			if (err != nil) != (tt.wantError != "") || err != nil && !strings.Contains(err.Error(), tt.wantError) {
				t.Errorf("got %v; want %q", err, tt.wantError)
			}
		})
	}
}
