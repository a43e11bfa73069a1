package model

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"
)

// author draws the next template, as a person would edit it.
type author struct {
	t         *rapid.T
	old, next template
	serial    *int     // makes names and values that no history has twice
	edited    []string // a slot takes one edit at a time, since releasing a thing never restores its content
}

var edits = map[string]func(*author, int){
	"create":   func(a *author, _ int) { a.create() },
	"update":   (*author).update,
	"resize":   (*author).resize,
	"rename":   (*author).rename,
	"move":     (*author).move,
	"retarget": (*author).retarget,
	"toggle":   (*author).toggle,
	"remove":   func(a *author, i int) { a.next = slices.Delete(a.next, i, i+1) },
}

var editOdds = []string{"create", "update", "rename", "resize", "move", "retarget", "create", "update", "toggle", "remove"}

func (a *author) edit() string {
	name, i := pick(a.t, "edit", editOdds), rapid.IntRange(0, max(0, len(a.next)-1)).Draw(a.t, "slot")
	if len(a.next) == 0 || slices.Contains(a.edited, a.next[i].name) {
		name = "create"
	} else {
		a.edited = append(a.edited, a.next[i].name)
	}
	edits[name](a, i)
	return name
}

func pick[T any](t *rapid.T, label string, from []T) T { return rapid.SampledFrom(from).Draw(t, label) }

func (a *author) fresh(prefix string) string {
	*a.serial++
	return fmt.Sprint(prefix, *a.serial)
}

func (a *author) freshName() string {
	a.edited = append(a.edited, a.fresh("R"))
	return a.edited[len(a.edited)-1]
}

func (a *author) isFree(th thing) bool { return a.old.valueOf(th) == "" && a.next.valueOf(th) == "" }

// take gives the slot a thing that nothing lists, if there is one.
func (a *author) take(s *slot) bool {
	free := slices.DeleteFunc(slices.Clone(names[s.kind]), func(name string) bool {
		return s.values[name] != "" || !a.isFree(thing{s.kind, s.cluster, name})
	})
	if len(free) > 0 {
		s.values[pick(a.t, "thing", free)] = a.fresh("v")
	}
	return len(free) > 0 || names[s.kind] == nil
}

func (a *author) create() {
	flag := func(label string) bool { return rapid.Bool().Draw(a.t, label) }
	s := slot{
		name: a.freshName(), kind: pick(a.t, "kind", kinds), cluster: pick(a.t, "cluster", []int{0, 0, 1}), values: map[string]string{},
		cdk: flag("cdk"), adopt: flag("adopt"), variant: flag("variant"),
	}
	if !a.take(&s) {
		return
	}
	if s.kind == manifest {
		a.take(&s)
	}
	a.next = append(a.next, s)
}

func (a *author) update(i int) {
	for _, th := range a.next[i].things() {
		a.next[i].values[th.name] = a.fresh("v")
	}
}

func (a *author) resize(i int) {
	s := &a.next[i]
	if s.kind != manifest {
		a.update(i)
		return
	}
	change := pick(a.t, "change", []string{"add", "drop", "swap"})
	if change != "add" && len(s.values) > 0 {
		delete(s.values, pick(a.t, "dropped", s.things()).name)
	}
	if change != "drop" {
		a.take(s)
	}
}

func (a *author) rename(i int) {
	s := &a.next[i]
	if s.name, s.adopt = a.freshName(), true; s.kind != patch {
		s.cdk = rapid.Bool().Draw(a.t, "cdk")
	}
}

// move gives one object to another manifest, old or new, which comes first.
func (a *author) move(i int) {
	from := a.next[i]
	if from.kind != manifest || len(from.values) == 0 {
		a.rename(i)
		return
	}
	to := slot{name: a.freshName(), kind: manifest, cluster: from.cluster, values: map[string]string{}}
	if j := slices.IndexFunc(a.next, func(s slot) bool {
		return s.kind == manifest && s.cluster == from.cluster && !slices.Contains(a.edited, s.name)
	}); j >= 0 {
		to, a.edited = a.next[j], append(a.edited, a.next[j].name)
		a.next = slices.Delete(a.next, j, j+1)
	}
	name := pick(a.t, "moved", from.things()).name
	to.values[name], to.adopt = from.values[name], true
	delete(from.values, name)
	a.next = slices.Insert(a.next, 0, to)
}

func (a *author) retarget(i int) {
	s := a.next[i]
	if s.values = map[string]string{}; s.kind == manifest || rapid.Bool().Draw(a.t, "other cluster") {
		s.cluster = 1 - s.cluster
	}
	if a.take(&s) {
		a.next[i] = s
	}
}

func (a *author) toggle(i int) {
	if s := &a.next[i]; s.kind == manifest && rapid.Bool().Draw(a.t, "source") {
		s.variant = !s.variant
	} else {
		s.adopt = !s.adopt
	}
}
