package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

type kind string

const (
	manifest kind = "manifest" // its things are objects
	patch    kind = "patch"    // of ServiceAccounts that exist
	chart    kind = "chart"    // a release has one ConfigMap of its name, and may list objects as a manifest does
	addon    kind = "addon"
	value    kind = "value" // reads a patch target, and has no thing
	info     kind = "info"  // reads a cluster, and has no thing
)

// Objects are ordinary ConfigMaps, but for these two.
const (
	immutable = "i0"
	budget    = "d0" // a PodDisruptionBudget, which once had another apiVersion
)

var (
	kinds = []kind{manifest, manifest, manifest, manifest, chart, chart, chart, patch, patch, addon, value, info}
	// names are those that a template may choose.
	names = map[kind][]string{
		manifest: {"m0", "m1", "m2", "m3", "m4", "m5", "m6", immutable},
		patch:    {"p0", "p1"}, chart: {"r0", "r1", "r2"}, addon: {"coredns"},
	}
)

// thing is what a resource can manage.
type thing struct {
	kind    kind
	cluster int
	name    string
}

func thingNamed(cluster int, name string) thing {
	return thing{map[byte]kind{'m': manifest, 'i': manifest, 'd': manifest, 'p': patch, 'r': chart, 'c': addon}[name[0]], cluster, name}
}

func (th thing) String() string { return fmt.Sprint(th.name, "@", th.cluster) }

// ordinary reports whether it is an object that any resource may list, with any value.
func (th thing) ordinary() bool { return th.name[0] == 'm' }

var allThings = func() (all []thing) {
	for cluster := range clusters {
		for _, name := range slices.Concat(names[manifest], names[patch], names[chart], names[addon], []string{budget, "r3"}) {
			all = append(all, thingNamed(cluster, name))
		}
	}
	return all
}()

// flaw is what a resource has in a deployment that is going to fail.
type flaw string

const (
	invalid flaw = "invalid" // it is refused, after writing where its type can
	unready flaw = "unready" // it writes everything, and its wait fails
	waiting flaw = "waiting" // it writes everything, and waits until it is cancelled
	garbled flaw = "garbled" // its properties do not parse
	hurried flaw = "hurried" // it has little time, and a write hangs
	doomed  flaw = "doomed"  // its function is killed
	guarded flaw = "guarded" // it adds a webhook that refuses its old objects
	frozen  flaw = "frozen"  // a policy has come to forbid an object that it leaves as it is
)

// quirk is what a manifest has from its time with CDK's handler. Its first edit mends that.
type quirk string

const (
	unserved  quirk = "unserved"  // the apiVersion of its budget
	generated quirk = "generated" // an object with only generateName
	twice     quirk = "twice"     // its first object is listed twice
)

// options are a resource's switches.
type options struct {
	cdk           bool // it has CDK's name for the type
	adopt         bool // Overwrite or Adopt
	takeOwnership bool
	variant       bool // a manifest comes by URL; a patch has a restore patch
	keep          bool // Prune is false
	replace       bool
	deleteAdopted bool
	restore       bool // RestoreAdopted
}

// slot is a resource in a template.
type slot struct {
	name    string
	kind    kind
	cluster int
	values  map[string]string // by the thing's name
	labels  map[string]string // that a patch sets, or with "" removes
	options
	flaw  flaw
	quirk quirk
}

func (s slot) String() string {
	words := []string{fmt.Sprintf("%s %s@%d", s.name, s.kind, s.cluster), strings.TrimPrefix(fmt.Sprint(s.values), "map")}
	if len(s.labels) > 0 {
		words = append(words, "labels"+strings.TrimPrefix(fmt.Sprint(s.labels), "map"))
	}
	for option := range strings.FieldsSeq(strings.Trim(fmt.Sprintf("%+v", s.options), "{}")) {
		if name, on := strings.CutSuffix(option, ":true"); on {
			words = append(words, name)
		}
	}
	return strings.Join(strings.Fields(strings.Join(append(words, strings.ToUpper(string(s.flaw)), string(s.quirk)), " ")), " ")
}

func (s slot) things() (things []thing) {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		things = append(things, thingNamed(s.cluster, name))
	}
	return things
}

func (s slot) objects() []thing {
	return where(s.things(), func(th thing) bool { return th.kind == manifest })
}

func (s slot) without(things []thing) slot {
	s.values = maps.Clone(s.values)
	for _, th := range things {
		delete(s.values, th.name)
	}
	return s
}

func (s slot) lists(th thing) bool { return s.valueOf(th) != "" }

// valueOf is empty for a thing that is not listed.
func (s slot) valueOf(th thing) string {
	if s.cluster != th.cluster {
		return ""
	}
	return s.values[th.name]
}

// target is the release, patch target or add-on. That of a manifest has only its cluster.
func (s slot) target() thing {
	for _, th := range s.things() {
		if th.kind != manifest {
			return th
		}
	}
	return thing{cluster: s.cluster}
}

func (s slot) hasObjects() bool { return s.kind == manifest || s.kind == chart }

func (s slot) hasRestorePatch() bool { return s.kind == patch && (s.variant || s.cdk) }

// template may list an object many times, and any other thing once.
type template []slot

func (tpl template) clone() template {
	tpl = slices.Clone(tpl)
	for i := range tpl {
		tpl[i].values, tpl[i].labels = maps.Clone(tpl[i].values), maps.Clone(tpl[i].labels)
	}
	return tpl
}

func (tpl template) listers(th thing) template {
	return where(tpl, func(s slot) bool { return s.lists(th) })
}

func (tpl template) lists(th thing) bool { return len(tpl.listers(th)) > 0 }

// named returns the zero slot if there is none.
func (tpl template) named(name string) (found slot) {
	if i := slices.IndexFunc(tpl, func(s slot) bool { return s.name == name }); i >= 0 {
		found = tpl[i]
	}
	return found
}

func where[S ~[]T, T any](items S, keep func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
