package scan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findInvalid simulates a write that changes nothing, from each stored version through each request path.
func (in *inspection) findInvalid(ctx context.Context) {
	// Versions with the same schemas give the same result, so each combination is validated once.
	type combination struct {
		storedVersion              [2]*crschema.Schema
		path                       [2]*crschema.Schema
		rewritten, blocks, visible bool
	}
	tried := map[combination]bool{}
	storedVersions := in.candidates
	if len(storedVersions) == 0 {
		storedVersions = []storedVersion{{}}
	}
	for _, s := range storedVersions {
		read := in.readFrom(s)
		for _, p := range in.paths {
			used := in.entries.lastUsed(p.from) && (p.from == p.to || p.onlyWriters)
			// If the last write went through the listed version, it pruned all that this version would hide.
			visible := p.fullyListed || in.entries.lastWrittenThrough(func(version string) bool { return version == in.version })
			t := combination{[2]*crschema.Schema{s.before, s.after}, [2]*crschema.Schema{p.before, p.after}, s.rewritten, p.blocks || used, visible}
			if unchanged := s.before == s.after && p.before == p.after; unchanged || !visible || p.onlyWriters && !used || tried[t] {
				continue
			}
			tried[t] = true
			in.tryWrite(ctx, read, s, p, t.blocks)
		}
	}
}

func (in *inspection) tryWrite(ctx context.Context, read crschema.Object, s storedVersion, p requestPath, blocks bool) {
	old, validator := read, p.newRules
	if s.before != p.before || s.after != p.after {
		old, validator = p.after.Pruned(read), p.allRulesAfter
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
	today := p.allowedWritesToday(ctx, in.object)
	for _, v := range violations {
		switch {
		case today.violations.Has(v.String()):
		case v.OnNewerServers:
			in.noteViolation(InvalidLater, v)
		case !today.isStoppedBy(v):
			in.noteViolation(InvalidAgain, v)
		case !blocks:
			in.noteDetail(InvalidElsewhere, v.Path, fmt.Sprintf("%s, in %s", v, p.to))
		case v.Mistyped:
			in.noteLoss(Mistyped, v.Path, v.Path)
			fallthrough
		default:
			in.noteViolation(Invalid, v)
		}
	}
}

// allowedWrites says which kinds of write succeed today, given the rules that an object already breaks.
type allowedWrites struct {
	creates, updates, applies bool
	violations                sets.Set[string]
}

func (p requestPath) allowedWritesToday(ctx context.Context, object crschema.Object) allowedWrites {
	old := p.before.Pruned(object)
	written := p.before.Defaulted(old)
	w := allowedWrites{creates: true, updates: true, applies: true, violations: sets.New[string]()}
	for _, v := range p.allRulesBefore.Validate(ctx, written, old) {
		w.creates = w.creates && (v.OnNewerServers || v.Transition)
		w.updates = w.updates && p.allRulesBefore.Ratchets(v, written, old)
		w.applies = w.applies && !v.Mistyped
		w.violations.Insert(v.String())
	}
	return w
}

// isStoppedBy reports whether a new violation makes one of these writes fail.
func (w allowedWrites) isStoppedBy(v crschema.Violation) bool {
	return w.creates && !v.Transition || w.updates && (v.StopsEveryWrite || w.applies && v.Mistyped)
}

// findRestricted notes the values under a new transition rule, which may refuse a later change to them.
func (in *inspection) findRestricted(p requestPath, written crschema.Object) {
	if p.before == p.after || !p.after.HasTransitionRules() {
		return
	}
	visit := func(value *crschema.Node) bool {
		for _, rule := range value.Shape.NewTransitionRules(value.ShapeIn(p.before)) {
			in.noteViolation(Restricted, crschema.Violation{Path: value.Path(), Kind: "CEL rule", Rule: rule})
		}
		return value.Shape != nil
	}
	root := p.after.Root(written)
	visit(root)
	root.Walk(visit)
}
