// Package backup saves, in Secrets, the objects whose values a write is about to drop, and reads them again.
//
// A backup has a snapshot for each time that a CRD's objects were listed. A snapshot is
// gzipped lines of JSON, cut into parts. Each part is a Secret, which never changes.
// docs/architecture.md describes the format; whatever a release has written, every later one has to read.
package backup

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/crdsync/crdsync/config"
)

const (
	// Lifetime is how long a backup is kept.
	Lifetime = 30 * 24 * time.Hour
	// Limit is the most that one CRD's objects may take, compressed. They pass through memory, and then stay in etcd.
	Limit config.Size = 128 << 20

	// A Secret holds 1 MiB.
	partSize = 960 << 10
	// The API server takes no request over 3 MiB. Defaults and escapes can make an object larger than it was sent.
	longestRecord = 32 << 20
)

const (
	format     = "1"
	namePrefix = "crdsync-backup-"
	secretType = "crdsync.dev/backup"
	dataKey    = "objects.jsonl.gz"

	sourceLabel = "crdsync.dev/backup-of"
	idLabel     = "crdsync.dev/backup"

	formatAnnotation = "crdsync.dev/format"
	headerAnnotation = "crdsync.dev/backup-part"
)

// Occasion is the sync that a backup is made for.
type Occasion struct {
	Source string
	// Began is the same for each try at a revision, so that they add to one backup.
	Began time.Time
	// Version is the one that is being written over the former.
	Version, FormerVersion, FormerRevision string
}

// ID returns the name of the occasion's backup.
func (o Occasion) ID() string {
	sum := sha256.Sum256([]byte(o.Source))
	return fmt.Sprintf("%s-%x", o.Began.UTC().Format("20060102-150405"), sum[:3])
}

// header describes a part, and its snapshot as far as that had come. It holds no value.
type header struct {
	CRD      string `json:"crd"`
	Snapshot string `json:"snapshot"`
	// Time is when the snapshot began.
	Time time.Time `json:"time"`
	// Part counts from 0. LastPart is the last that was saved along with it, and the snapshot opens only up to such a one.
	Part     int `json:"part"`
	LastPart int `json:"lastPart"`

	Version        string   `json:"version"`
	FormerVersion  string   `json:"formerVersion"`
	FormerRevision string   `json:"formerRevision"`
	Objects        int      `json:"objects"`
	Paths          []string `json:"paths"`
}

func secretName(snapshot string, part int) string {
	return fmt.Sprintf("%s%s-%d", namePrefix, snapshot, part)
}

// Record is one line of a snapshot: an object as it was read through one version.
type Record struct {
	sighting
	// Dropped is empty if the object lost values in another way.
	Dropped []Dropped `json:"dropped,omitempty"`
	// Object is nil if it no longer had anything to lose. Such a record voids the earlier ones.
	Object map[string]any `json:"object,omitempty"`
}

// sighting is what decides which of an object's records count.
type sighting struct {
	UID             string `json:"uid"`
	APIVersion      string `json:"apiVersion"`
	ResourceVersion string `json:"resourceVersion"`
	// Late says that the CRD may have changed by then. The object may lack values for that reason, so the record voids none.
	Late bool `json:"late,omitempty"`
}

// Dropped is a value that the new CRD prunes.
type Dropped struct {
	// Path is as findings print it, and Place has the keys and indexes that lead to the value.
	Path  string   `json:"path"`
	Place []string `json:"place"`
}
