package owner

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
)

// patchRecord is as much of the stored format as tells who patches what.
type patchRecord struct {
	Version int `json:"v"`
	Patches []struct {
		claim.Record
		Fields, Sets, Unsaved []fielddiff.Field
	}
}

// patches finds the resources that patch the object.
func (q *inquiry) patches() error {
	text := q.live.GetAnnotations()[claim.PatchAnnotation]
	var stored patchRecord
	if text == "" {
		return nil
	} else if json.Unmarshal([]byte(text), &stored) != nil || stored.Version != 1 {
		return fmt.Errorf("%s: cannot read the annotation %s: it is not a record of patches in version 1", q.ref, claim.PatchAnnotation)
	}
	for _, patch := range stored.Patches {
		var fields []string
		for _, f := range slices.Concat(patch.Fields, patch.Sets, patch.Unsaved) {
			if !f.Made {
				fields = append(fields, strings.TrimPrefix(strings.Join(f.Path, ""), "."))
			}
		}
		for _, c := range patch.Claims {
			actor, cluster := q.deleter(c)
			if cluster != "" {
				actor = actor.At(path.Join(cluster, q.ref.GroupKind().String(), q.ref.Namespace, q.ref.Name))
			}
			// A patch is a thing with holders like any other. One that was copied was there before them.
			record := claim.Record{Claims: slices.Clone(patch.Claims), Adopted: patch.Adopted || len(patch.Copied) > 0}
			record.Localize(actor)
			tie := Tie{Relation: "patched by", Who: c.String(), StackID: c.Stack, Fields: fields, OnDelete: copied}
			claimed := record.Claims.Of(actor) != nil
			if verdict, why := record.Drop(actor, claim.Terms{}); verdict == claim.Delete {
				tie.OnDelete = "the patch is undone, and the object stays"
			} else if claimed {
				tie.OnDelete = "the patch stays in force, since " + why
			}
			q.Ties = append(q.Ties, tie)
		}
	}
	return nil
}
