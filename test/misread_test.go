package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// misreading is a type with a mistake that the first release read in its own way.
type misreading struct {
	function string
	// with returns the resource with a value as it is typed.
	with func(w *world, typed string) cfn.Resource
	// mistake is typed, and was read as misread.
	mistake, misread, reason string
	value                    func(w *world) string
}

var misreadings = map[string]misreading{
	"manifest": {
		with: func(w *world, typed string) cfn.Resource {
			return with(w.manifest(), "Namespace", w.name, "Manifest", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  v: "+typed)
		},
		mistake: "!Ref Bucket", misread: "Bucket", reason: "Manifest document 1, line 5: CloudFormation does not evaluate !Ref inside text; put !Sub",
		value: func(w *world) string { return w.value("a") },
	},
	"patch": {
		with: func(w *world, typed string) cfn.Resource {
			if w.get(configMap("a", "")) == nil {
				w.create(configMap("a", "gone"))
			}
			return with(w.patch("cm/a", "", "", ""), "ApplyPatchJson", "data:\n  v: "+typed)
		},
		mistake: "!GetAtt Db.Port", misread: "Db.Port", reason: "ApplyPatchJson document 1, line 2: CloudFormation does not evaluate !GetAtt",
		value: func(w *world) string { return w.value("a") },
	},
	"chart": {
		with: func(w *world, typed string) cfn.Resource {
			url := box.AWS.PutObject(localaws.Bucket, w.name+".zip", smallChart("1.0.0").zip(w.t))
			return with(w.small(), "ChartAssetURL", url, "Values", "v: "+typed)
		},
		mistake: "!Ref Bucket", misread: "Bucket", reason: "Values document 1, line 1: CloudFormation does not evaluate !Ref",
		value: func(w *world) string { return w.value("app") },
	},
	"add-on": {
		function: "addon",
		with: func(w *world, typed string) cfn.Resource {
			return w.addon("coredns", "ConfigurationValues", fmt.Sprintf("corefile: %q", typed))
		},
		mistake: "{{resolve:secretsmanager:db}}", misread: "{{resolve:secretsmanager:db}}", reason: "ConfigurationValues holds a reference to a secret",
		value: func(w *world) string {
			return strings.Trim(strings.TrimPrefix(w.liveAddon("coredns").Configuration, "corefile: "), `"`)
		},
	},
}

func forEachMisreading(t *testing.T, test func(t *testing.T, w *world, m misreading)) {
	t.Parallel()
	for name, m := range misreadings {
		t.Run(name, func(t *testing.T) { test(t, newWorld(t, setup{function: m.function}), m) })
	}
}

func TestAMisreadingIsRefusedGoingForward(t *testing.T) {
	forEachMisreading(t, func(t *testing.T, w *world, m misreading) {
		mistaken := m.with(w, m.mistake)
		require.Contains(t, w.refuse(mistaken), m.reason)
		require.Equal(t, "cfnresponse:not-created", w.lastStep().Event.PhysicalResourceID)

		w.deploy(m.with(w, "good"))
		for range 2 { // the rollback of the first try must not open the way for the second
			require.Contains(t, w.refuse(mistaken), m.reason)
			require.Equal(t, "good", m.value(w))
		}
	})
}

// earlierCode keeps the function's ARN, since a resource's ServiceToken cannot change.
type earlierCode struct {
	*sandbox.Function
	arn string
}

func (c earlierCode) ARN() string { return c.arn }

// deployWithFirstRelease has the first release deploy each version of a resource in turn, and then upgrades the function.
func (w *world) deployWithFirstRelease(function string, versions ...cfn.Resource) {
	old := w.start(setup{function: function, firstRelease: true, env: []string{"CFNKUBE_MODE=direct"}})
	w.Provider.Function = earlierCode{old, w.function.ARN()}
	for _, r := range versions {
		w.deploy(r)
	}
	w.Provider.Function = w.function
}

func TestAMisreadingIsRefusedOnAStackOfTheFirstRelease(t *testing.T) {
	forEachMisreading(t, func(t *testing.T, w *world, m misreading) {
		w.deployWithFirstRelease(m.function, m.with(w, "good"))
		for range 2 {
			require.Contains(t, w.refuse(m.with(w, m.mistake)), m.reason)
			require.Equal(t, "good", m.value(w))
		}
	})
}

func TestALiveMisreadingCanBeMendedRolledBackAndDeleted(t *testing.T) {
	forEachMisreading(t, func(t *testing.T, w *world, m misreading) {
		mistaken := m.with(w, m.mistake)
		w.deployWithFirstRelease(m.function, mistaken)

		// These fail before they write, and each rollback returns to the mistake.
		w.refuse(with(m.with(w, "good"), "Unknown", "1"))
		w.refuse(with(m.with(w, "good"), "ClusterName", "absent"))
		require.Contains(t, w.refuse(m.with(w, m.mistake+"2")), m.reason)
		require.Equal(t, m.misread, m.value(w))

		w.rollBack(m.with(w, "good"))
		require.Equal(t, m.misread, m.value(w))
		w.destroy()
	})
}

// The mend then looks like the rollback of an Update that changed nothing.
func TestAMisreadingThatWasMendedByHandFirstIsRolledBackTo(t *testing.T) {
	t.Parallel()
	for name, mendByHand := range map[string]func(w *world){
		"manifest": func(w *world) { w.edit(configMap("a", ""), `{data: {v: good}}`) },
		"chart":    func(w *world) { w.helmProgram("3.19.0")("rollback", "app", "1") },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := newWorld(t), misreadings[name]
			good := m.with(w, "good")
			w.deployWithFirstRelease("", good, m.with(w, m.mistake))
			mendByHand(w)
			w.rollBack(good)
			require.Equal(t, m.misread, m.value(w))
		})
	}
}

