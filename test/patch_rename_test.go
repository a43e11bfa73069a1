package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// operations makes a JSON patch of lines such as "add ~/args/- x", where ~ is the container and ^ the pod's spec.
func operations(lines ...string) string {
	for i, line := range lines {
		parts := append(strings.SplitN(line, " ", 3), "null")
		path := strings.NewReplacer("~", "/spec/template/spec/containers/0", "^", "/spec/template/spec").Replace(parts[1])
		lines[i] = fmt.Sprintf("{op: %s, path: %s, value: %s}", parts[0], path, parts[2])
	}
	return "[" + strings.Join(lines, ", ") + "]"
}

func inContainer(members string) string { return inPod(`containers: [{name: web, ` + members + `}]`) }

var renamedTarget = deployment("minReadySeconds: 4", `args: [a, b, c], env: [{name: A, value: "1"}, {name: B, value: "2"}]`)

// Each has the old patch and its restore patch, and then the new ones.
var renamesWithAnEdit = map[string]struct{ kind, old, oldRestore, new, newRestore string }{
	"operations that set": {
		"json", operations("add /spec/paused true", "replace /spec/replicas 2", "add ^/hostname old"),
		operations("remove /spec/paused", "replace /spec/replicas 1", "remove ^/hostname"),
		operations("add /spec/paused true", "replace /spec/replicas 3"), operations("remove /spec/paused", "replace /spec/replicas 1"),
	},
	"operations that remove a field": {
		"json", operations("remove /spec/minReadySeconds"), operations("add /spec/minReadySeconds 4"),
		operations("remove /spec/minReadySeconds", "add /spec/paused true"), operations("add /spec/minReadySeconds 4", "remove /spec/paused"),
	},
	"operations that append": {
		"json", operations("add ~/args/- more"), operations("remove ~/args/3"),
		operations("add ~/args/- more", "add ~/args/- other"), operations("remove ~/args/4", "remove ~/args/3"),
	},
	"operations that append another item, and remove the same field": {
		"json", operations("add ~/env/- {name: OLD, value: x}", "remove /spec/minReadySeconds"),
		operations(`replace ~/env [{name: A, value: "1"}, {name: B, value: "2"}]`, "add /spec/minReadySeconds 4"),
		operations("add ~/env/- {name: NEW, value: x}", "remove /spec/minReadySeconds"),
		operations(`replace ~/env [{name: A, value: "1"}, {name: B, value: "2"}]`, "add /spec/minReadySeconds 4"),
	},
	"operations that insert": {
		"json", operations("add ~/args/0 more"), operations("remove ~/args/0"),
		operations("add ~/args/1 more"), operations("remove ~/args/1"),
	},
	"operations that remove by position": {
		"json", operations("remove ~/args/0", "remove ~/env/0"), operations("add ~/args/0 a", `add ~/env/0 {name: A, value: "1"}`),
		operations("remove ~/args/0", "remove ~/env/0", "add /spec/paused true"),
		operations("add ~/args/0 a", `add ~/env/0 {name: A, value: "1"}`, "remove /spec/paused"),
	},
	"operations that add what must be unique": {
		"json", operations("add ^/containers/- {name: side, image: old, args: [x]}"), operations("remove ^/containers/1"),
		operations("add ^/containers/- {name: side, image: new}"), operations("remove ^/containers/1"),
	},
	"operations that test first": {
		"json", operations("test /spec/replicas 1", "replace /spec/replicas 2"), operations("replace /spec/replicas 1"),
		operations("test /spec/replicas 1", "replace /spec/replicas 3"), operations("replace /spec/replicas 1"),
	},
	"removal by null": {
		"merge", `{spec: {minReadySeconds: null, replicas: 2}}`, `{spec: {minReadySeconds: 4, replicas: 1}}`,
		`{spec: {minReadySeconds: null, replicas: 3}}`, `{spec: {minReadySeconds: 4, replicas: 1}}`,
	},
	"a patch that only shrinks": {
		"merge", `{spec: {paused: true, replicas: 2}}`, `{spec: {paused: null, replicas: 1}}`, `{spec: {paused: true}}`, `{spec: {paused: null}}`,
	},
	"a list that is replaced": {
		"strategic", inContainer(`args: [a, b, c, more]`), inContainer(`args: [a, b, c]`),
		inContainer(`args: [a, b, c, more, other]`), inContainer(`args: [a, b, c]`),
	},
	"a list that is merged": {
		"strategic", inContainer(`env: [{name: A, $patch: delete}, {name: OLD, value: x}, {name: SAME, value: x}]`),
		inContainer(`env: [{name: A, value: "1"}, {name: OLD, $patch: delete}, {name: SAME, $patch: delete}]`),
		inContainer(`env: [{name: A, $patch: delete}, {name: SAME, value: x}, {name: NEW, value: x}]`),
		inContainer(`env: [{name: A, value: "1"}, {name: NEW, $patch: delete}, {name: SAME, $patch: delete}]`),
	},
	"an item that loses a member": {
		"strategic", inPod(`containers: [{name: side, image: side, args: [x]}]`), inPod(`containers: [{name: side, $patch: delete}]`),
		inPod(`containers: [{name: side, image: side}]`), inPod(`containers: [{name: side, $patch: delete}]`),
	},
}

