package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// dice make every choice of a history.
type dice struct {
	*rand.Rand
	serial int
}

func pick[T any](d *dice, from []T) T { return from[d.IntN(len(from))] }

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// fresh makes names and values that no history has twice.
func (d *dice) fresh(prefix string) string {
	d.serial++
	return fmt.Sprint(prefix, d.serial)
}

func (d *dice) shuffled(keys []string) []string {
	d.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

// author draws the next template, as a person would edit it.
type author struct {
	*dice
	old, next template
	// lingering is what a deployment that failed without rollback has yet to clean up, or has tried.
	lingering template
	seen      view
	// early keeps to what the first release handles.
	early bool
	// backups are the resources whose things must first be restored in the other cluster.
	backups template
}

var edits = map[string]func(*author, *slot){
	"create":          func(a *author, _ *slot) { a.create() },
	"update":          (*author).update,
	"resize":          (*author).resize,
	"rename":          (*author).rename,
	"rename and edit": func(a *author, s *slot) { a.rename(s); pick(a.dice, []func(*slot){a.update, a.resize})(s) },
	"move":            func(a *author, s *slot) { a.share(s, true) },
	"share":           func(a *author, s *slot) { a.share(s, false) },
	"retarget":        (*author).retarget,
	"migrate":         (*author).migrate,
	"toggle":          (*author).toggle,
	"remove": func(a *author, s *slot) {
		a.next = where(a.next, func(other slot) bool { return other.name != s.name })
	},
}

var (
	earlyEdits = []string{"create", "create", "update", "resize", "rename", "toggle"}
	laterEdits = append(slices.Sorted(maps.Keys(edits)), "update", "resize", "move", "move", "create")
)

// crowded is the size of a template at which its author would rather remove than add.
const crowded = 5

func (a *author) edit() string {
	if len(a.next) < 2 {
		a.create()
		return "create"
	}
	name := pick(a.dice, laterEdits)
	if *contended && a.oneIn(2) {
		name = pick(a.dice, []string{"share", "share", "move", "rename", "rename and edit"})
	}
	if a.early {
		name = pick(a.dice, earlyEdits)
	}
	if len(a.next) >= crowded && a.oneIn(2) {
		name = "remove"
	}
	s := &a.next[a.IntN(len(a.next))]
	if a.early && s.String() != a.old.named(s.name).String() {
		name = "create" // the first release cannot undo a rename with an edit
	}
	s.quirk = ""
	edits[name](a, s)
	return name
}

// isFree reports whether no template lists the thing. The first release is given only things that it can make itself.
func (a *author) isFree(th thing) bool {
	return !a.old.lists(th) && !a.next.lists(th) && !a.lingering.lists(th) && (!a.early || th.kind == patch || !a.seen.has(th))
}

// take gives the slot a free thing of a kind, if there is one.
func (a *author) take(s *slot, k kind) bool {
	free := where(names[k], func(name string) bool {
		return s.values[name] == "" && a.isFree(thingNamed(s.cluster, name)) && (name != immutable || s.kind == manifest && !a.early)
	})
	if len(free) == 0 {
		return names[k] == nil
	}
	name := pick(a.dice, free)
	s.values[name] = a.fresh("v")
	s.replace = s.replace || name == immutable && !a.oneIn(4)
	if th := thingNamed(s.cluster, name); a.seen.has(th) && !a.oneIn(3) {
		s.allowTaking(th)
	}
	return true
}

func (s *slot) allowTaking(th thing) {
	if s.kind == chart && th.kind == manifest {
		s.takeOwnership = true
	} else {
		s.adopt = true
	}
}

// blank is a new resource with its target, and no objects but a manifest's first.
func (a *author) blank(k kind, cluster int) (s slot, ok bool) {
	s = slot{name: a.fresh("R"), kind: k, cluster: cluster, values: map[string]string{}, labels: map[string]string{}}
	if *only != "" && !strings.Contains(*only, string(k)) {
		return s, false
	}
	s.cdk, s.variant = a.oneIn(3), a.oneIn(3) && (k == manifest || k == patch)
	for range a.IntN(3) {
		a.toggle(&s)
	}
	return s, a.take(&s, k)
}

func (a *author) create() {
	k, cluster := pick(a.dice, kinds), pick(a.dice, []int{0, 0, 0, 1})
	if *contended {
		k, cluster = pick(a.dice, []kind{manifest, chart}), 0
	}
	if s, ok := a.blank(k, cluster); ok {
		if s.hasObjects() {
			a.take(&s, manifest)
		}
		a.relabel(&s)
		a.next = append(a.next, s)
	}
}

func (a *author) update(s *slot) {
	for _, th := range s.things() {
		if th.name != budget && !a.oneIn(4) {
			s.values[th.name] = a.fresh("v")
		}
	}
	a.relabel(s)
}

func (a *author) relabel(s *slot) {
	if s.kind != patch {
		return
	}
	switch label := pick(a.dice, []string{"old", "new"}); {
	case a.oneIn(4):
		delete(s.labels, label)
	case label == "old" && a.oneIn(2):
		s.labels[label] = ""
	default:
		s.labels[label] = a.fresh("v")
	}
}

// movable leaves out the budget, whose content a rollback to its old apiVersion does not write.
func movable(s slot) []thing {
	return where(s.objects(), func(th thing) bool { return th.name != budget })
}

func (a *author) resize(s *slot) {
	if !s.hasObjects() {
		a.update(s)
		return
	}
	change := pick(a.dice, []string{"add", "drop", "swap"})
	if objects := s.objects(); change != "add" && len(objects) > 0 {
		delete(s.values, pick(a.dice, objects).name)
	}
	if change != "drop" {
		a.take(s, manifest)
	}
}

func (a *author) rename(s *slot) {
	if s.name, s.adopt = a.fresh("R"), true; s.kind != patch {
		s.cdk = a.oneIn(3)
	}
}

// share lists an object in another manifest or chart too, be that old or new.
func (a *author) share(from *slot, move bool) {
	if len(movable(*from)) == 0 {
		a.resize(from)
		return
	}
	th := pick(a.dice, movable(*from))
	fits := func(s slot) bool { return s.kind == manifest || s.kind == chart && th.ordinary() }
	takers := where(a.next, func(s slot) bool { return fits(s) && s.cluster == th.cluster && !s.lists(th) })
	if len(takers) == 0 || a.oneIn(3) {
		s, ok := a.blank(pick(a.dice, []kind{manifest, chart}), th.cluster)
		if !ok || !fits(s) {
			return
		}
		if s.kind == manifest {
			clear(s.values)
		}
		takers = template{s}
	}
	to := pick(a.dice, takers)
	if to.values[th.name], to.quirk = from.values[th.name], ""; a.oneIn(2) {
		to.values[th.name] = a.fresh("v")
	}
	if to.allowTaking(th); move {
		delete(from.values, th.name)
	}
	a.next = append(where(a.next, func(s slot) bool { return s.name != to.name }), to)
}

func (a *author) retarget(s *slot) {
	moved := *s
	if moved.values = map[string]string{}; s.kind == manifest || a.oneIn(2) {
		moved.cluster = 1 - s.cluster
	}
	if !a.take(&moved, s.kind) {
		return
	}
	if s.kind == chart && moved.cluster == s.cluster && a.oneIn(2) {
		for _, th := range s.objects() {
			moved.values[th.name], moved.takeOwnership = s.values[th.name], true
		}
	}
	*s = moved
}

// migrate points the resource at a cluster that has been restored from a backup of its own.
func (a *author) migrate(s *slot) {
	old := a.old.named(s.name)
	occupied := slices.ContainsFunc(slices.Concat(old.things(), s.things()), func(th thing) bool {
		th.cluster = 1 - th.cluster
		return a.seen.has(th) && old.hasObjects() || !a.isFree(th)
	})
	if len(old.values) == 0 || old.target() != s.target() || occupied || a.lingering != nil {
		a.retarget(s)
		return
	}
	s.cluster, s.adopt, a.backups = 1-s.cluster, false, append(a.backups, old)
}

func (a *author) toggle(s *slot) {
	switches := map[kind][]*bool{
		manifest: {&s.adopt, &s.adopt, &s.variant, &s.keep, &s.keep, &s.replace, &s.deleteAdopted, &s.restore, &s.restore},
		chart:    {&s.adopt, &s.takeOwnership, &s.deleteAdopted, &s.restore, &s.restore},
		addon:    {&s.adopt, &s.adopt, &s.deleteAdopted},
		patch:    {&s.variant},
	}[s.kind]
	if a.early {
		switches = []*bool{&s.adopt}
	}
	if len(switches) > 0 {
		flipped := pick(a.dice, switches)
		*flipped = !*flipped
		if s.restore && s.deleteAdopted { // they exclude each other
			s.restore, s.deleteAdopted = flipped == &s.restore, flipped == &s.deleteAdopted
		}
	}
}

// arrange puts the next template in a random order in which each object that stays has its taker come before its giver.
// There is none if two resources swap objects.
func (a *author) arrange() bool {
	type holder struct {
		name   string
		target thing
	}
	holderOf := func(s slot) holder {
		if s.kind == chart {
			return holder{target: s.target()}
		}
		return holder{s.name, s.target()}
	}
	holding := map[holder]slot{}
	for _, s := range a.old {
		holding[holderOf(s)] = s
	}
	mayGo := func(s slot) bool {
		return !slices.ContainsFunc(holding[holderOf(s)].objects(), func(th thing) bool {
			return !s.lists(th) && a.next.lists(th) && len(template(slices.Collect(maps.Values(holding))).listers(th)) == 1
		})
	}
	var arranged template
	for len(arranged) < len(a.next) {
		ready := where(a.next, func(s slot) bool { return arranged.named(s.name).name == "" && mayGo(s) })
		if len(ready) == 0 {
			return false
		}
		s := pick(a.dice, ready)
		arranged, holding[holderOf(s)] = append(arranged, s), s
	}
	a.next = arranged
	return true
}
