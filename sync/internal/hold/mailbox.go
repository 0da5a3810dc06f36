package hold

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/inventory"
)

const (
	// No request waits longer than this for its answer.
	longestQuestion = 30 * time.Second
	// A question this old was left by a replica that was killed.
	abandonedAfter = 10 * time.Minute
)

// Mailbox is the ConfigMap through which any replica has the leader sync a source. A question is a key
// SOURCE.TIME.RANDOM without a value. The leader fills in the Answer, and the asker removes the key.
type Mailbox struct {
	configMaps corev1client.ConfigMapInterface
	changes    cache.ListerWatcher
	store      *inventory.Store
	name       string
}

// NewMailbox returns the Mailbox in the inventories' namespace. It makes no request.
func NewMailbox(restConfig *rest.Config, namespace string) (*Mailbox, error) {
	core, err := corev1client.NewForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	store, err := inventory.NewStore(restConfig, namespace)
	return &Mailbox{
		configMaps: core.ConfigMaps(namespace), store: store, name: namespace + "/" + kube.HoldsName,
		changes: cache.NewListWatchFromClient(core.RESTClient(), "configmaps", namespace, fields.OneTermEqualSelector("metadata.name", kube.HoldsName)),
	}, err
}

// Ask returns how a source stands after a poll that begins now.
func (m *Mailbox) Ask(ctx context.Context, source string) (*Answer, error) {
	key := fmt.Sprintf("%s.%d.%s", source, time.Now().Unix(), rand.String(5))
	if err := m.post(ctx, key); err != nil {
		return nil, fmt.Errorf(`writing the ConfigMap %s: %w; "crdsync rbac" prints the rights that it needs`, m.name, err)
	}
	defer func() { go m.remove(context.WithoutCancel(ctx), key) }()
	var answer Answer
	_, err := watchtools.UntilWithSync(ctx, m.changes, &corev1.ConfigMap{}, nil, func(event watch.Event) (bool, error) {
		configMap, ok := event.Object.(*corev1.ConfigMap)
		return ok && json.Unmarshal([]byte(configMap.Data[key]), &answer) == nil, nil
	})
	if err != nil {
		return nil, ErrNoAnswer
	}
	return &answer, nil
}

func (m *Mailbox) post(ctx context.Context, key string) error {
	question := fmt.Sprintf(`{"data":{%q:""}}`, key)
	if err := m.patch(ctx, types.MergePatchType, question); !apierrors.IsNotFound(err) {
		return err
	}
	create := func() error {
		_, err := m.configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: kube.HoldsName}}, metav1.CreateOptions{FieldManager: inventory.FieldManager})
		return err
	}
	err := create()
	if apierrors.IsNotFound(err) && m.store.EnsureNamespace(ctx) == nil {
		err = create()
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return m.patch(ctx, types.MergePatchType, question)
}

// remove may fail: the leader removes what is left behind.
func (m *Mailbox) remove(ctx context.Context, key string) {
	ctx, cancel := context.WithTimeout(ctx, longestQuestion)
	defer cancel()
	_ = m.patch(ctx, types.MergePatchType, fmt.Sprintf(`{"data":{%q:null}}`, key))
}

func (m *Mailbox) patch(ctx context.Context, patchType types.PatchType, body string) error {
	_, err := m.configMaps.Patch(ctx, kube.HoldsName, patchType, []byte(body), metav1.PatchOptions{FieldManager: inventory.FieldManager})
	return err
}

// Serve answers each question once. It returns when ctx is done and all work has stopped.
func (m *Mailbox) Serve(ctx context.Context, refresh func(ctx context.Context, source string) (Answer, error)) {
	var (
		answering sync.WaitGroup
		seen      map[string]string
	)
	defer answering.Wait()
	_, _ = watchtools.UntilWithSync(ctx, m.changes, &corev1.ConfigMap{}, nil, func(event watch.Event) (bool, error) {
		configMap, ok := event.Object.(*corev1.ConfigMap)
		if !ok || event.Type == watch.Deleted {
			return false, nil
		}
		for key, value := range configMap.Data {
			_, isKnown := seen[key]
			switch source, askedAt := parseQuestion(key); {
			case time.Since(askedAt) > abandonedAfter:
				m.remove(ctx, key)
			case value == "" && !isKnown:
				answering.Go(func() { m.answer(ctx, key, func(ctx context.Context) (Answer, error) { return refresh(ctx, source) }) })
			}
		}
		seen = configMap.Data
		return false, nil
	})
}

func parseQuestion(key string) (source string, askedAt time.Time) {
	source, rest, _ := strings.Cut(key, ".")
	seconds, _, _ := strings.Cut(rest, ".")
	unix, _ := strconv.ParseInt(seconds, 10, 64) // A key that is no question counts as abandoned.
	return source, time.Unix(unix, 0)
}

// answer may fail: the asker then goes by the inventory.
func (m *Mailbox) answer(ctx context.Context, key string, find func(context.Context) (Answer, error)) {
	ctx, cancel := context.WithTimeout(ctx, longestQuestion)
	defer cancel()
	answer, err := find(ctx)
	if err != nil {
		return
	}
	text, _ := json.Marshal(answer)
	// Unlike a merge, this does not bring back a question that has been removed.
	body, _ := json.Marshal([]map[string]string{{"op": "replace", "path": "/data/" + key, "value": string(text)}})
	_ = m.patch(ctx, types.JSONPatchType, string(body))
}
