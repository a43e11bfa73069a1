package patch

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/redact"
)

// withholdOldValues takes out of a record each old value that it is about to gain while another resource has put secrets
// on the object. Nothing tells which of the values those are.
func (t *target) withholdOldValues(next *record) {
	unpatched := t.live.DeepCopy()
	annotate(unpatched, claim.PatchAnnotation, "")
	byHolder := holding.HoldsSecrets(unpatched)

	var stored []field
	if r, err := parseRecord(t.annotation()); err == nil {
		for _, e := range r.Patches {
			stored = slices.Concat(stored, e.Fields, e.Under)
		}
	}
	safe := func(f field) bool {
		return f.Old == nil || slices.ContainsFunc(stored, func(g field) bool { return samePath(f)(g) && bytes.Equal(f.Old, g.Old) })
	}
	for _, e := range next.Patches {
		byPatch := slices.ContainsFunc(next.Patches, func(other *entry) bool { return other != e && other.Secret })
		if !byHolder && !byPatch {
			continue
		}
		withheld := filter(e.Fields, func(f field) bool { return !safe(f) })
		e.Fields, e.Under = filter(e.Fields, safe), filter(e.Under, safe)
		for _, f := range withheld {
			e.Unsaved = append(e.Unsaved, field{Path: f.Path})
		}
		if len(withheld) > 0 {
			t.req.Warn(time.Now(), "another resource has put secrets on the object, so old values are not recorded: set RestorePatchJson",
				"object", t.ref.String(), "fields", names(withheld))
		}
	}
}

// discreet takes out each digest of a value that holds a secret.
func discreet(fields []field, before, after object, resolved redact.Values) (safe []field) {
	for _, f := range fields {
		if value, _ := json.Marshal(fielddiff.ValueAt(after, f.Path)); !f.Made && resolved.In(string(value)) {
			f = withoutDigests(f, before)
		}
		safe = append(safe, f)
	}
	return safe
}

// withoutDigests widens a field to its whole list if only a digest names it.
func withoutDigests(f field, before object) field {
	if f.Ours = ""; strings.HasPrefix(f.Path[len(f.Path)-1], "#") {
		f = field{Path: f.Path[:len(f.Path)-1]}
		if list := fielddiff.ValueAt(before, f.Path); list != nil {
			f.Old, _ = json.Marshal(list)
		}
	}
	return f
}

// copies reports whether the patch takes values from the object, which may be secret.
func (d *document) copies() bool {
	operations, _ := d.body.([]any)
	return slices.ContainsFunc(operations, func(operation any) bool { return operation.(object)["from"] != nil })
}

func (e *entry) forgetDigests(before object) {
	fields := e.Fields
	e.Fields, e.Under = nil, nil
	for _, f := range fields {
		e.add(withoutDigests(f, before))
	}
}
