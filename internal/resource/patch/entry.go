package patch

import (
	"encoding/json"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
)

// entry is one patch. Identical patches share it.
type entry struct {
	Digest string       `json:"digest"`
	Claims claim.Claims `json:"claims"`
	// Copied are the holders whose claims came with the object from another place. The patch was there before any claim here.
	Copied []string `json:"copied,omitempty"`
	// Adopted says that the patch changed nothing, so something else had put it in force.
	Adopted bool `json:"adopted,omitempty"`
	// Remembers says that Fields hold old values. Otherwise they only mark what was changed.
	Remembers   bool    `json:"remembers,omitempty"`
	Subresource string  `json:"subresource,omitempty"`
	Fields      []field `json:"fields,omitempty"`
	// Sets marks what else the patch sets. It must outlast an earlier patch that set it too.
	Sets []field `json:"sets,omitempty"`
	// Under stands in for Fields that hold no old values, as far as the way back to earlier patches goes.
	Under []field `json:"under,omitempty"`
	// Unsaved marks what the patch changed without recording the old values, which might be another resource's secrets.
	Unsaved []field `json:"unsaved,omitempty"`
	// Secret says that what the patch sets is secret, so that neither a value nor a digest of it is stored.
	Secret bool `json:"secret,omitempty"`
	// Source is kept while the patch lies on an earlier one of its stack, which it may be replacing.
	Source *source `json:"source,omitempty"`
	// Overtook lists the patches that had set the same fields later, until the edit that made this one.
	Overtook []string `json:"overtook,omitempty"`
	// Found is set while the patch is the one that took the place of a copied one.
	Found *found `json:"found,omitempty"`
}

// source is a patch as its template had it.
type source struct {
	Type   string          `json:"type"`
	Body   json.RawMessage `json:"body"`
	Native bool            `json:"native,omitempty"`
}

// largestSource keeps a large patch from filling the annotations.
const largestSource = 16 << 10

func sourceOf(d *document) *source {
	if body, _ := json.Marshal(d.body); len(body) <= largestSource {
		return &source{d.kind, body, d.native}
	}
	return nil
}

// document returns nil if there is no source, or none that can be read.
func (s *source) document() *document {
	var body any
	if s == nil || utiljson.Unmarshal(s.Body, &body) != nil {
		return nil
	}
	d, _ := newDocument("a later patch", s.Type, body)
	if d != nil {
		d.native = s.Native
	}
	return d
}

// found is the way back to an object as it was copied.
type found struct {
	Patch  *entry  `json:"patch"`
	Fields []field `json:"fields,omitempty"`
}

func (e *entry) sound() bool {
	pathless := func(f field) bool { return len(f.Path) == 0 }
	return e != nil && !slices.ContainsFunc(slices.Concat(marks(e), e.Under), pathless) &&
		(e.Found == nil || e.Found.Patch.sound() && !slices.ContainsFunc(e.Found.Fields, pathless))
}

// marks lists all that the patches have set.
func marks(entries ...*entry) (fields []field) {
	for _, e := range entries {
		fields = slices.Concat(fields, e.Fields, e.Sets, e.Unsaved)
	}
	return fields
}

// known lists the fields that can be put back without a restore patch.
func (e *entry) known() []field {
	switch {
	case e.Remembers:
		return e.Fields
	case e.Under != nil:
		return e.Under
	}
	return filter(e.Fields, isItem) // an item that is there was added
}

// describe notes in e what d did to a view that had the earlier patches.
func (t *target) describe(e *entry, d *document, before, after object, earlier []*entry) {
	e.Fields, e.Sets, e.Under, e.Unsaved = nil, nil, nil, nil
	needsUnder := !e.Remembers && len(earlier) > 0 && before["kind"] != "Secret"
	for _, f := range t.discreet(d, fielddiff.Written(before, after), before, after) {
		if needsUnder && (f.Old == nil || entangled(f, marks(earlier...), d.kind == jsonPatch)) {
			e.Under = append(e.Under, f)
		}
		e.add(f)
	}
	e.mark(d.sets(before))
}

func (e *entry) add(f field) {
	if !e.Remembers {
		f.Old, f.Ours = nil, ""
	}
	e.Fields = append(e.Fields, f)
}

func (e *entry) mark(fields []field) {
	for _, f := range fields {
		if !f.Made && !slices.ContainsFunc(marks(e), samePath(f)) {
			e.Sets = append(e.Sets, field{Path: f.Path})
		}
	}
}

// inherit takes on a field of an earlier patch that has gone.
func (e *entry) inherit(f field) {
	if slices.ContainsFunc(e.Under, f.Overlaps) {
		e.Under = append(e.Under, f)
	}
	e.Adopted = false
	e.add(f)
}

// handOver returns the fields that no later patch has set again. For the others, the first
// such patch learns what they held originally, and puts that back in its turn.
func handOver(fields []field, later []*entry) (free []field) {
	set := make([][]field, len(later))
	for i, e := range later {
		set[i] = marks(e)
	}
	for _, f := range fields {
		heir := slices.IndexFunc(set, func(fields []field) bool {
			return slices.ContainsFunc(fields, func(g field) bool {
				return f.Overlaps(g) || f.Made && !g.Made && field{Path: f.Path}.Overlaps(g)
			})
		})
		if heir < 0 {
			free = append(free, f)
		} else {
			later[heir].inherit(f)
		}
	}
	return free
}