func TestMendingAMisreadNamePrunesIt(t *testing.T) {
	w := newWorld(t)
	named := func(name string) cfn.Resource {
		return with(w.manifest(), "Namespace", w.name, "Manifest", "apiVersion: v1\nkind: ConfigMap\ndata: {v: x}\nmetadata:\n  name: "+name)
	}
	w.deployWithFirstRelease("", named("!Ref bucket"))
	w.create(configMap("taken", "theirs"))
	require.Contains(t, w.refuse(named("taken")), "already exists")
	w.rollBack(named("mended"))
	require.Equal(t, []string{"x", "gone"}, []string{w.value("bucket"), w.value("mended")})
	w.deploy(named("mended"))
	require.Equal(t, []string{"gone", "x", "theirs"}, []string{w.value("bucket"), w.value("mended"), w.value("taken")})
}

func TestATagInAFileIsRefused(t *testing.T) {
	w := newWorld(t)
	r := with(w.inS3("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: !Ref bucket\n"), "Namespace", w.name)
	require.Contains(t, w.refuse(r), "line 4: CloudFormation does not evaluate !Ref")
	require.Equal(t, "gone", w.value("bucket"))
}

func TestTextThatEndsInABlockScalar(t *testing.T) {
	w := newWorld(t)
	w.deploy(misreadings["manifest"].with(w, "|\n    one"), named("Chart", misreadings["chart"].with(w, "|\n  one")))
	require.Equal(t, []string{"one\n", "one\n"}, []string{w.value("a"), w.value("app")})
}

func TestResolveSecretsTurnedOnForAnUnchangedPatch(t *testing.T) {
	t.Parallel()
	for _, firstRelease := range []bool{false, true} {
		t.Run(fmt.Sprint("first release: ", firstRelease), func(t *testing.T) {
			w := newWorld(t)
			reference, _ := w.secret()
			w.create(configMap("a", "before"))
			r := asCDKPatch(w.patch("cm/a", "", fmt.Sprintf(`{data: {v: %q}}`, reference), `{data: {v: before}}`))
			if firstRelease {
				w.deployWithFirstRelease("", r)
			}
			w.deploy(r)
			w.rollBack(with(r, "ResolveSecrets", true))
			require.Equal(t, reference, w.value("a"))
			w.deploy(with(r, "ResolveSecrets", true))
			require.Equal(t, planted, w.value("a"))
			w.destroy()
			require.Equal(t, "before", w.value("a"))
		})
	}
}

func TestAnObjectListedTwiceOnCDKsType(t *testing.T) {
	w := newWorld(t)
	twice := w.cdkManifest(configMap("a", "first"), configMap("b", "1"), configMap("a", "last"))
	require.Contains(t, w.refuse(twice), "twice", "kubectl create fails on the second")
	w.deploy(w.cdkManifest(configMap("a", "1")))
	w.deploy(twice)
	require.Equal(t, "last", w.value("a"))
	w.refuse(w.cdkManifest(configMap("a", "2"), invalid))
	require.Equal(t, "last", w.value("a"))
	w.destroy()
	w.deploy(with(twice, "Overwrite", true))
	require.Equal(t, "last", w.value("a"))
}

