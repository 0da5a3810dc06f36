package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/harness"
)

// trial is one change. Both twins go from first to before, and only the changed one on to after.
type trial struct {
	seed                 int
	control, changed     twin
	first, before, after *revision
	changes              []string
	// clients are those of each object, by its name.
	clients map[string][]client

	// known is what the control showed of each object before any client came back.
	known       map[string]sets.Set[string]
	differences []difference
}

// difference is something that happened to an object of the changed twin, and not to the control's.
type difference struct {
	object, what string
	// supports are the blocking findings that it would justify. harms is true if it demands one.
	supports []report.Code
	harms    bool
}

var objectNames = []string{"one", "two"}

func newTrial(e *harness.Env, seed int) *trial {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	tr := &trial{
		seed: seed, control: twin{e, e.Kind(fmt.Sprint("Control", seed))}, changed: twin{e, e.Kind(fmt.Sprint("Changed", seed))},
		first: randomRevision(r), clients: map[string][]client{}, known: map[string]sets.Set[string]{},
	}
	// Each trial has a group of its own, whose discovery and OpenAPI documents stay small.
	tr.control.crd.Group = fmt.Sprintf("s%d.%s", seed, e.Group)
	tr.changed.crd.Group = tr.control.crd.Group
	tr.before = tr.first.aged(r)
	tr.after = tr.before.clone()
	for range pick(r, 1, 1, 2, 3) {
		tr.changes = append(tr.changes, tr.after.change(r))
	}
	v := &values{Rand: r}
	for _, name := range objectNames {
		tr.clients[name] = randomClients(v, tr.first)
	}
	return tr
}

// populate lets each client write for the first time, and forgets those that the server refuses.
func (tr *trial) populate() error {
	for _, name := range objectNames {
		var accepted []client
		for _, c := range tr.clients[name] {
			creates := len(accepted) == 0
			if creates && c.content["spec"] == nil || creates && c.subresource != "" || tr.control.tries(c, name, creates) != nil {
				continue
			}
			if err := tr.changed.tries(c, name, creates); err != nil {
				return fmt.Errorf("the twins differ before the change: %w", err)
			}
			accepted = append(accepted, c)
		}
		tr.clients[name] = accepted
	}
	return nil
}

func (tr *trial) differs(object string, harms bool, supports []report.Code, format string, args ...any) {
	tr.differences = append(tr.differences, difference{object, fmt.Sprintf(format, args...), supports, harms})
}

var (
	lossCodes    = []report.Code{report.DataLoss}
	failureCodes = []report.Code{report.DataLoss, report.InvalidObjects}
)

// successor is the version that the clients of a withdrawn one move to.
func (tr *trial) successor(version string) string {
	switch served := tr.after.served(); {
	case slices.Contains(served, version):
		return version
	case slices.Contains(served, tr.after.storage):
		return tr.after.storage
	default:
		return served[0]
	}
}

// replay has the same clients come back to both twins. Those that a cluster is sure
// to have come first, and what they lose is harm. Then come those that it might have.
func (tr *trial) replay() error {
	states, err := tr.compare("a read", true)
	if err != nil {
		return err
	}
	preferredBefore, preferredAfter := tr.before.served()[0], tr.after.served()[0]
	for name, state := range states {
		tr.tryEveryVersion(name, state)
		tr.clients[name] = slices.DeleteFunc(tr.clients[name], func(c client) bool { return !state.traces(c) })
		// One client's write can hide what another would have met, so each has a dry run first.
		for _, c := range tr.clients[name] {
			tr.rehearseClient(name, state.held(c), state)
		}
		for _, c := range tr.clients[name] {
			tr.replayClient(name, state.held(c))
		}
	}
	if _, err := tr.compare("its clients' writes", true); err != nil {
		return err
	}
	for name := range states {
		tr.both(name, finalizing(preferredBefore, "patch", "preferred"), preferredAfter, true)
	}
	if _, err := tr.compare("a write through the preferred version", true); err != nil {
		return err
	}
	for name := range states {
		for _, version := range tr.after.served() {
			c := finalizing(tr.predecessor(version), "apply", version)
			c.manager += version
			tr.both(name, c, version, false)
			tr.both(name, finalizing(c.version, "update", version), version, false)
		}
	}
	_, err = tr.compare("writes through every version", false)
	return err
}

// predecessor is the version that stands for one in the control.
func (tr *trial) predecessor(version string) string {
	for _, candidate := range []string{version, tr.before.storage} {
		if slices.Contains(tr.before.served(), candidate) {
			return candidate
		}
	}
	return tr.before.served()[0]
}

// tryEveryVersion makes dry runs of a write that changes no content, and of a restore from a
// backup. The server excuses nothing in a copy that is created.
func (tr *trial) tryEveryVersion(name string, state state) {
	pairs := [][2]string{{tr.before.served()[0], tr.after.served()[0]}, {tr.predecessor(tr.before.storage), tr.successor(tr.after.storage)}}
	for _, version := range tr.after.served() {
		pairs = append(pairs, [2]string{tr.predecessor(version), version})
	}
	for _, c := range tr.clients[name] {
		pairs = append(pairs, [2]string{c.version, tr.successor(c.version)})
	}
	for pair := range sets.New(pairs...) {
		preferred := pair == pairs[0]
		tr.both(name, finalizing(pair[0], "patch", "first"), pair[1], preferred, metav1.DryRunAll)
		if state[pair[0]] == nil || tr.control.restore(name, pair[0]) != nil {
			continue
		}
		if err := tr.changed.restore(name, pair[1]); err != nil {
			tr.differs(name, preferred, failureCodes, "a restore through %s fails: %v", pair[1], err)
		}
	}
}

