package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/sync/admission"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// slowLists stands between the webhook and the server, and makes the list of a kind take as long as a test wants.
type slowLists struct {
	next  http.RoundTripper
	kind  string
	gate  *sync.RWMutex
	count *atomic.Int32
}

func (s slowLists) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/"+s.kind) && r.URL.Query().Get("limit") == "32" {
		s.count.Add(1)
		s.gate.RLock()
		defer s.gate.RUnlock()
	}
	return s.next.RoundTrip(r)
}

func TestACheckThatOutlastsItsRequest(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	widget, gadget := paintedWidget(e), e.Kind("Gadget").WithFields("size", "colour")
	e.Apply("kubectl", fixture.YAML(gadget))
	var (
		gate  sync.RWMutex
		lists atomic.Int32
	)
	slow := rest.CopyConfig(e.Config)
	slow.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowLists{next, "widgets", &gate, &lists} })
	handler, err := admission.NewHandler(t.Context(), slow, admission.Options{Config: config.Default})
	e.Must(err)
	url, ca := harness.ServeTLS(t, handler.ServeHTTP)
	e.Create("admin", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: slow}, webhooks: [{
  name: crds.crdsync.dev, clientConfig: {url: '%s/crds', caBundle: %s}, timeoutSeconds: 3, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
  rules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE]}]}]}`, url, base64.StdEncoding.EncodeToString(ca)))
	e.AwaitWebhooks()
	try := func(crd fixture.CRD) string {
		_, err := applyCRD(e, crd, metav1.DryRunAll)
		return fmt.Sprint(err)
	}
	awaitAnswer := func(crd fixture.CRD, phrase string) {
		t.Helper()
		e.Eventually("the answer has "+phrase, func() bool {
			answer := try(crd)
			return strings.Contains(answer, phrase) && !strings.Contains(answer, "still checking")
		})
	}
	const admitted = "<nil>"
	harmful, harmless := widget.WithFields("size", "unused"), widget.WithFields("size", "colour")

	t.Log("however many ask, one kind has two checks, and other changes get their turn")
	gate.Lock()
	e.Eventually("both checks are under way", func() bool {
		var asking sync.WaitGroup
		for _, crd := range []fixture.CRD{harmful, harmless, harmful, harmless, harmful, harmless} {
			asking.Go(func() { _ = try(crd) })
		}
		asking.Wait()
		return lists.Load() == 2
	})
	e.Eventually("the answer is that it is still checking", func() bool { return strings.Contains(try(harmless), "still checking "+widget.Name()) })
	for i := range 20 {
		wantText(t, try(widget.WithFields(fmt.Sprint("other", i))), "still checking too many", "Try again")
	}
	awaitAnswer(widget.WithFields("size", "colour", "unused", "added"), admitted)
	awaitAnswer(gadget.WithFields("size"), admitted)

	t.Log("a retry gets the verdict, with no other list")
	gate.Unlock()
	awaitAnswer(harmful, "DataLoss")
	awaitAnswer(harmless, admitted)

	t.Log("the watch keeps a verdict fresh, both ways")
	e.Create("shop", widget.Object("v1", "late", "{unused: no-longer}"))
	awaitAnswer(harmless, e.Namespace+"/late")
	e.Must(e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "late", metav1.DeleteOptions{}))
	awaitAnswer(harmless, admitted)
	e.Patch("operator", widget.Resource("v1"), e.Namespace, "red", "metadata: {labels: {busy: 'yes'}}")
	awaitAnswer(harmful, "DataLoss")
	wantEqual(t, "the lists", lists.Load(), 2)
	unpaint(e)
	awaitAnswer(harmful, admitted)
}