func TestChartURLs(t *testing.T) {
	w := newWorld(t)
	archive := smallChart("1.0.0").tgz(t)
	server := w.serveHTTPS(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "encoded") {
			rw.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = rw.Write(archive)
	}))
	r := asCDKChart(with(w.small(), "ChartAssetURL", nil))
	for name, version := range map[string]string{"encoded": "", "stale": "0.9.0", "no-version-at-all": "latest"} {
		w.deploy(w.valued(with(r, "Chart", server.URL+"/"+name+".tgz", "Version", version), name))
		require.Equal(t, name, w.value("app"))
	}
}

func TestAJobThatIsDeletedDuringAWait(t *testing.T) {
	t.Parallel()
	job := func(annotations, spec string) string {
		return `{apiVersion: batch/v1, kind: Job, metadata: {name: job, annotations: {` + annotations + `}},
			spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: busybox}]}}, ` + spec + `}}`
	}
	for name, resource := range map[string]func(w *world, spec string) cfn.Resource{
		"manifest": func(w *world, spec string) cfn.Resource { return with(w.manifest(job("", spec)), "Wait", true) },
		"hook": func(w *world, spec string) cfn.Resource {
			return w.valued(w.small(), "1", job("helm.sh/hook: pre-install", spec))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			remove := func() {
				background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
				assert.NoError(t, w.resource(w.object(job("", ""))).Delete(context.Background(), "job", background))
			}
			w.when(watchOf("jobs"), remove)
			require.Contains(t, w.refuse(resource(w, "")), "Job "+w.name+"/job has failed: it was deleted before it completed")
			w.when(watchOf("jobs"), remove) // as its TTL would, between two looks
			w.deploy(resource(w, "ttlSecondsAfterFinished: 0"))
		})
	}
}

func TestAnnotationsThatLeaveNoRoomForAClaim(t *testing.T) {
	w := newWorld(t)
	full := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {big: ` + strings.Repeat("x", 256<<10-20) + `}}}`
	require.Regexp(t, "bytes for the annotation cfnkube.io/claims, .*: shorten or remove another", w.refuse(w.manifest(full)))
	w.create(full)
	require.Regexp(t, "cfnkube.io/patches, .*: shorten or remove another.*set RestorePatchJson", w.refuse(w.patch("cm/a", "", `{data: {v: x}}`, "")))
	require.NotContains(t, w.refuse(w.patch("cm/a", "", `{data: {v: x}}`, `{data: null}`)), "set RestorePatchJson")
}

func TestAPolicyThatRepeatsAMultiLineSecret(t *testing.T) {
	t.Parallel()
	const secret = "first-" + planted + "\n\tq7\nsecond \"zebra9\""
	for name, expression := range map[string]string{
		"joined":  `object.data.v.split('\\n').join(' ')`,
		"escaped": `strings.quote(strings.quote(object.data.v))`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(configMap("target", "1"))
			policy := echoingPolicy("Invalid")
			w.enforce(strings.Replace(policy[0], "object.data.v", expression, 1), policy[1])
			quoted, _ := json.Marshal(secret)
			for _, r := range []cfn.Resource{
				w.manifest(configMap("a", secret)), w.patch("cm/target", "", `{data: {v: `+string(quoted)+`}}`, ""), w.valued(w.small(), secret),
			} {
				reason := w.refuse(r)
				require.Regexp(t, `we do not allow \W*\[hidden\]`, reason)
				require.NotRegexp(t, "hunter2|q7|zebra9", reason)
			}
		})
	}
}

func TestAChartValueInAYAMLError(t *testing.T) {
	w := newWorld(t)
	chart := w.chart(smallChart("1.0.0").plus("templates/bare.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  annotations:\n    v: {{ .Values.v }}\n"))
	for _, value := range []string{
		"*zebra9 x", "&zebra9 [*zebra9]", "{{zebra9}}", "{[zebra9]: 1}", "!!int zebra9 x", "!!float |\n      zebra9\n      zebra9", "{~: zebra9}", "a\n--- zebra9", "a: zebra9: b", "@zebra9",
	} {
		reason := w.refuse(w.valued(chart, value))
		require.Contains(t, reason, "bare.yaml", value)
		require.NotContains(t, reason, "zebra9", value)
	}
	w.requireCleanLog("zebra9")
}
