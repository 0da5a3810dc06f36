package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/inventory"
)

// The ledger is a ConfigMap with a key for each snapshot. The daemon may not list Secrets, and
// learns from it which to delete. An inventory's name has no dot, so none can take this one.
const ledgerName = "crdsync.backups"

const (
	// A migration that keeps failing leaves no more than this many snapshots of its CRD.
	mostSnapshots = 10
	// An entry with more has been tampered with.
	mostParts = 1000
)

type ledgerEntry struct {
	Snapshot string    `json:"-"`
	Backup   string    `json:"backup"`
	Time     time.Time `json:"time"`
	Parts    int       `json:"parts"`
	// CRD, UID and Generation are those that the objects were listed under.
	CRD        string    `json:"crd"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// Rewrites says that a migration was to follow.
	Rewrites bool `json:"rewrites,omitempty"`
}

// supersededBy returns the snapshots of earlier tries that a new one makes useless, since nothing was dropped in between.
func supersededBy(latest ledgerEntry, entries []ledgerEntry) (superseded []ledgerEntry) {
	var kept []ledgerEntry
	for _, e := range entries {
		switch {
		case e.Backup != latest.Backup || e.CRD != latest.CRD || !e.Time.Before(latest.Time):
		case e.UID == latest.UID && e.Generation == latest.Generation && !e.Rewrites:
			superseded = append(superseded, e)
		default:
			kept = append(kept, e)
		}
	}
	// The first has every object as it was before any of the tries.
	if len(kept) >= mostSnapshots {
		superseded = append(superseded, kept[1])
	}
	return superseded
}

// Expire deletes the backups that have outlived their Lifetime.
func (s *Store) Expire(ctx context.Context) error {
	_, entries, err := s.readLedger(ctx)
	if err == nil {
		err = s.remove(ctx, slices.DeleteFunc(entries, func(e ledgerEntry) bool { return time.Since(e.Time) < Lifetime }))
	}
	if err != nil {
		return fmt.Errorf(`deleting the expired backups in %s: %w; "crdsync rbac" prints the rights that it needs`, s.namespace, err)
	}
	return nil
}

func (s *Store) remove(ctx context.Context, entries []ledgerEntry) error {
	for _, e := range entries {
		// What is left at any moment is a snapshot that was cut short, and never one with a hole.
		for part := min(e.Parts, mostParts) - 1; part >= 0; part-- {
			if err := s.core.Secrets(s.namespace).Delete(ctx, secretName(e.Snapshot, part), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		if _, err := s.changeLedger(ctx, func(data map[string]string) { delete(data, e.Snapshot) }); err != nil {
			return err
		}
	}
	return nil
}

// enter returns the other entries, oldest first.
func (s *Store) enter(ctx context.Context, entry ledgerEntry) ([]ledgerEntry, error) {
	text, err := json.Marshal(entry)
	if err != nil {
		return nil, err
	}
	return s.changeLedger(ctx, func(data map[string]string) { data[entry.Snapshot] = string(text) })
}

func (s *Store) changeLedger(ctx context.Context, change func(data map[string]string)) (before []ledgerEntry, err error) {
	s.ledgerMu.Lock()
	defer s.ledgerMu.Unlock()
	err = retry.OnError(retry.DefaultRetry, func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }, func() error {
		var ledger *corev1.ConfigMap
		if ledger, before, err = s.readLedger(ctx); err != nil {
			return err
		}
		if change(ledger.Data); ledger.ResourceVersion == "" {
			_, err = s.core.ConfigMaps(s.namespace).Create(ctx, ledger, metav1.CreateOptions{FieldManager: inventory.FieldManager})
		} else {
			_, err = s.core.ConfigMaps(s.namespace).Update(ctx, ledger, metav1.UpdateOptions{FieldManager: inventory.FieldManager})
		}
		return err
	})
	return before, err
}

// readLedger returns the entries, oldest first. One that does not parse is left alone, and so are its Secrets.
func (s *Store) readLedger(ctx context.Context) (ledger *corev1.ConfigMap, entries []ledgerEntry, err error) {
	ledger, err = s.core.ConfigMaps(s.namespace).Get(ctx, ledgerName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		ledger = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: ledgerName}}
	} else if err != nil {
		return nil, nil, err
	}
	if ledger.Data == nil {
		ledger.Data = map[string]string{}
	}
	for snapshot, text := range ledger.Data {
		if entry := (ledgerEntry{Snapshot: snapshot}); json.Unmarshal([]byte(text), &entry) == nil && !entry.Time.IsZero() {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b ledgerEntry) int { return a.Time.Compare(b.Time) })
	return ledger, entries, nil
}
