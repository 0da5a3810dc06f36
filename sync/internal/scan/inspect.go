package scan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/internal/crdspec"
)

func (c *comparison) inspect(ctx context.Context, s subject, object map[string]any, result *Result) error {
	if c.onlyWriters && !slices.Contains(versionsInUse(writesOf(object)), c.from) {
		return nil
	}
	after, err := c.after.compile()
	if err != nil {
		return err
	}
	// A legacy schema may not be structural. It then has no defaults to apply.
	before, _ := c.before.compile()
	if c.listed != c.from && before.structural != nil {
		object = c.before.copyAs(object)
		before.prune(object)
	}
	before.applyDefaults(object)

	written := c.after.copyAs(object)
	after.prune(written)
	lost, expendable := c.droppedFields(object, written, before)
	mistyped := wrongTypes(written, after.structural)
	if c.before.hasStatusSubresource {
		lost, expendable = moveStatus(lost, expendable)
		mistyped, expendable = moveStatus(mistyped, expendable)
	}
	if len(lost)+len(mistyped) > 0 {
		result.Lost.add(s)
		result.LostPaths.add(lost)
		result.MistypedPaths.add(mistyped)
	}
	result.Expendable.addPaths(s, expendable)

	// Only a write through a version shows that it hides nothing of the object.
	if !c.validates || c.mayBePartial && !lastWrittenThrough(writesOf(object), c.from) {
		return ctx.Err()
	}
	if after.hasDefaults {
		pruned := copyContent(written)
		after.applyDefaults(written)
		result.Defaulted.addPaths(s, addedFields(pruned, written, after.structural))
	}
	if violations := after.validate(ctx, written); len(violations) > 0 && len(before.validate(ctx, object)) == 0 {
		result.Invalid.addPaths(s, violations)
	}
	return ctx.Err()
}

// copyContent copies an object but shares its metadata, which is the larger
// part of a small object and which no schema prunes.
func copyContent(object map[string]any) map[string]any {
	copied := make(map[string]any, len(object))
	for key, value := range object {
		if crdspec.IsMetaField(key) {
			copied[key] = value
		} else {
			copied[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	return copied
}

func moveStatus(from, to []string) (rest, moved []string) {
	for _, path := range from {
		if underStatus(path) {
			to = append(to, path)
		} else {
			rest = append(rest, path)
		}
	}
	return rest, to
}