func TestPatchThatIsRenamedAndEditedEndsAsIfAlone(t *testing.T) {
	t.Parallel()
	for name, c := range renamesWithAnEdit {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			w.create(renamedTarget)
			spec := func() string { return w.json(web, "spec") }
			original := spec()
			alone := func(r cfn.Resource) string {
				w.deploy(r)
				defer w.destroy()
				return spec()
			}
			for _, oldRestore := range []string{"", c.oldRestore} {
				for _, newRestore := range []string{"", c.newRestore} {
					which := fmt.Sprintf("old restore patch: %t, new: %t", oldRestore != "", newRestore != "")
					a, b := named("A", w.patch("deploy/web", c.kind, c.old, oldRestore)), named("B", w.patch("deploy/web", c.kind, c.new, newRestore))
					onlyA, onlyB := alone(a), alone(b)
					w.deploy(a)
					w.rollBack(b)
					require.JSONEq(t, onlyA, spec(), which)
					w.deploy(b)
					require.JSONEq(t, onlyB, spec(), which)
					w.destroy()
					require.JSONEq(t, original, spec(), which)
					require.Empty(t, w.get(web).GetAnnotations(), which)
				}
			}
		})
	}
}

func TestPatchThatGainedARestorePatchIsRenamedAndEdited(t *testing.T) {
	w := newWorld(t, small)
	w.create(renamedTarget)
	original, c := w.json(web, "spec"), renamesWithAnEdit["operations that append another item, and remove the same field"]
	w.deploy(named("A", w.patch("deploy/web", c.kind, c.old, "")))
	w.deploy(named("A", w.patch("deploy/web", c.kind, c.old, c.oldRestore)))
	w.deploy(named("B", w.patch("deploy/web", c.kind, c.new, "")))
	w.destroy()
	require.JSONEq(t, original, w.json(web, "spec"))
}

// Neither predecessor has recorded what it sets, and CDK's has no record at all.
func TestPatchOfAnEarlierHandlerIsRenamedAndEdited(t *testing.T) {
	t.Parallel()
	old := operations("add /data/same x", "add /data/old x", "replace /data/v one")
	restore := operations("remove /data/same", "remove /data/old", "replace /data/v original")
	for name, begin := range map[string]func(*world, cfn.Resource){
		"the first release": func(w *world, r cfn.Resource) { w.deployWithFirstRelease("patch", r) },
		"CDK": func(w *world, r cfn.Resource) {
			w.edit(configMap("a", ""), `{data: {same: x, old: x, v: one}}`)
			w.Import(r, cdkID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			w.create(configMap("a", "original"))
			begin(w, asCDKPatch(w.patch("cm/a", "json", old, restore)))
			w.deploy(named("B", w.patch("cm/a", "json", operations("add /data/same x", "replace /data/v two"), "")))
			require.JSONEq(t, `{"same":"x","v":"two"}`, w.json(configMap("a", ""), "data"))
			w.destroy()
			require.JSONEq(t, `{"v":"original"}`, w.json(configMap("a", ""), "data"))
		})
	}
}

func TestPatchOfASecretIsRenamedAndEdited(t *testing.T) {
	w := newWorld(t, small)
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: s}}`
	w.create(secret)
	w.deploy(named("A", w.patch("secret/s", "merge", `{stringData: {same: x, old: x}}`, `{data: {same: null, old: null}}`)))
	b := named("B", w.patch("secret/s", "merge", `{stringData: {same: x, new: x}}`, `{data: {same: null, new: null}}`))
	w.OnStep = func(cfn.Step) {
		require.NotRegexp(t, `"(ours|under|source)"|eA==`, w.get(secret).GetAnnotations()["cfnkube.io/patches"])
	}
	w.rollBack(b)
	require.JSONEq(t, `{"same":"eA==","old":"eA=="}`, w.json(secret, "data"))
	w.deploy(b)
	require.JSONEq(t, `{"same":"eA==","new":"eA=="}`, w.json(secret, "data"))
}

func TestEditOfASharedPatchLeavesItInForce(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	shared := w.patch("cm/a", "merge", `{data: {v: shared}}`, "")
	w.deploy(named("Other", shared), shared)
	w.deploy(named("Other", shared), w.patch("cm/a", "merge", `{data: {more: x}}`, ""))
	require.JSONEq(t, `{"v":"shared","more":"x"}`, w.json(configMap("a", ""), "data"))
}

func TestEditOfAPatchBeneathAnotherIsRolledBack(t *testing.T) {
	t.Parallel()
	for _, restore := range []string{"", `{data: {v: original}}`} {
		t.Run(fmt.Sprint("with restore patches: ", restore != ""), func(t *testing.T) {
			w := newWorld(t, small)
			w.create(configMap("a", "original"))
			setting := func(name, value string) cfn.Resource {
				return named(name, w.patch("cm/a", "merge", `{data: {v: `+value+`}}`, restore))
			}
			w.deploy(setting("A", "first"), setting("B", "later"))
			w.rollBack(setting("A", "edited"), setting("B", "later"))
			require.Equal(t, "later", w.value("a"))
			w.deploy(setting("A", "first"))
			require.Equal(t, "first", w.value("a"))
			w.destroy()
			require.Equal(t, "original", w.value("a"))
		})
	}
}
