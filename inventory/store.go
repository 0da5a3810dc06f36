package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/report"
)

// FieldManager is the name under which crdsync writes.
const FieldManager = "crdsync"

// ErrOvertaken means that an inventory changed after it was read.
var ErrOvertaken = errors.New("another sync of this source overtook this one; run one at a time, and sync again to be sure of the revision")

// Store reads and writes the inventories in one namespace.
type Store struct {
	core      corev1client.CoreV1Interface
	namespace string
}

// NewStore returns the Store for a namespace, which need not exist yet.
func NewStore(config *rest.Config, namespace string) (*Store, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	return &Store{core: core, namespace: namespace}, nil
}

// Get returns a source's inventory, or an empty one if it has none.
func (s *Store) Get(ctx context.Context, source string) (*Inventory, error) {
	cm, err := s.core.ConfigMaps(s.namespace).Get(ctx, namePrefix+source, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return empty(Owner{Namespace: s.namespace, Source: source}), nil
	}
	if err != nil {
		return nil, s.failure("reading", source, err)
	}
	return decode(cm)
}

// List returns every inventory, by name. One that this release may not read is
// given as Unreadable.
func (s *Store) List(ctx context.Context) (inventories []*Inventory, unreadable []Unreadable, err error) {
	list, err := s.core.ConfigMaps(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: inventoryLabel})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the inventories in %s: %w", s.namespace, err)
	}
	for i := range list.Items {
		cm := &list.Items[i]
		source, ours := strings.CutPrefix(cm.Name, namePrefix)
		if !ours || cm.Labels[inventoryLabel] != (Owner{s.namespace, source}).labelValue() {
			continue
		}
		if inv, err := decode(cm); err != nil {
			unreadable = append(unreadable, Unreadable{Source: source, Err: err})
		} else {
			inventories = append(inventories, inv)
		}
	}
	return inventories, unreadable, nil
}

// Unreadable is an inventory in a newer format.
type Unreadable struct {
	Source string
	Err    error
}

// Save writes the inventory unless the cluster holds just that already. It
// returns ErrOvertaken if someone else wrote it since it was read.
func (s *Store) Save(ctx context.Context, inv *Inventory) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		cm, err := encode(inv)
		if err != nil || sameContent(inv.stored, cm) {
			return err
		}
		saved, err := s.write(ctx, cm)
		switch {
		case err == nil:
			inv.stored = saved
		case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
			current, err := s.reread(ctx, inv)
			if err != nil {
				return err
			}
			inv.stored = current
		}
		return err
	})
	if err != nil && !errors.Is(err, ErrOvertaken) {
		return s.failure("writing", inv.Owner.Source, err)
	}
	return err
}

// Verify returns ErrOvertaken if the inventory is no longer as it was last read
// or saved. A label or annotation that someone else added does not count.
func (s *Store) Verify(ctx context.Context, inv *Inventory) error {
	_, err := s.reread(ctx, inv)
	return err
}

func (s *Store) reread(ctx context.Context, inv *Inventory) (*corev1.ConfigMap, error) {
	current, err := s.Get(ctx, inv.Owner.Source)
	if err != nil {
		return nil, err
	}
	if !sameContent(inv.stored, current.stored) {
		return nil, ErrOvertaken
	}
	return current.stored, nil
}

// Delete removes the inventory, and nothing that it lists.
func (s *Store) Delete(ctx context.Context, inv *Inventory) error {
	if inv.stored == nil {
		return nil
	}
	err := s.core.ConfigMaps(s.namespace).Delete(ctx, inv.stored.Name, *metav1.NewPreconditionDeleteOptions(string(inv.stored.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return s.failure("deleting", inv.Owner.Source, err)
	}
	inv.stored = nil
	return nil
}

// EnsureNamespace creates the inventory's namespace if it is missing.
func (s *Store) EnsureNamespace(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	_, err := s.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: FieldManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the namespace %s: %w; create it, or name another with --inventory-namespace", s.namespace, err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, cm *corev1.ConfigMap) (*corev1.ConfigMap, error) {
	configMaps := s.core.ConfigMaps(s.namespace)
	if cm.ResourceVersion != "" {
		return configMaps.Update(ctx, cm, metav1.UpdateOptions{FieldManager: FieldManager})
	}
	saved, err := configMaps.Create(ctx, cm, metav1.CreateOptions{FieldManager: FieldManager})
	if !apierrors.IsNotFound(err) {
		return saved, err
	}
	if err := s.EnsureNamespace(ctx); err != nil {
		return nil, err
	}
	return configMaps.Create(ctx, cm, metav1.CreateOptions{FieldManager: FieldManager})
}

func (s *Store) failure(doing, source string, err error) error {
	hint := ""
	switch {
	case apierrors.IsForbidden(err):
		hint = `; "crdsync rbac" prints the rights that it needs`
	case apierrors.HasStatusCause(err, metav1.CauseTypeTooLong), apierrors.IsRequestEntityTooLargeError(err):
		hint = "; split the source in two with include and exclude"
	}
	return fmt.Errorf("%s the inventory %s/%s%s: %w%s", doing, s.namespace, namePrefix, source, err, hint)
}

func sameContent(a, b *corev1.ConfigMap) bool {
	if a == nil || b == nil {
		return a == b
	}
	for _, key := range []string{
		formatAnnotation, stateAnnotation, versionAnnotation, chartVersionAnnotation, revisionAnnotation,
		locatorAnnotation, pathAnnotation, fingerprintAnnotation, attemptAnnotation, attemptBeganAnnotation, releaseAnnotation,
	} {
		if a.Annotations[key] != b.Annotations[key] {
			return false
		}
	}
	return maps.Equal(a.Data, b.Data) && maps.EqualFunc(a.BinaryData, b.BinaryData, bytes.Equal)
}

// Status returns the last report of every source that has an inventory, by name.
func (s *Store) Status(ctx context.Context) (report.Report, error) {
	inventories, unreadable, err := s.List(ctx)
	var status report.Report
	for _, inv := range inventories {
		source := inv.Report
		if !inv.Intact {
			source.Error = "the inventory is damaged; the next sync rebuilds it from the marks on the CRDs"
		}
		// A run that failed before it could plan has no actions, and the CRDs are still there.
		if len(source.CRDs) == 0 {
			for _, name := range slices.Sorted(maps.Keys(inv.CRDs)) {
				source.CRDs = append(source.CRDs, report.CRD{Name: name, Action: report.Unchanged})
			}
		}
		status.Sources = append(status.Sources, source)
		// A release that has no CRDs, or is not followed, leaves no inventory to count.
		if inv.Release != "" && source.State == report.Failed {
			status.Releases.Add(report.Releases{Found: 1, Failed: 1})
		} else if inv.Release != "" && source.State != report.Suspended {
			status.Releases.Add(report.Releases{Found: 1, Checked: 1})
		}
	}
	for _, u := range unreadable {
		status.Sources = append(status.Sources, report.Source{Name: u.Source, State: report.Failed, Error: u.Err.Error()})
	}
	slices.SortFunc(status.Sources, func(a, b report.Source) int { return strings.Compare(a.Name, b.Name) })
	return status, err
}

// Reference points at the inventory's ConfigMap, for Events.
func (inv *Inventory) Reference() corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: inv.Owner.Namespace, Name: namePrefix + inv.Owner.Source}
	if inv.stored != nil {
		ref.UID = inv.stored.UID
	}
	return ref
}
