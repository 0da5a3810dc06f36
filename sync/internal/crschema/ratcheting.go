package crschema

import (
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiserver/pkg/cel/common"
)

// Ratchets reports whether the server lets a write that turns old into written through,
// in spite of a violation. It does for a value that stays the same, which it calls
// ratcheting. A value with free-form fields never counts as the same.
func (v *Validator) Ratchets(violation Violation, written, old Object) bool {
	structural := v.schema.compiled().structural
	if violation.OnNewerServers {
		return true
	}
	if violation.StopsEveryWrite || structural == nil || v.server.version.LessThan(hasRatcheting) {
		return false
	}
	if violation.at == nil {
		return true
	}
	pair, _ := violation.at.correlate(common.NewCorrelatedObject(written, old, &model.Structural{Structural: structural}))
	return pair.CachedDeepEqual()
}

// correlate returns the node's pair of values or, in a list whose items cannot be paired, the list's.
func (n *Node) correlate(root *common.CorrelatedObject) (_ *common.CorrelatedObject, exact bool) {
	if n.Parent == nil {
		return root, true
	}
	parent, exact := n.Parent.correlate(root)
	if !exact {
		return parent, false
	}
	child := parent.Key(n.key)
	if n.isItem {
		child = parent.Index(n.index)
	}
	if child == nil {
		return parent, false
	}
	return child, true
}
