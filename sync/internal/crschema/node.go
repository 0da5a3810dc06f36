package crschema

import (
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Node is one value of an object, and where it is. Several methods take another form of
// the object, which is the same object after pruning or defaulting.
type Node struct {
	// Parent is nil for the object itself.
	Parent *Node
	Value  any
	Shape  *Shape

	key           string
	index         int
	isItem, inMap bool
}

// Path returns a path like spec.ports[*].name, which discloses no value.
func (n *Node) Path() string {
	switch {
	case n.Parent == nil:
		return ""
	case n.isItem || n.inMap:
		return n.Parent.Path() + crdspec.AnyElement
	}
	return crdspec.FieldPath(n.Parent.Path(), n.key)
}

// Place returns the keys and indexes that lead to the value. Unlike Path, it discloses a map's keys.
func (n *Node) Place() []string {
	switch {
	case n.Parent == nil:
		return nil
	case n.isItem:
		return append(n.Parent.Place(), strconv.Itoa(n.index))
	}
	return append(n.Parent.Place(), n.key)
}

// At returns the value at a Place below the node, or nil.
func (n *Node) At(place []string) *Node {
	for _, step := range place {
		n = n.Child(step)
	}
	return n
}

// Child returns the value at a key or an index of a Place, or nil. The node may be nil too.
func (n *Node) Child(step string) *Node {
	if n == nil {
		return nil
	}
	switch parent := n.Value.(type) {
	case map[string]any:
		if value, ok := parent[step]; ok {
			return n.field(step, value)
		}
	case []any:
		if index, err := strconv.Atoi(step); err == nil && 0 <= index && index < len(parent) {
			return n.item(index, parent[index])
		}
	}
	return nil
}

// InStatus reports whether a path is the status or lies under it.
func InStatus(path string) bool {
	_, ok := crdspec.CutPath(path, "status")
	return ok
}

// EachChild visits the fields, values or items of the node. It leaves out nulls,
// which are no values, and the object's own apiVersion, kind and metadata.
func (n *Node) EachChild(visit func(*Node)) {
	switch parent := n.Value.(type) {
	case map[string]any:
		for key, value := range parent {
			if value != nil && (n.Parent != nil || !crdspec.IsMetaField(key)) {
				visit(n.field(key, value))
			}
		}
	case []any:
		for i, value := range parent {
			if value != nil {
				visit(n.item(i, value))
			}
		}
	}
}

func (n *Node) field(key string, value any) *Node {
	shape, inMap := n.Shape.key(key)
	return &Node{Parent: n, Value: value, Shape: shape, key: key, inMap: inMap}
}

func (n *Node) item(index int, value any) *Node {
	return &Node{Parent: n, Value: value, Shape: n.Shape.items(), index: index, isItem: true}
}

// Walk visits all that lies below the node. It descends where visit returns true.
func (n *Node) Walk(visit func(*Node) bool) {
	n.EachChild(func(child *Node) {
		if visit(child) {
			child.Walk(visit)
		}
	})
}

// EachLeaf visits the values at or below the node that have no children.
func (n *Node) EachLeaf(visit func(*Node)) {
	isLeaf := true
	n.EachChild(func(child *Node) {
		isLeaf = false
		child.EachLeaf(visit)
	})
	if isLeaf {
		visit(n)
	}
}

// EachMissing visits the topmost values below the node that another form of it lacks.
func (n *Node) EachMissing(other any, visit func(*Node)) {
	n.EachChild(func(child *Node) {
		if kept := child.within(other); kept == nil {
			visit(child)
		} else {
			child.EachMissing(kept, visit)
		}
	})
}

// In returns the value that another form of the object has in this place, or nil.
func (n *Node) In(object Object) any {
	if n.Parent == nil {
		return object
	}
	return n.within(n.Parent.In(object))
}

func (n *Node) within(parent any) any {
	if list, ok := parent.([]any); ok && n.isItem && n.index < len(list) {
		return list[n.index]
	}
	if fields, ok := parent.(map[string]any); ok && !n.isItem {
		return fields[n.key]
	}
	return nil
}

// RemoveFrom deletes this field from another form of the object.
func (n *Node) RemoveFrom(object Object) {
	if fields, ok := n.Parent.In(object).(map[string]any); ok {
		delete(fields, n.key)
	}
}

// SetIn puts a value in this place of another form of the object, if that has one there.
func (n *Node) SetIn(object Object, value any) {
	switch parent := n.Parent.In(object).(type) {
	case map[string]any:
		parent[n.key] = value
	case []any:
		parent[n.index] = value
	}
}

// ShapeIn returns what another schema says of this place.
func (n *Node) ShapeIn(schema *Schema) *Shape {
	switch {
	case n.Parent == nil:
		return schema.compiled().shape
	case n.isItem:
		return n.Parent.ShapeIn(schema).items()
	}
	shape, _ := n.Parent.ShapeIn(schema).key(n.key)
	return shape
}

// HoldsDefaultOf reports whether the value is a schema's default, or part of a parent that is one as a whole.
func (n *Node) HoldsDefaultOf(schema *Schema) bool {
	return n.Parent != nil && (n.ShapeIn(schema).IsDefault(n.Value) || n.Parent.HoldsDefaultOf(schema))
}

// FieldPath returns the path by which managedFields name the value. Inside an
// atomic list or map that is the path of the whole, and exact is false.
func (n *Node) FieldPath() (_ fieldpath.Path, exact bool) {
	if n.Parent == nil {
		return nil, true
	}
	path, exact := n.Parent.FieldPath()
	switch list := n.Parent.Shape; {
	case !exact || list.IsAtomic(n.Parent.Value):
		return path, false
	case !n.isItem:
		return append(path, fieldpath.PathElement{FieldName: &n.key}), true
	case len(list.XListMapKeys) == 0:
		item := value.NewValueInterface(n.Value)
		return append(path, fieldpath.PathElement{Value: &item}), true
	default:
		item, _ := n.Value.(map[string]any)
		var keys value.FieldList
		for _, name := range list.XListMapKeys {
			keys = append(keys, value.Field{Name: name, Value: value.NewValueInterface(item[name])})
		}
		keys.Sort()
		return append(path, fieldpath.PathElement{Key: &keys}), true
	}
}

// Mistyped returns the paths below the node whose values have another type than the
// schema's. One such value makes every server-side apply to its object fail.
func (n *Node) Mistyped() []string {
	var paths []string
	n.Walk(func(child *Node) bool {
		if !child.Shape.Accepts(child.Value) {
			paths = append(paths, child.Path())
			return false
		}
		return child.Shape != nil
	})
	return paths
}
