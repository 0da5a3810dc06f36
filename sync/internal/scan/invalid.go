package scan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findInvalid tries a write that changes nothing, from each store through each request path.
func (in *inspection) findInvalid(ctx context.Context) {
	type trial struct {
		store                  [2]*crschema.Schema
		path                   [2]*crschema.Schema
		moved, matters, judges bool
	}
	tried := map[trial]bool{}
	stores := in.candidates
	if len(stores) == 0 {
		stores = []store{{}}
	}
	for _, s := range stores {
		read := in.readFrom(s)
		for _, p := range in.paths {
			used := in.writes.lastUsed(p.from) && (p.from == p.to || p.onlyWriters)
			// A write through the view's version has left the object nothing that this hides.
			judges := p.shown || in.writes.endedWith(in.version)
			t := trial{[2]*crschema.Schema{s.before, s.after}, [2]*crschema.Schema{p.before, p.after}, s.moved, p.matters || used, judges}
			if unchanged := s.before == s.after && p.before == p.after; unchanged || !judges || p.onlyWriters && !used || tried[t] {
				continue
			}
			tried[t] = true
			in.tryWrite(ctx, read, s, p, t.matters)
		}
	}
}

func (in *inspection) tryWrite(ctx context.Context, read crschema.Object, s store, p requestPath, matters bool) {
	old, validator := read, p.changed
	if s.before != p.before || s.after != p.after {
		old, validator = p.after.Pruned(read), p.wholeAfter
	}
	written := old
	if s.after != p.after {
		written = p.after.Defaulted(old)
	}
	in.findNewDefaults(p, written)
	in.findRestricted(p, written)

	violations := validator.Validate(ctx, written, old)
	if len(violations) == 0 {
		return
	}
	today := in.writableToday(ctx, p)
	for _, v := range violations {
		switch {
		case today.violations.Has(v.String()):
		case v.OnNewerServers:
			in.note(InvalidLater, v.String())
		case !today.isStoppedBy(v):
			in.note(InvalidAgain, v.String())
		case !matters:
			in.note(InvalidElsewhere, fmt.Sprintf("%s, in %s", v, p.to))
		case v.Mistyped:
			in.noteLoss(Mistyped, v.Path, v.Path)
			fallthrough
		default:
			in.note(Invalid, v.String())
		}
	}
}

// writable is the kinds of write that an object's present violations let through.
type writable struct {
	creates, updates, applies bool
	violations                sets.Set[string]
}

func (in *inspection) writableToday(ctx context.Context, p requestPath) writable {
	old := p.before.Pruned(in.object)
	written := p.before.Defaulted(old)
	w := writable{creates: true, updates: true, applies: true, violations: sets.New[string]()}
	for _, v := range p.wholeBefore.Validate(ctx, written, old) {
		w.creates = w.creates && (v.OnNewerServers || v.Transition)
		w.updates = w.updates && p.wholeBefore.Excuses(v, written, old)
		w.applies = w.applies && !v.Mistyped
		w.violations.Insert(v.String())
	}
	return w
}

func (w writable) isStoppedBy(v crschema.Violation) bool {
	return w.creates && !v.Transition || w.updates && (v.StopsEveryWrite || w.applies && v.Mistyped)
}

// findRestricted notes the values that a new rule lets stay as they are, and may not let change.
func (in *inspection) findRestricted(p requestPath, written crschema.Object) {
	if p.before == p.after || !p.after.HasTransitionRules() {
		return
	}
	visit := func(value *crschema.Node) bool {
		for _, rule := range value.Shape.NewTransitionRules(value.ShapeIn(p.before)) {
			in.note(Restricted, crschema.Violation{Path: value.Path(), Kind: "CEL rule", Rule: rule}.String())
		}
		return value.Shape != nil
	}
	root := p.after.Root(written)
	visit(root)
	root.Walk(visit)
}
