package oracle

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// state is one object as each served version shows it.
type state map[string]*unstructured.Unstructured

// look returns the state of each object, by name.
func (tw twin) look(versions []string) (map[string]state, error) {
	states := map[string]state{}
	for _, version := range versions {
		list, err := tw.through(version).List(tw.Context(), metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing %s as %s: %w", tw.crd.Kind, version, err)
		}
		for _, item := range list.Items {
			if states[item.GetName()] == nil {
				states[item.GetName()] = state{}
			}
			states[item.GetName()][version] = &item
		}
	}
	return states, nil
}

// facts returns "PATH" for each list or map in a spec and status, and "PATH=VALUE" for each scalar.
// A path has no indexes, since values are unique, and the renamed field has one name.
func facts(content object) sets.Set[string] {
	found := sets.New[string]()
	for _, part := range []string{"spec", "status"} {
		addFacts(found, part, content[part])
	}
	return found
}

func addFacts(found sets.Set[string], path string, value any) {
	path = strings.Replace(path, "spec.z", "spec.a", 1)
	switch value := value.(type) {
	case nil:
	case object:
		found.Insert(path)
		for key, field := range value {
			addFacts(found, path+"."+key, field)
		}
	case []any:
		found.Insert(path)
		for _, item := range value {
			addFacts(found, path+"[]", item)
		}
	default:
		found.Insert(fmt.Sprint(path, "=", value))
	}
}

func (s state) facts() sets.Set[string] {
	all := sets.New[string]()
	for _, view := range s {
		all = all.Union(facts(view.Object))
	}
	return all
}

// traces reports whether managedFields tell of a client. No check can know of one that they do not,
// as after a write whose entries the server could not convert, and dropped.
func (s state) traces(c client) bool {
	return slices.ContainsFunc(s[c.version].GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == c.manager })
}

// held returns a client with only the content that the object has. No check can know of the rest.
func (s state) held(c client) client {
	has, content := facts(s[c.version].Object), object{}
	for part, value := range c.content {
		if kept := among(has, part, value); kept != nil {
			content[part] = kept
		}
	}
	c.content = content
	return c
}

// among returns what is left of a value without the parts that are not among the facts, or nil.
func among(has sets.Set[string], path string, value any) any {
	own := sets.New[string]()
	if addFacts(own, path, value); has.IsSuperset(own) {
		return value
	}
	switch value := value.(type) {
	case object:
		kept := object{}
		for key, field := range value {
			if field = among(has, path+"."+key, field); field != nil {
				kept[key] = field
			}
		}
		if len(kept) > 0 {
			return kept
		}
	case []any:
		var kept []any
		for _, item := range value {
			if item = among(has, path+"[]", item); item != nil {
				kept = append(kept, item)
			}
		}
		if len(kept) > 0 {
			return kept
		}
	}
	return nil
}

func isUsersValue(fact string) bool {
	return strings.HasPrefix(fact, "spec.") && strings.Contains(fact, "=") && !strings.Contains(fact, "=preset")
}

// owners returns "MANAGER owns FACT" for each of the given facts that is a user's value.
func (s state) owners(of sets.Set[string]) sets.Set[string] {
	owned := sets.New[string]()
	for version, view := range s {
		for _, entry := range view.GetManagedFields() {
			own := view
			if entryVersion := strings.Split(entry.APIVersion, "/")[1]; s[entryVersion] != nil && entryVersion != version {
				continue
			} else if s[entryVersion] == nil {
				own = view.DeepCopy()
				if spec, ok := own.Object["spec"].(object); ok && strings.Contains(string(entry.FieldsV1.GetRawBytes()), `"f:z"`) {
					_ = convert(spec, "v2")
				} else if ok {
					_ = convert(spec, "v1")
				}
			}
			var fields object
			_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The server wrote it.
			found := sets.New[string]()
			if spec, ok := fields["f:spec"].(object); ok && len(spec) > 0 {
				addOwned(found, "spec", own.Object["spec"], spec)
			}
			for fact := range found.Intersection(of) {
				if isUsersValue(fact) {
					owned.Insert(entry.Manager + " owns " + fact)
				}
			}
		}
	}
	return owned
}

// addOwned follows a FieldsV1 tree through a value.
func addOwned(found sets.Set[string], path string, value any, fields object) {
	if len(fields) == 0 {
		addFacts(found, path, value)
	}
	parent, _ := value.(object)
	items, _ := value.([]any)
	for key, below := range fields {
		sort, text, _ := strings.Cut(key, ":")
		var selector any
		_ = json.Unmarshal([]byte(text), &selector) // A field's name is no JSON.
		at := slices.IndexFunc(items, func(item any) bool {
			if keyed, ok := item.(object); ok {
				item = object{"name": keyed["name"]}
			}
			return reflect.DeepEqual(item, selector)
		})
		if sort == "f" {
			addOwned(found, path+"."+text, parent[text], below.(object))
		} else if at >= 0 {
			addOwned(found, path+"[]", items[at], below.(object))
		}
	}
}
