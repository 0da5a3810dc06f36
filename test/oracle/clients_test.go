package oracle

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

type object = map[string]any

// client is a manager that writes the same part of one object again and again.
type client struct {
	manager, version string
	// verb is apply, update or patch.
	verb string
	// subresource is status, scale or "".
	subresource string
	content     object
}

// twin is one of the two CRDs of a trial.
type twin struct {
	*harness.Env
	crd fixture.CRD
}

func (tw twin) through(version string) dynamic.ResourceInterface {
	return tw.Dynamic.Resource(tw.crd.Resource(version)).Namespace(tw.Namespace)
}

func (tw twin) manifest(version, name string, content object) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(content)}
	manifest.SetAPIVersion(tw.crd.Group + "/" + version)
	manifest.SetKind(tw.crd.Kind)
	manifest.SetName(name)
	return manifest
}

// write has a client write its content. Whatever its verb, it may be the one to create the object.
func (tw twin) write(c client, name string, creates bool, dryRun ...string) (written *unstructured.Unstructured, err error) {
	ctx, objects := tw.Context(), tw.through(c.version)
	var subresource []string
	if c.subresource != "" {
		subresource = []string{c.subresource}
	}
	switch {
	case c.verb == "apply":
		written, err = objects.Apply(ctx, name, tw.manifest(c.version, name, c.content), metav1.ApplyOptions{FieldManager: c.manager, Force: true, DryRun: dryRun}, subresource...)
	case creates:
		written, err = objects.Create(ctx, tw.manifest(c.version, name, c.content), metav1.CreateOptions{FieldManager: c.manager, DryRun: dryRun})
	case c.verb == "patch":
		body, _ := json.Marshal(c.content)
		written, err = objects.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: c.manager, DryRun: dryRun}, subresource...)
	default:
		var current *unstructured.Unstructured
		if current, err = objects.Get(ctx, name, metav1.GetOptions{}); err == nil {
			overlay(current.Object, runtime.DeepCopyJSON(c.content))
			written, err = objects.Update(ctx, current, metav1.UpdateOptions{FieldManager: c.manager, DryRun: dryRun}, subresource...)
		}
	}
	return written, err
}

// tries is write for a caller that needs only the outcome.
func (tw twin) tries(c client, name string, creates bool, dryRun ...string) error {
	_, err := tw.write(c, name, creates, dryRun...)
	return err
}

func overlay(onto, changes object) {
	for key, value := range changes {
		was, wasMap := onto[key].(object)
		if is, isMap := value.(object); wasMap && isMap {
			overlay(was, is)
		} else {
			onto[key] = value
		}
	}
}

// randomClients returns those of one object: managers of its spec, and perhaps a controller and an autoscaler.
func randomClients(v *values, rev *revision) []client {
	storage := rev.version(rev.storage)
	var clients []client
	add := func(manager, field string, value any) *client {
		c := client{manager: manager, version: pick(v.Rand, rev.served()...), verb: pick(v.Rand, "apply", "apply", "update", "patch"), content: object{field: value}}
		if field == "spec" && rev.renames {
			_ = convert(value.(object), c.version)
		}
		clients = append(clients, c)
		return &clients[len(clients)-1]
	}
	for i, part := range share(v.Rand, v.of(storage.spec), storage.spec, 1+v.IntN(3)) {
		if part == nil && i == 0 {
			part = object{}
		}
		if i == 0 && storage.scaleResource {
			part.(object)["replicas"] = int64(8888)
		}
		if part != nil {
			add(fmt.Sprint("manager", i), "spec", part)
		}
	}
	if oneIn(v.Rand, 2) {
		if controller := add("controller", "status", v.of(storage.status)); rev.version(controller.version).statusResource {
			controller.subresource = "status"
		}
	}
	if storage.scaleResource && oneIn(v.Rand, 2) {
		clients = append(clients, client{
			manager: "autoscaler", version: storage.name, verb: "patch", subresource: "scale", content: object{"spec": object{"replicas": int64(9999)}},
		})
	}
	return clients
}

// finalizing is a write that means to leave the content alone.
func finalizing(version, verb, finalizer string) client {
	return client{manager: "finalizer-" + verb, version: version, verb: verb, content: object{"metadata": object{"finalizers": []any{"example.com/" + finalizer}}}}
}
