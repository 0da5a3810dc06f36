package admission

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
)

// A review has a CRD twice, and the API server takes no request over 3 MiB.
const largestReview config.Size = 16 << 20

// request is what matters here of an AdmissionRequest. Decoding its objects with it saves a pass over them.
type request[T any] struct {
	UID         types.UID                   `json:"uid"`
	Resource    metav1.GroupVersionResource `json:"resource"`
	SubResource string                      `json:"subResource"`
	Operation   admissionv1.Operation       `json:"operation"`
	UserInfo    struct {
		Username string `json:"username"`
	} `json:"userInfo"`
	Object    *T   `json:"object"`
	OldObject *T   `json:"oldObject"`
	DryRun    bool `json:"dryRun"`
	Options   struct {
		FieldManager string `json:"fieldManager"`
	} `json:"options"`
}

// inOnePass decodes the schemas of lists and maps in place. Their own methods read all that is below them once more
// at each level, and the writer of a CRD waits for that.
var inOnePass = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, items *apiextensionsv1.JSONSchemaPropsOrArray) error {
		if decoder.PeekKind() != '{' {
			return errors.ErrUnsupported
		}
		return json.UnmarshalDecode(decoder, &items.Schema)
	}),
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, values *apiextensionsv1.JSONSchemaPropsOrBool) error {
		if decoder.PeekKind() != '{' {
			return errors.ErrUnsupported
		}
		values.Allows = true
		return json.UnmarshalDecode(decoder, &values.Schema)
	}),
)))

func decode[T any](body io.Reader) (*request[T], error) {
	data, err := io.ReadAll(io.LimitReader(body, int64(largestReview)+1))
	if err != nil {
		return nil, fmt.Errorf("reading the review: %w", err)
	}
	if len(data) > int(largestReview) {
		return nil, fmt.Errorf("the review is larger than %s", largestReview)
	}
	var review struct {
		Request *request[T] `json:"request"`
	}
	// The decoder's error can quote a release's values.
	if json.Unmarshal(data, &review, inOnePass) != nil || review.Request == nil {
		return nil, errors.New("the review does not hold the kind of object that this path takes; check the webhook's rules")
	}
	return review.Request, nil
}
