package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func TestAnAdoptionThatFailsIsPutBack(t *testing.T) {
	secret := func(v string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {v: ` + v + `}}`
	}
	large := func(letter string) string { return configMap("large", strings.Repeat(letter, 100_000)) }
	t.Parallel()
	for name, exists := range map[string]bool{"in a Create": false, "in an Update": true} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(t *testing.T, w *world, h holder) {
				for _, text := range []string{given, secret("theirs"), large("t")} {
					w.create(text)
				}
				if exists {
					w.deploy(h.listing("B", configMap("other", "1")))
				}
				w.OnStep = func(step cfn.Step) {
					if !step.Answer.OK() {
						require.NotContains(t, w.json(secret(""), "metadata"), "dGhlaXJz", "the old value is in an annotation")
					}
				}
				require.Contains(t, w.refuse(neverReady(h.taking("B", taken, secret("ours"), large("o"), web))), "not ready")
				w.requireAsGiven()
				require.Equal(t, "dGhlaXJz", w.field(secret(""), "data", "v"))
				require.Equal(t, "t", w.value("large")[:1])
				require.NotContains(t, w.json(given, "metadata", "annotations"), "helm")
				require.Contains(t, w.warned("msg"), "only this event can put the object back as it was")
			})
		})
	}
}

func TestWhatAKilledAdoptionRemovedOfKubectlsFieldsIsPutBack(t *testing.T) {
	w := newWorld(t, setup{framework: true})
	w.createLikeKubectl(given)
	before, after := w.cdkManifest(configMap("a", "1")), w.cdkManifest(configMap("a", "1"), taken)
	w.deploy(before)
	w.killAt(func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/x") && r.URL.Query().Has("force") && !r.URL.Query().Has("dryRun")
	}, true)
	id := w.Answer("App").PhysicalResourceID
	w.killed(w.updateEvent(before, after, id))
	require.JSONEq(t, `{"v":"taken","new":"here"}`, w.json(given, "data"))
	require.True(t, w.send(w.updateEvent(after, before, id)).OK())
	w.requireAsGiven()
}

func TestAnAdoptedReleaseThatFailsIsPutBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		r, other := w.small(), w.otherStack()
		other.deploy(w.valued(r, "theirs"))
		w.disown()
		require.Contains(t, w.refuse(neverReady(with(w.valued(r, "ours", web), "Adopt", true))), "rolled it back to revision 1")
		require.Equal(t, "theirs", w.value("app"))
		require.Nil(t, w.get(web))
		require.Regexp(t, `2 (failed|superseded), 3 deployed$`, w.revisions())
		require.Nil(t, w.get(releaseRecord))
	})
}

// renaming gives two resources for one thing, whose content is the object x.
func forEachRenaming(t *testing.T, test func(t *testing.T, w *world, content func(name, object string) cfn.Resource)) {
	t.Parallel()
	t.Run("manifest", func(t *testing.T) {
		w := newWorld(t)
		test(t, w, func(name, object string) cfn.Resource {
			return named(name, with(w.manifest(object), "Overwrite", true))
		})
	})
	t.Run("chart", func(t *testing.T) {
		w := newWorld(t)
		small := with(w.small(), "Adopt", true, "MaxHistory", 1)
		test(t, w, func(name, object string) cfn.Resource { return named(name, w.valued(small, "1", object)) })
	})
}

func TestARenameWithAnEditIsRolledBack(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		w.deploy(content("A", given))
		w.rollBack(content("B", taken))
		w.requireAsGiven()
		w.deploy(content("B", taken))
		require.JSONEq(t, `{"v":"taken","new":"here"}`, w.json(given, "data"))
		w.destroy()
		require.Equal(t, "gone", w.value("x"))
	})
}

func TestARenameThatDropsAnAdoptedObjectIsRolledBack(t *testing.T) {
	t.Parallel()
	for want, meanwhile := range map[string]string{"taken": `{}`, "edited": `{data: {v: edited}}`} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			small := with(w.small(), "Adopt", true, "TakeOwnership", true, "RestoreAdopted", true)
			w.create(given)
			w.deploy(named("A", w.valued(small, "1", taken)))
			w.beforeRollback(func() {
				w.requireAsGiven()
				w.edit(given, meanwhile)
			})
			w.rollBack(named("B", w.valued(small, "1")))
			require.JSONEq(t, `{"v":"`+want+`","old":"here","new":"here"}`, w.json(given, "data"))
		})
	}
}

func TestPuttingBackLeavesWhatOthersHaveWritten(t *testing.T) {
	t.Run("by hand", func(t *testing.T) {
		forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
			w.deploy(content("A", given))
			w.deploy(content("A", given), content("B", taken))
			w.edit(given, `{data: {v: theirs, more: theirs}}`)
			w.deploy(content("A", given))
			require.JSONEq(t, `{"v":"theirs","old":"here","more":"theirs"}`, w.json(given, "data"))
		})
	})
	t.Run("just before the write", func(t *testing.T) {
		forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
			w.deploy(content("A", given))
			w.deploy(content("A", given), content("B", taken))
			var once sync.Once
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/x") {
					once.Do(func() { w.edit(given, `{data: {v: theirs}}`) })
				}
				next.ServeHTTP(rw, r)
			})
			w.deploy(content("A", given))
			require.JSONEq(t, `{"v":"theirs","old":"here"}`, w.json(given, "data"))
		})
	})
	t.Run("as another holder", func(t *testing.T) {
		forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
			w.deploy(content("A", given), content("B", taken))
			w.deploy(content("A", configMap("x", "taken")), content("B", taken))
			w.deploy(content("A", configMap("x", "taken")))
			require.Equal(t, "taken", w.value("x"))
		})
	})
	t.Run("as a holder of another type", func(t *testing.T) {
		forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
			w.deploy(taker.taking("B", taken), giver.listing("A", configMap("x", "taken")))
			w.deploy(giver.listing("A", configMap("x", "taken")))
			require.Equal(t, "taken", w.value("x"))
		})
	})
}

func TestAReleaseThatGoesBackLeavesAnObjectThatAnotherHolderHasWrittenWithTheSameContent(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		for _, restore := range []bool{false, true} {
			small := with(w.small(), "Adopt", true, "RestoreAdopted", restore)
			a, b, c := named("A", w.valued(small, "1", given)), named("B", w.valued(small, "2", taken)), h.taking("C", taken)
			w.deploy(a)
			w.deploy(a, b)
			w.deploy(a, b, c)
			w.deploy(a, c)
			require.JSONEq(t, `{"v":"taken","new":"here"}`, w.json(given, "data"))
			require.Equal(t, "1", w.value(a.Properties["Release"].(string)))
			w.destroy()
			require.Equal(t, "gone", w.value("x"))
		}
	})
}

func TestATakersLaterEventMakesTheTakeOverFinal(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		w.deploy(content("A", given), content("B", taken))
		w.deploy(content("A", given), with(content("B", taken), "ServiceTimeout", 600))
		w.deploy(content("A", given))
		require.Equal(t, "taken", w.value("x"))
	})
}

func TestRestoreAdopted(t *testing.T) {
	restoring := func(r cfn.Resource) cfn.Resource { return with(r, "RestoreAdopted", true) }
	t.Parallel()
	for name, end := range map[string]func(*world, holder){
		"on Delete":  func(w *world, _ holder) { w.destroy() },
		"on a prune": func(w *world, h holder) { w.deploy(restoring(h.taking("B"))) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(_ *testing.T, w *world, h holder) {
				w.create(given)
				w.deploy(restoring(h.taking("B", taken)))
				w.deploy(restoring(h.taking("B", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {v: later, old: edited}}`)))
				end(w, h)
				w.requireAsGiven()
			})
		})
	}
	t.Run("after renames and Updates", func(t *testing.T) {
		forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
			if r := content("A", given); r.Properties["Release"] == nil {
				w.create(given)
			} else {
				w.otherStack().deploy(r)
				w.disown()
			}
			for i, name := range []string{"A", "A", "B", "B"} {
				w.deploy(restoring(content(name, configMap("x", fmt.Sprint(i)))))
				require.Equal(t, fmt.Sprint(i), w.value("x"))
			}
			w.destroy()
			w.requireAsGiven()
		})
	})
	t.Run("after a rename that rolled back", func(t *testing.T) {
		forEachHolder(t, func(_ *testing.T, w *world, h holder) {
			w.create(given)
			w.deploy(restoring(h.taking("A", taken)))
			w.rollBack(restoring(h.taking("B", configMap("x", "later"))))
			w.destroy()
			w.requireAsGiven()
		})
	})
	for name, rollBack := range map[string]bool{"after a rename that drops it and the property": false, "after such a rename rolled back": true} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(_ *testing.T, w *world, h holder) {
				w.create(given)
				a, b := restoring(h.taking("A", taken)), h.listing("A")
				if b = named("B", b); b.Properties["Release"] != nil {
					b = with(b, "Adopt", true)
				}
				if w.deploy(a); rollBack {
					w.rollBack(b)
					require.Equal(t, "taken", w.value("x"))
					w.destroy()
				} else {
					w.deploy(b)
				}
				w.requireAsGiven()
			})
		})
	}
	t.Run("after a prune that rolled back", func(t *testing.T) {
		forEachHolder(t, func(_ *testing.T, w *world, h holder) {
			w.create(given)
			w.deploy(restoring(h.taking("A", taken)))
			w.refuse(neverReady(restoring(h.taking("A", web))))
			w.rollBack(restoring(h.taking("A")))
			w.destroy()
			w.requireAsGiven()
		})
	})
	t.Run("is refused for an adopted Secret", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			secret := func(name, v string) string {
				return `{apiVersion: v1, kind: Secret, metadata: {name: ` + name + `}, stringData: {v: ` + v + `}}`
			}
			w.create(secret("s", "theirs"))
			require.Contains(t, w.refuse(restoring(h.taking("B", secret("s", "ours")))), "RestoreAdopted cannot put it back")
			require.Equal(t, "dGhlaXJz", w.field(secret("s", ""), "data", "v"))
			w.deploy(restoring(h.taking("B", secret("own", "ours"))))
		})
	})
	t.Run("excludes DeleteAdopted", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			require.Contains(t, w.refuse(with(restoring(h.listing("B")), "DeleteAdopted", true)), "cannot be true together")
		})
	})
}

