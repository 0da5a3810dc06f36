package inventory

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/cli-utils/pkg/object"

	"github.com/crdsync/crdsync/report"
)

// The stored format. docs/architecture.md describes it; whatever a release has
// written, every later one has to read.
const (
	format     = "1"
	namePrefix = "crdsync-"

	inventoryLabel = "cli-utils.sigs.k8s.io/inventory-id"

	formatAnnotation       = "crdsync.dev/format"
	stateAnnotation        = "crdsync.dev/state"
	versionAnnotation      = "crdsync.dev/version"
	chartVersionAnnotation = "crdsync.dev/chart-version"
	revisionAnnotation     = "crdsync.dev/revision"
	locatorAnnotation      = "crdsync.dev/locator"
	pathAnnotation         = "crdsync.dev/path"
	fingerprintAnnotation  = "crdsync.dev/fingerprint"
	attemptAnnotation      = "crdsync.dev/attempt"
	attemptBeganAnnotation = "crdsync.dev/attempt-began"
	releaseAnnotation      = "crdsync.dev/release"
	// keptNewerAnnotation is only for gates, which cannot read the report.
	keptNewerAnnotation = "crdsync.dev/kept-newer-than"

	reportKey    = "report.json.gz"
	sharedKey    = "shared.json"
	incidentsKey = "incidents.json"
	threatsKey   = "threats.json"
	checksumKey  = "checksum"

	// A report on thousands of CRDs is a few megabytes.
	maxReportSize = 64 << 20
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// labelValue is the ID, shortened if a label cannot hold it.
func (o Owner) labelValue() string {
	id := o.ID()
	if len(id) <= validation.LabelValueMaxLength {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s-%x", id[:validation.LabelValueMaxLength-17], sum[:8])
}

func empty(owner Owner) *Inventory {
	return &Inventory{
		Owner:  owner,
		CRDs:   map[string]Entry{},
		Shared: map[string]Entry{},
		Report: report.Source{Name: owner.Source},
	}
}

// encode returns the ConfigMap to store, with whatever others added to its metadata.
func encode(inv *Inventory) (*corev1.ConfigMap, error) {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: inv.Owner.Namespace, Name: namePrefix + inv.Owner.Source}}
	if inv.stored != nil {
		inv.stored.ObjectMeta.DeepCopyInto(&cm.ObjectMeta)
	}
	metav1.SetMetaDataLabel(&cm.ObjectMeta, inventoryLabel, inv.Owner.labelValue())
	for key, value := range map[string]string{
		formatAnnotation:      format,
		stateAnnotation:       string(inv.Report.State),
		versionAnnotation:     inv.Ready.Version,
		revisionAnnotation:    inv.Ready.ID,
		locatorAnnotation:     inv.Ready.Locator,
		fingerprintAnnotation: inv.Ready.Fingerprint,
	} {
		metav1.SetMetaDataAnnotation(&cm.ObjectMeta, key, value)
	}
	delete(cm.Annotations, attemptAnnotation)
	delete(cm.Annotations, attemptBeganAnnotation)
	for key, value := range map[string]string{pathAnnotation: inv.Ready.Path, chartVersionAnnotation: inv.Ready.ChartVersion, releaseAnnotation: inv.Release} {
		delete(cm.Annotations, key)
		if value != "" {
			cm.Annotations[key] = value
		}
	}

	if inv.Report.State == report.Ready {
		delete(cm.Annotations, keptNewerAnnotation)
		if slices.ContainsFunc(inv.Report.Findings, func(f report.Finding) bool { return f.Code == report.KeptNewer }) {
			cm.Annotations[keptNewerAnnotation] = inv.Report.Version
		}
	}

	var errs []error
	marshal := func(value any) []byte {
		data, err := json.Marshal(value)
		errs = append(errs, err)
		return data
	}
	if inv.Attempt != nil {
		cm.Annotations[attemptAnnotation] = string(marshal(inv.Attempt))
		if !inv.AttemptBegan.IsZero() {
			cm.Annotations[attemptBeganAnnotation] = inv.AttemptBegan.UTC().Format(time.RFC3339)
		}
	}
	cm.Data = make(map[string]string, len(inv.CRDs))
	for name, entry := range inv.CRDs {
		cm.Data[object.ObjMetadata{GroupKind: crdKind, Name: name}.String()] = string(marshal(entry))
	}
	var compressed bytes.Buffer
	zw := gzip.NewWriter(&compressed)
	_, err := zw.Write(marshal(inv.Report.Brief()))
	errs = append(errs, err, zw.Close())

	cm.BinaryData = map[string][]byte{reportKey: compressed.Bytes(), sharedKey: marshal(inv.Shared)}
	if len(inv.Incidents) > 0 {
		incidents := slices.Clone(inv.Incidents)
		for i := range incidents {
			incidents[i].Finding.Affected = nil
		}
		cm.BinaryData[incidentsKey] = marshal(incidents)
	}
	if len(inv.Threats) > 0 {
		cm.BinaryData[threatsKey] = marshal(inv.Threats)
	}
	cm.BinaryData[checksumKey] = checksum(cm)
	return cm, errors.Join(errs...)
}

