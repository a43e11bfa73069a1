package patch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cfnkube/cfnkube/internal/aws/secrets"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// resolve gives p's patch its secrets, if it asks for them.
func (t *target) resolve(ctx context.Context, client *secrets.Client, p properties) (err error) {
	if p.ResolveSecrets {
		p.apply.resolved = runtime.DeepCopyJSONValue(p.apply.body)
		t.resolved, err = client.Resolve(ctx, p.apply.resolved)
	}
	return err
}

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

// refuseOwnSecrets is for a patch whose own secret is an old value, or a name in a path.
func (t *target) refuseOwnSecrets(e *entry) error {
	if fields, _ := json.Marshal([][]field{e.Fields, e.Sets, e.Under, e.Unsaved}); t.resolved.In(string(fields)) {
		return fmt.Errorf("%s: remembering the patched fields would copy a resolved secret: "+
			"set RestorePatchJson, and keep secrets out of names", t.ref)
	}
	return nil
}

// discreet takes out each digest of a value in which d may have put a secret.
func (t *target) discreet(d *document, fields []field, before, after object) (safe []field) {
	copiesSecrets := d.copies() && holding.HoldsSecrets(t.live)
	for _, f := range fields {
		value, _ := json.Marshal(fielddiff.ValueAt(after, f.Path))
		if !f.Made && (copiesSecrets || t.resolved.In(string(value))) {
			f = withoutDigests(f, before)
		}
		safe = append(safe, f)
	}
	return safe
}

// withoutDigests widens a field to its whole list if only a digest names it.
func withoutDigests(f field, before object) field {
	f.Ours = ""
	if strings.HasPrefix(f.Path[len(f.Path)-1], "#") {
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
