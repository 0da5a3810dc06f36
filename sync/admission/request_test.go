package admission

import (
	"bytes"
	"math/rand"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	crdfuzzer "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/fuzzer"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/crdsync/crdsync/internal/crdspec"
)

func TestACRDIsDecodedAsKubernetesDecodesIt(t *testing.T) {
	filler := fuzzer.FuzzerFor(fuzzer.MergeFuzzerFuncs(metafuzzer.Funcs, crdfuzzer.Funcs), rand.NewSource(1), scheme.Codecs).MaxDepth(16)
	nested := 0
	for range 200 {
		var (
			internal   apiextensions.CustomResourceDefinition
			sent, want crdspec.CRD
		)
		filler.Fill(&internal)
		if err := apiextensionsv1.Convert_apiextensions_CustomResourceDefinition_To_v1_CustomResourceDefinition(&internal, &sent, nil); err != nil {
			t.Fatal(err)
		}
		data, err := json.Marshal(&sent)
		if err != nil || json.Unmarshal(data, &want) != nil {
			t.Fatalf("%v: %s", err, data)
		}
		if bytes.Contains(data, []byte(`"items":{`)) && bytes.Contains(data, []byte(`"additionalProperties":{`)) {
			nested++
		}
		got, err := decode[crdspec.CRD](bytes.NewBufferString(`{"request":{"object":` + string(data) + `}}`))
		if err != nil {
			t.Fatalf("%v: %s", err, data)
		}
		if diff := cmp.Diff(&want, got.Object); diff != "" {
			t.Fatal(diff)
		}
	}
	if nested == 0 {
		t.Error("no CRD had the schemas of both a list and a map")
	}
}
