package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/render/helm"
)

type valuesReference struct {
	Kind                        Kind
	Name, ValuesKey, TargetPath string
	Optional, Literal           bool
}

// readValues merges in Flux's order: valuesFrom, then values. An entry with a
// targetPath is the exception, and overrides values.
func (r Reader) readValues(ctx context.Context, release helmRelease, part *Part) error {
	merged := map[string]any{}
	if r.holdsSecrets(Ref{HelmRelease, release.Metadata.Namespace, release.Metadata.Name}) {
		part.Secrets = append(part.Secrets, release.Metadata.UID)
	}
	for _, from := range release.Spec.ValuesFrom {
		if from.Kind != ConfigMap && from.Kind != Secret {
			return fmt.Errorf("valuesFrom names a %q; it has to be a ConfigMap or a Secret", from.Kind)
		}
		ref, key := Ref{from.Kind, release.Metadata.Namespace, from.Name}, cmp.Or(from.ValuesKey, "values.yaml")
		data, uid, err := r.Data(ctx, ref)
		text, found := data[key]
		if found && (from.Kind == Secret || r.holdsSecrets(ref)) {
			part.Secrets = append(part.Secrets, uid)
		}
		if why := WhyUnknown(ref, err, from.Optional); why != "" && r.Folder != nil {
			if from.TargetPath == "" {
				part.missingValues = append(part.missingValues, helm.Unknown{ByRelease: release.Spec.Values, From: why})
				continue
			}
			text, found, err = []byte(part.placeholders.For(why)), true, nil
		}
		switch {
		case from.Optional && (errors.Is(err, ErrMissing) || err == nil && !found):
		case err != nil:
			return fmt.Errorf("valuesFrom: %w", err)
		case !found:
			return fmt.Errorf("valuesFrom: %s has no key %s; add it, or set valuesKey", ref, key)
		case from.TargetPath != "":
			// The nested maps are shared, which is how a targetPath comes to win over values.
			merged = helmvalues.Merge(merged, release.Spec.Values)
			if from.set(merged, string(text)) != nil { // The parser's error would quote the value.
				return fmt.Errorf("valuesFrom: the key %s of %s is not a value that --set takes for %s; escape its commas", key, ref, from.TargetPath)
			}
		default:
			values, err := helmvalues.Parse(text)
			if err != nil {
				return fmt.Errorf("valuesFrom: the key %s of %s: %w", key, ref, err)
			}
			merged = helmvalues.Merge(merged, values)
		}
	}
	part.Values = helmvalues.Merge(merged, release.Spec.Values)
	return nil
}

// WhyUnknown describes a ConfigMap or a Secret that only the cluster has in the clear, given the error of Data. For any other it returns "".
func WhyUnknown(ref Ref, err error, isOptional bool) string {
	switch {
	case errors.Is(err, ErrEncrypted):
		return fmt.Sprintf("the %s, which is encrypted with SOPS", ref)
	case errors.Is(err, ErrMissing) && !isOptional:
		return fmt.Sprintf("the %s, which is not in the files", ref)
	}
	return ""
}

func (v valuesReference) set(values map[string]any, text string) error {
	quoted := len(text) > 0 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `'"`)
	switch {
	case v.Literal:
		return strvals.ParseLiteralInto(v.TargetPath+"="+text, values)
	case quoted:
		return strvals.ParseIntoString(v.TargetPath+"="+strings.Trim(text, `'"`), values)
	}
	return strvals.ParseInto(v.TargetPath+"="+text, values)
}
