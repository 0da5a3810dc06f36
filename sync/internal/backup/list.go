package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/report"
)

var errCutShort = errors.New("it is incomplete: its sync was stopped before it wrote the CRD, or some of its Secrets were deleted")

// Backup is one that is in the cluster.
type Backup struct {
	report.Backup
	// snapshots are those that open, by CRD and newest first.
	snapshots map[string][]header
}

// Damage says which of its parts cannot be opened.
func (b Backup) Damage() error {
	var failures []error
	for _, crd := range b.CRDs {
		if crd.Error != "" {
			failures = append(failures, fmt.Errorf("the backup %s cannot be opened%s: %s", b.ID, strings.TrimSuffix(" for "+crd.Name, " for "), crd.Error))
		}
	}
	return errors.Join(failures...)
}

// List returns the backups of a source, or of all if that is empty, oldest first. It reads no object.
func (s *Store) List(ctx context.Context, source string) ([]Backup, error) {
	list, err := s.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: sourceLabel})
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; the daemon's role may not read backups, so use a kubeconfig that may get and list Secrets there", err)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the backups in %s: %w", s.namespace, err)
	}
	byID := map[string][]metav1.PartialObjectMetadata{}
	for _, secret := range list.Items {
		if id := secret.Labels[idLabel]; id != "" && (source == "" || secret.Labels[sourceLabel] == source) {
			byID[id] = append(byID[id], secret)
		}
	}
	var backups []Backup
	for _, secrets := range byID {
		backups = append(backups, describe(secrets))
	}
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.ID, b.ID)) })
	return backups, nil
}

// Find returns the backup of an ID or, if that is empty, the source's latest that got as far as a whole snapshot.
// The rest are the source's other backups.
func (s *Store) Find(ctx context.Context, source, id string) (found Backup, others []string, err error) {
	backups, err := s.List(ctx, source)
	if err != nil {
		return found, nil, err
	}
	if id = strings.ToLower(id); id == "" && len(backups) > 0 {
		id = backups[len(backups)-1].ID
		for _, b := range backups {
			if slices.ContainsFunc(b.CRDs, func(crd report.BackupCRD) bool { return crd.Error != errCutShort.Error() }) {
				id = b.ID
			}
		}
	}
	for _, b := range backups {
		if b.ID == id {
			found = b
		} else {
			others = append(others, b.ID)
		}
	}
	whose := strings.TrimSuffix(" of "+source, " of ")
	switch {
	case len(backups) == 0:
		err = fmt.Errorf(`there is no backup%s in the namespace %s; "crdsync backups" lists each with its source and its ID, which goes after --from or --export`, whose, s.namespace)
	case found.ID == "":
		err = fmt.Errorf("no backup%s has the ID %q%s", whose, id, suggest.DidYouMean(id, others))
	}
	return found, others, err
}

func describe(secrets []metav1.PartialObjectMetadata) Backup {
	first := secrets[0]
	b := Backup{Backup: report.Backup{ID: first.Labels[idLabel], Source: first.Labels[sourceLabel], Time: first.CreationTimestamp.UTC()}, snapshots: map[string][]header{}}
	bySnapshot := map[string][]header{}
	for _, secret := range secrets {
		var head header
		switch found := secret.Annotations[formatAnnotation]; {
		case found != format:
			b.CRDs = []report.BackupCRD{{Paths: []string{}, Error: fmt.Sprintf("it has format %q, and this crdsync reads format %s; upgrade crdsync", found, format)}}
			return b
		case json.Unmarshal([]byte(secret.Annotations[headerAnnotation]), &head) == nil && secret.Name == secretName(head.Snapshot, head.Part):
			bySnapshot[head.Snapshot] = append(bySnapshot[head.Snapshot], head)
		}
	}
	crds := map[string]*report.BackupCRD{}
	for i, heads := range slices.SortedFunc(maps.Values(bySnapshot), func(a, b []header) int { return a[0].Time.Compare(b[0].Time) }) {
		head, err := wholePart(heads)
		if b.Version = head.Version; i == 0 {
			b.Time, b.FormerVersion, b.FormerRevision = head.Time.Truncate(time.Second), head.FormerVersion, head.FormerRevision
		}
		if crds[head.CRD] == nil {
			crds[head.CRD] = &report.BackupCRD{Name: head.CRD, Paths: []string{}, Error: errCutShort.Error()}
		}
		switch crd := crds[head.CRD]; {
		case err == nil:
			b.snapshots[head.CRD] = slices.Insert(b.snapshots[head.CRD], 0, head)
			crd.Objects, crd.Paths = max(crd.Objects, head.Objects), sets.List(sets.New(crd.Paths...).Insert(head.Paths...))
			crd.Error = strings.TrimPrefix(crd.Error, errCutShort.Error()) // An earlier try that was cut short does not matter.
		case !errors.Is(err, errCutShort):
			crd.Error = err.Error()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		b.CRDs = append(b.CRDs, *crds[name])
	}
	b.Expires = b.Time.Add(Lifetime)
	return b
}

// wholePart returns the header of the last part up to which a snapshot opens.
func wholePart(heads []header) (whole header, err error) {
	slices.SortFunc(heads, func(a, b header) int { return cmp.Compare(a.Part, b.Part) })
	whole, err = heads[0], errCutShort
	for i, head := range heads {
		if head.Part != i {
			return whole, fmt.Errorf("its Secret %s is missing", secretName(head.Snapshot, i))
		}
		if head.Part == head.LastPart {
			whole, err = head, nil
		}
	}
	return whole, err
}