// checksum exposes a lost entry, which would otherwise read as a CRD that the
// Ready revision does not ship.
func checksum(cm *corev1.ConfigMap) []byte {
	h := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(cm.Data)) {
		fmt.Fprintf(h, "%s=%s\n", key, cm.Data[key])
	}
	h.Write(cm.BinaryData[sharedKey])
	return fmt.Appendf(nil, "sha256:%x", h.Sum(nil))
}

// decode fails only for a ConfigMap that must be left alone. A damaged one
// gives an inventory that is not Intact.
func decode(cm *corev1.ConfigMap) (*Inventory, error) {
	inv := empty(Owner{Namespace: cm.Namespace, Source: strings.TrimPrefix(cm.Name, namePrefix)})
	if cm.Labels[inventoryLabel] != inv.Owner.labelValue() {
		return nil, fmt.Errorf("ConfigMap %s/%s is not a crdsync inventory: it lacks the label %s=%s; rename the source, or move that ConfigMap",
			cm.Namespace, cm.Name, inventoryLabel, inv.Owner.labelValue())
	}
	if found := cm.Annotations[formatAnnotation]; found != "" && found != format {
		return nil, fmt.Errorf("inventory %s/%s has format %q, and this crdsync reads format %s; upgrade crdsync", cm.Namespace, cm.Name, found, format)
	}
	inv.stored, inv.Release = cm, cm.Annotations[releaseAnnotation]
	inv.Ready = Revision{
		Locator:      cm.Annotations[locatorAnnotation],
		Path:         cm.Annotations[pathAnnotation],
		Version:      cm.Annotations[versionAnnotation],
		ChartVersion: cm.Annotations[chartVersionAnnotation],
		ID:           cm.Annotations[revisionAnnotation],
		Fingerprint:  cm.Annotations[fingerprintAnnotation],
	}
	inv.Intact = errors.Join(inv.decodeAttempt(cm), inv.decodeEntries(cm), inv.decodeReport(cm),
		decodeIfPresent(cm, incidentsKey, &inv.Incidents), decodeIfPresent(cm, threatsKey, &inv.Threats)) == nil &&
		cm.Annotations[formatAnnotation] == format && metav1.HasAnnotation(cm.ObjectMeta, versionAnnotation) &&
		bytes.Equal(cm.BinaryData[checksumKey], checksum(cm))
	inv.Report.Name, inv.Report.State, inv.Report.InstalledVersion = inv.Owner.Source, report.State(cm.Annotations[stateAnnotation]), inv.Ready.Version
	if !inv.Intact {
		inv.Ready.Fingerprint = ""
		inv.Shared = map[string]Entry{}
		for name := range inv.CRDs {
			inv.CRDs[name] = Entry{}
		}
	}
	return inv, nil
}

func (inv *Inventory) decodeAttempt(cm *corev1.ConfigMap) error {
	text, ok := cm.Annotations[attemptAnnotation]
	if !ok {
		return nil
	}
	inv.Attempt = &Revision{}
	inv.AttemptBegan, _ = time.Parse(time.RFC3339, cm.Annotations[attemptBeganAnnotation]) // An earlier release did not set it.
	return json.Unmarshal([]byte(text), inv.Attempt)
}

func (inv *Inventory) decodeEntries(cm *corev1.ConfigMap) error {
	var errs []error
	for key, value := range cm.Data {
		id, err := object.ParseObjMetadata(key)
		if err != nil || id.GroupKind != crdKind {
			errs = append(errs, fmt.Errorf("%q is not the id of a CRD", key))
			continue
		}
		var entry Entry
		errs = append(errs, json.Unmarshal([]byte(value), &entry))
		inv.CRDs[id.Name] = entry
	}
	var shared map[string]Entry
	errs = append(errs, json.Unmarshal(cm.BinaryData[sharedKey], &shared))
	maps.Copy(inv.Shared, shared)
	return errors.Join(errs...)
}

func decodeIfPresent[T any](cm *corev1.ConfigMap, key string, into *T) error {
	data, ok := cm.BinaryData[key]
	if !ok {
		return nil
	}
	return json.Unmarshal(data, into)
}

func (inv *Inventory) decodeReport(cm *corev1.ConfigMap) error {
	zr, err := gzip.NewReader(bytes.NewReader(cm.BinaryData[reportKey]))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(zr, maxReportSize))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &inv.Report)
}
