package patch

import (
	"encoding/json"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/objectname"
	"github.com/cfnkube/cfnkube/internal/props"
	"github.com/cfnkube/cfnkube/internal/signin"
)

type properties struct {
	signin.Access
	target  objectname.Name
	apply   *document
	restore *document // nil if the old values are to be remembered
}

// decode returns whatever is sound beside its error.
func decode(req function.Request, raw json.RawMessage) (properties, error) {
	d := props.NewDecoder(raw)
	p := properties{Access: signin.DecodeAccess(d)}
	p.target = objectname.Decode(d, "ResourceNamespace")
	if text := d.Required("ResourceName"); text != "" {
		kind, name, _ := strings.Cut(text, "/")
		if kind != "" && objectname.Valid(name) {
			p.target.Type, p.target.Name = kind, name
		} else {
			d.Problem("ResourceName", "must be type/name, such as deployment/coredns")
		}
	}
	kind := d.Choice("PatchType", strategic, strategic, merge, jsonPatch)
	p.apply = decodeDocument(d, "ApplyPatch", kind, true)
	p.restore = decodeDocument(d, "RestorePatch", kind, req.CDKType())
	return p, req.Check(d)
}

func decodeDocument(d *props.Decoder, stem, kind string, required bool) *document {
	name, read := stem+"Json", d.String
	if required {
		read = d.Required
	}
	text := read(name)
	if text == "" {
		return nil
	}
	var body any
	if utiljson.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &body) != nil {
		d.Problem(name, "is not valid JSON")
		return nil
	}
	doc, problem := newDocument(name, kind, body)
	if problem != "" {
		d.Problem(name, "%s", problem)
	}
	return doc
}

// digest tells identical patches, however their text is laid out.
func (p properties) digest() string {
	if p.apply == nil {
		return ""
	}
	text, _ := json.Marshal(p.apply.body)
	return claim.Digest(p.target.Subresource, p.apply.kind, string(text))
}
