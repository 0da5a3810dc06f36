package oracle

import (
	"math/rand/v2"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var versionNames = []string{"v1alpha1", "v1beta1", "v1", "v2beta1", "v2"}

// revision is one state of a CRD.
type revision struct {
	versions []*version
	storage  string
	// renames is true if the versions from v2 on call spec.a spec.z, and webhook if one converts that.
	renames, webhook bool
}

type version struct {
	name                          string
	served                        bool
	spec, status                  *shape
	statusResource, scaleResource bool
}

func renamedIn(version string) bool {
	return strings.HasPrefix(version, "v2")
}

func convert(spec map[string]any, version string) error {
	if renamedIn(version) {
		harness.Rename(spec, "a", "z")
	} else {
		harness.Rename(spec, "z", "a")
	}
	return nil
}

func randomRevision(r *rand.Rand) *revision {
	first := &version{
		name: pick(r, versionNames[:3]...), served: true, spec: randomObject(r, 3, "a", "b", "c"), status: randomObject(r, 1, "a", "b"),
		statusResource: !oneIn(r, 4), scaleResource: oneIn(r, 4),
	}
	first.spec.immutable = oneIn(r, 8)
	rev := &revision{versions: []*version{first}, storage: first.name, webhook: oneIn(r, 5)}
	rev.renames = rev.webhook
	for range r.IntN(2) + map[bool]int{true: 1}[rev.webhook] {
		rev.addVersion(r)
	}
	return rev
}

func (rev *revision) clone() *revision {
	cloned := *rev
	cloned.versions = nil
	for _, v := range rev.versions {
		copied := *v
		copied.spec, copied.status = v.spec.clone(), v.status.clone()
		cloned.versions = append(cloned.versions, &copied)
	}
	return &cloned
}

func (rev *revision) version(name string) *version {
	if at := slices.IndexFunc(rev.versions, func(v *version) bool { return v.name == name }); at >= 0 {
		return rev.versions[at]
	}
	return nil
}

// served returns the names of the served versions, the preferred one first.
func (rev *revision) served() []string {
	var names []string
	for _, v := range rev.versions {
		if v.served {
			names = append(names, v.name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return kubeversion.CompareKubeAwareVersionStrings(b, a) })
	return names
}

// addVersion copies the storage version. Without a webhook to make up for it, the copy may differ.
func (rev *revision) addVersion(r *rand.Rand) *version {
	unused := slices.DeleteFunc(slices.Clone(versionNames), func(name string) bool { return rev.version(name) != nil })
	if len(unused) == 0 {
		return rev.version(rev.storage)
	}
	added := rev.clone().version(rev.storage)
	added.name, added.served = pick(r, unused...), true
	if !rev.renames && oneIn(r, 2) {
		added.spec.mutate(r)
	}
	rev.versions = append(rev.versions, added)
	return added
}

// mutateSchemas changes one version or all of them alike.
func (rev *revision) mutateSchemas(r *rand.Rand, part func(*version) *shape) (name string) {
	versions, seed := rev.versions, r.Uint64()
	if !rev.renames && oneIn(r, 2) {
		versions = []*version{pick(r, versions...)}
	}
	for _, v := range versions {
		name = part(v).mutate(rand.New(rand.NewPCG(seed, 0)))
	}
	return name
}

// aged returns a later revision, under which the objects are older than a default or than the storage version.
func (rev *revision) aged(r *rand.Rand) *revision {
	later := rev.clone()
	switch r.IntN(6) {
	case 0:
		later.storage = later.addVersion(r).name
	case 1:
		for _, v := range later.versions {
			v.spec.fields["e"] = &shape{kind: "string", preset: "preset"}
		}
	case 2:
		later.mutateSchemas(r, func(v *version) *shape { return v.spec })
	}
	return later
}

// change makes one change, and returns its name.
func (rev *revision) change(r *rand.Rand) string {
	for {
		v := pick(r, rev.versions...)
		others := slices.DeleteFunc(rev.served(), func(name string) bool { return name == v.name })
		switch r.IntN(18) {
		case 0, 1:
			rev.addVersion(r)
			return "version added"
		case 2:
			rev.storage = rev.addVersion(r).name
			return "storage version added"
		case 3:
			if v.name != rev.storage {
				rev.storage = v.name
				return "storage version changed"
			}
		case 4:
			if len(others) > 0 {
				v.served = !v.served
				return "version served or unserved"
			}
		case 5, 6:
			if len(others) == 0 {
				others = []string{rev.addVersion(r).name}
			}
			if v.name == rev.storage {
				rev.storage = pick(r, others...)
			}
			rev.versions = slices.DeleteFunc(rev.versions, func(other *version) bool { return other == v })
			return "version removed"
		case 7:
			toggled := pick(r, &v.statusResource, &v.scaleResource)
			*toggled = !*toggled
			return "subresource"
		case 8:
			rev.mutateSchemas(r, func(v *version) *shape { return v.status })
			for _, v := range rev.versions {
				v.status.loosen()
			}
			return "status schema"
		case 9:
			if rev.webhook {
				rev.webhook = false
				return "webhook removed"
			}
		default:
			return rev.mutateSchemas(r, func(v *version) *shape { return v.spec })
		}
	}
}

func (rev *revision) fixture(crd fixture.CRD, webhook *apiextensionsv1.CustomResourceConversion) fixture.CRD {
	if rev.webhook {
		crd.Conversion = webhook
	}
	for _, v := range rev.versions {
		spec := v.spec.clone()
		if spec.fields["replicas"] = (&shape{kind: "integer"}); rev.renames && renamedIn(v.name) && spec.fields["a"] != nil {
			spec.fields["z"] = spec.fields["a"]
			delete(spec.fields, "a")
		}
		version := fixture.Version{Name: v.name, Spec: spec.schema(), Storage: v.name == rev.storage, Unserved: !v.served}
		if v.statusResource {
			version.Status = v.status.schema()
		} else {
			version.Root = []string{"status: " + v.status.schema()}
		}
		if v.scaleResource {
			version.Scale = ".spec.replicas"
		}
		crd.Versions = append(crd.Versions, version)
	}
	return crd
}