func TestPuttingBackDoesNoHarm(t *testing.T) {
	restoring := func(w *world, object string) cfn.Resource {
		return with(w.manifest(object), "Overwrite", true, "RestoreAdopted", true)
	}
	t.Parallel()
	t.Run("a CRD keeps its versions and schemas", func(t *testing.T) {
		w := newWorld(t)
		w.create(widgetCRD)
		newer := crd(crdVersion("v1", true, false, "colour: {type: string}") + ", " + crdVersion("v2", true, true, "colour: {type: string}"))
		w.deploy(restoring(w, strings.Replace(newer, "metadata: {", "metadata: {labels: {ours: x}, ", 1)))
		versions := w.json(widgetCRD, "spec", "versions")
		w.destroy()
		require.JSONEq(t, versions, w.json(widgetCRD, "spec", "versions"))
		require.Empty(t, w.get(widgetCRD).GetLabels())
	})
	t.Run("a refusal is logged, and the object released", func(t *testing.T) {
		w := newWorld(t)
		w.create(given)
		w.deploy(restoring(w, strings.Replace(taken, ", data:", ", immutable: true, data:", 1)))
		w.destroy()
		require.Equal(t, "taken", w.value("x"))
		require.Nil(t, w.claims(given))
		require.Contains(t, w.warned("msg"), "could not put an object back as it was")
	})
	t.Run("a resolved secret is not recorded", func(t *testing.T) {
		w := newWorld(t)
		w.create(given)
		reference, _ := w.secret()
		w.deploy(with(restoring(w, configMap("x", reference)), "ResolveSecrets", true))
		require.NotContains(t, w.claims(given), `"ours"`)
		require.Contains(t, w.claims(given), `"unsaved":true`)
	})
}

