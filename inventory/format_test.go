package inventory

import (
	"bytes"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	k8svalidation "k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
)

// sample uses every field of the format.
func sample() *Inventory {
	return &Inventory{
		Owner:   Owner{Namespace: "crdsync-system", Source: "widgets"},
		Ready:   Revision{Locator: "oci://example.com/widgets", Version: "1.2.0", ID: "1.2.0@sha256:0a", Fingerprint: "f1"},
		Attempt: &Revision{Locator: "oci://example.com/widgets", Version: "1.3.0", ID: "1.3.0@sha256:0b", Fingerprint: "f2"},
		CRDs: map[string]Entry{
			"widgets.example.com": {UID: "u1", Generation: 2, Digest: "sha256:01", Metadata: "m1", Notes: []Note{{Code: report.UnknownField, Message: "Left out a key."}}},
			"gadgets.example.com": {UID: "u2", Departure: &Departure{Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Revision: "1.2.0@sha256:0a", Count: 1}},
		},
		Shared: map[string]Entry{"gizmos.example.com": {UID: "u3", Generation: 1, Digest: "sha256:02", OwnerDigest: "sha256:03"}},
		Report: report.Source{
			Name: "widgets", Version: "1.3.0", InstalledVersion: "1.2.0", Revision: "1.3.0@sha256:0b", State: report.Failed, Error: "timed out",
			CRDs: []report.CRD{{Name: "widgets.example.com", Action: report.Update}},
			Findings: []report.Finding{
				{Code: report.DataLoss, Allowed: true, CRD: "widgets.example.com", Message: "A value is dropped.", Count: 1, Objects: []string{"shop/one"}},
			},
		},
		Intact: true,
	}
}

// formatOne is as the first release wrote it. It never changes.
func formatOne(tb testing.TB) *corev1.ConfigMap {
	tb.Helper()
	var cm corev1.ConfigMap
	data, err := os.ReadFile("testdata/format-1.yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(data, &cm)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return &cm
}

func TestFormatOneOpensWhole(t *testing.T) {
	got, err := decode(formatOne(t))
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(sample(), got, cmpopts.IgnoreUnexported(Inventory{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAGateCanReadWhichOlderVersionIsReady(t *testing.T) {
	cm, keptNewer := formatOne(t), []report.Finding{{Code: report.KeptNewer}}
	for _, save := range []struct {
		report report.Source
		want   string
	}{
		{report.Source{State: report.Ready, Version: "1.1.0", Findings: keptNewer}, "1.1.0"},
		{report.Source{State: report.Blocked, Version: "2.0.0"}, "1.1.0"},
		{report.Source{State: report.Ready, Version: "1.2.0"}, ""},
	} {
		inv, err := decode(cm)
		if err != nil {
			t.Fatal(err)
		}
		inv.Report = save.report
		if cm, err = encode(inv); err != nil {
			t.Fatal(err)
		}
		if got := cm.Annotations[keptNewerAnnotation]; got != save.want {
			t.Errorf("after %+v the annotation is %q; want %q", save.report, got, save.want)
		}
	}
}

func TestTheReleaseIsRecordedUntilTheSourceStopsFollowing(t *testing.T) {
	cm := formatOne(t)
	for _, release := range []string{"shop/widgets", ""} {
		inv, err := decode(cm)
		if err != nil {
			t.Fatal(err)
		}
		inv.Release = release
		if cm, err = encode(inv); err != nil {
			t.Fatal(err)
		}
		if again, err := decode(cm); err != nil || !again.Intact || again.Release != release {
			t.Errorf("got %+v, %v; want it intact with the release %q", again, err, release)
		}
	}
}

func TestLongestNamesFitTheLabel(t *testing.T) {
	inv := empty(Owner{Namespace: strings.Repeat("n", 63), Source: strings.Repeat("s", 63)})
	cm, err := encode(inv)
	if err != nil {
		t.Fatal(err)
	}
	if problems := k8svalidation.IsValidLabelValue(cm.Labels[inventoryLabel]); len(problems) > 0 {
		t.Error(problems)
	}
	if again, err := decode(cm); err != nil || !again.Intact {
		t.Errorf("got %+v, %v", again, err)
	}
}

func FuzzDecode(f *testing.F) {
	const widgets = "_widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition"
	seed := formatOne(f)
	f.Add(widgets, seed.Data[widgets], seed.Annotations[attemptAnnotation], seed.BinaryData[sharedKey], seed.BinaryData[reportKey])
	f.Add("_", "null", "null", []byte("null"), []byte{0x1f, 0x8b})
	f.Fuzz(func(t *testing.T, key, entry, attempt string, shared, lastReport []byte) {
		cm := seed.DeepCopy()
		cm.Data[key], cm.Annotations[attemptAnnotation], cm.BinaryData[sharedKey], cm.BinaryData[reportKey] = entry, attempt, shared, lastReport
		inv, err := decode(cm)
		if err != nil {
			t.Fatalf("damage has to be rebuilt, not refused: %v", err)
		}
		if inv.Intact && (!maps.Equal(cm.Data, seed.Data) || !bytes.Equal(shared, seed.BinaryData[sharedKey])) {
			t.Error("changed entries passed for intact")
		}
		if !inv.Intact && inv.Ready.Fingerprint != "" {
			t.Error("a damaged inventory could skip a render")
		}
		rewritten, err := encode(inv)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := decode(rewritten); err != nil || !again.Intact {
			t.Errorf("what was written does not open: %v", err)
		}
	})
}