func (tw twin) restore(name, version string) error {
	current, err := tw.through(version).Get(tw.Context(), name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	delete(current.Object, "metadata")
	return tw.tries(client{manager: "restore", version: version, content: current.Object}, "copy", true, metav1.DryRunAll)
}

func (tr *trial) rehearseClient(name string, c client, state state) {
	if tr.both(name, c, tr.successor(c.version), false, metav1.DryRunAll); tr.successor(c.version) != c.version {
		return
	}
	isSoleAuthor := !slices.ContainsFunc(sets.List(state.facts().Difference(facts(c.content))), func(fact string) bool {
		return !strings.Contains(fact, "=preset") && fact != "spec"
	})
	if isSoleAuthor && tr.control.tries(c, "copy", true, metav1.DryRunAll) == nil {
		if err := tr.changed.tries(c, "copy", true, metav1.DryRunAll); err != nil {
			tr.differs(name, false, failureCodes, "%s cannot create it again: %v", c.manager, err)
		}
	}
}

func (tr *trial) replayClient(name string, c client) {
	if version := tr.successor(c.version); version != c.version {
		tr.differs(name, true, []report.Code{report.VersionInUse}, "%s cannot write through %s", c.manager, c.version)
		tr.both(name, finalizing(c.version, "patch", c.manager), version, false)
		return
	}
	tr.both(name, c, c.version, false)
	tr.both(name, finalizing(c.version, "patch", c.manager), c.version, true)
}

// both has a client write to the control and, if that works, to the changed twin through a version.
func (tr *trial) both(name string, c client, version string, vital bool, dryRun ...string) {
	want, err := tr.control.write(c, name, false, dryRun...)
	if err != nil {
		return
	}
	moved := c.version != version
	if c.version = version; moved && tr.after.renames && c.content["spec"] != nil {
		c.content = runtime.DeepCopyJSON(c.content)
		_ = convert(c.content["spec"].(object), version)
	}
	got, err := tr.changed.write(c, name, false, dryRun...)
	if err != nil {
		tr.differs(name, vital, failureCodes, "the %s of %s through %s/%s fails: %v", c.verb, c.manager, version, c.subresource, err)
		return
	}
	// The next client may put back what this one erased.
	if c.content["spec"] != nil && c.subresource == "" {
		for _, fact := range sets.List(facts(want.Object).Difference(facts(got.Object))) {
			tr.differs(name, !moved && isUsersValue(fact), lossCodes, "the %s of %s erases %s", c.verb, c.manager, fact)
		}
	}
}

// compare notes how the twins' objects differ, and returns those of the control.
func (tr *trial) compare(after string, vital bool) (map[string]state, error) {
	controls, err := tr.control.look(tr.before.served())
	if err != nil {
		return nil, err
	}
	changed, err := tr.changed.look(tr.after.served())
	if err != nil {
		return nil, err
	}
	for name, control := range controls {
		want, got := control.facts(), changed[name].facts()
		tr.known[name] = want.Union(tr.known[name])
		for _, fact := range sets.List(want.Difference(got)) {
			tr.differs(name, vital && isUsersValue(fact), lossCodes, "after %s, %s is gone", after, fact)
		}
		// To keep a value that the control has lost is no difference to warn of.
		for _, fact := range sets.List(got.Difference(tr.known[name])) {
			tr.differs(name, false, nil, "after %s, %s is new", after, fact)
		}
		for version, view := range changed[name] {
			if control[version] != nil {
				for _, fact := range sets.List(facts(control[version].Object).Intersection(got).Difference(facts(view.Object))) {
					tr.differs(name, false, nil, "after %s, %s hides %s", after, version, fact)
				}
			}
		}
		both := want.Intersection(got)
		wantOwners, gotOwners := control.owners(both), changed[name].owners(both)
		tr.known[name] = tr.known[name].Union(wantOwners)
		for _, fact := range sets.List(wantOwners.Difference(gotOwners).Union(gotOwners.Difference(tr.known[name]))) {
			tr.differs(name, false, nil, "after %s, in only one twin %s", after, fact)
		}
	}
	return controls, nil
}

// disagreements holds crdsync's findings against what happened.
func (tr *trial) disagreements(findings []report.Finding) (wrong []string) {
	blocks := map[string]bool{}
	for _, f := range findings {
		for _, name := range f.Objects {
			_, name, _ = strings.Cut(name, "/")
			blocks[name] = blocks[name] || f.Allowed
			if f.Allowed && !slices.ContainsFunc(tr.differences, func(d difference) bool { return d.object == name && slices.Contains(d.supports, f.Code) }) {
				wrong = append(wrong, fmt.Sprintf("%s blocks on %s, to which nothing of the sort happened", f.Code, name))
			}
		}
		if f.Allowed && len(f.Objects) == 0 {
			wrong = append(wrong, fmt.Sprintf("%s blocks on no object", f.Code))
		}
	}
	for _, d := range tr.differences {
		if d.harms && !blocks[d.object] {
			wrong = append(wrong, fmt.Sprintf("nothing blocks on %s, though %s", d.object, d.what))
		} else if len(findings) == 0 {
			wrong = append(wrong, fmt.Sprintf("there is no finding, though for %s %s", d.object, d.what))
		}
	}
	return wrong
}
