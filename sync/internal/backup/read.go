package backup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// The decoder's message can quote a value.
var errNoRecord = errors.New("a line of it is no record")

// Each visits the records that count of one CRD's objects. An object can have several, and its newest comes first.
// No record of a snapshot is visited unless all of that has been read, and has its checksum.
func (s *Store) Each(ctx context.Context, b Backup, crd string, visit func(Record) error) error {
	for _, snapshot := range b.snapshots[crd] {
		late, latest, err := s.index(ctx, snapshot)
		if err != nil {
			return fmt.Errorf("reading the Secrets %s%s-* of the backup %s: %w", namePrefix, snapshot.Snapshot, b.ID, err)
		}
		for _, record := range late {
			if err := visit(record); err != nil {
				return err
			}
		}
		err = s.eachLine(ctx, snapshot, func(line []byte) error {
			var record Record
			if json.Unmarshal(line, &record) != nil {
				return errNoRecord
			}
			if record.Late || record.Object == nil || latest[record.key()] != record.ResourceVersion {
				return nil
			}
			delete(latest, record.key()) // The list and the watch can both have seen it.
			return visit(record)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s sighting) key() string { return s.UID + " " + s.APIVersion }

// index returns the late records, newest first, and of each object's other ones the latest resourceVersion.
func (s *Store) index(ctx context.Context, snapshot header) (late []Record, latest map[string]string, err error) {
	latest = map[string]string{}
	err = s.eachLine(ctx, snapshot, func(line []byte) error {
		var record Record
		if json.Unmarshal(line, &record.sighting) != nil || record.Late && json.Unmarshal(line, &record) != nil {
			return errNoRecord
		}
		if known, ok := latest[record.key()]; record.Late {
			late = append(late, record)
		} else if !ok || compareVersions(record.ResourceVersion, known) > 0 {
			latest[record.key()] = record.ResourceVersion
		}
		return nil
	})
	slices.SortStableFunc(late, func(a, b Record) int { return compareVersions(b.ResourceVersion, a.ResourceVersion) })
	return late, latest, err
}

func compareVersions(a, b string) int {
	order, _ := resourceversion.CompareResourceVersion(a, b) // Those of custom resources are always numbers.
	return order
}

func (s *Store) eachLine(ctx context.Context, snapshot header, visit func([]byte) error) error {
	part := 0
	unzipped, err := gzip.NewReader(&partReader{next: func() ([]byte, error) {
		if part > snapshot.LastPart {
			return nil, io.EOF
		}
		secret, err := s.core.Secrets(s.namespace).Get(ctx, secretName(snapshot.Snapshot, part), metav1.GetOptions{})
		if part++; err != nil {
			return nil, err
		}
		return secret.Data[dataKey], nil
	}})
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(unzipped)
	lines.Buffer(nil, longestRecord)
	// After an error the scanner would still give the line that the error cut off.
	for lines.Scan() && lines.Err() == nil {
		if err := visit(lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

// partReader has one part in memory at a time.
type partReader struct {
	next func() ([]byte, error)
	rest []byte
}

func (r *partReader) Read(into []byte) (n int, err error) {
	for len(r.rest) == 0 && err == nil {
		r.rest, err = r.next()
	}
	n = copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, err
}