func TestWhatATakeOverFromKubectlRemovedIsPutBack(t *testing.T) {
	w := newWorld(t)
	w.createLikeKubectl(given)
	w.refuse(neverReady(with(w.cdkManifest(taken, web), "Overwrite", true)))
	w.requireAsGiven()
}

func TestPuttingBackLeavesWhatAHolderThatCameBackLists(t *testing.T) {
	forEachPair(t, func(_ *testing.T, w *world, giver, taker holder) {
		w.edit(given, `{data: {v: theirs}}`)
		w.rollBack(taker.taking("B", strings.Replace(given, "old: here", "old: here, new: here", 1)), giver.listing("A"))
		w.requireAsGiven()
	})
}

func TestACopyOfARollbackLeavesWhatAnotherHolderHasPutBackSince(t *testing.T) {
	w := newWorld(t)
	manifest, kept := holders["manifest"](w), configMap("kept", "1")
	w.deploy(manifest.listing("A", kept, given))
	var rollback cfn.Step
	w.OnStep = func(step cfn.Step) {
		switch step.Event.RequestType {
		case "Update":
			rollback = step
		case "Delete":
			w.replay([]cfn.Step{rollback}, func() any { return w.json(given, "data") })
		}
	}
	w.rollBack(manifest.taking("B", taken), manifest.listing("A", kept), manifest.taking("C", configMap("x", "third")))
	w.OnStep = nil
	require.Equal(t, "given", w.value("x"))
}
