package manifest

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/props"
	"github.com/cfnkube/cfnkube/internal/signin"
)

type properties struct {
	signin.Access
	objects        []*unstructured.Unstructured
	prune          bool
	pruneLabel     labels.Selector
	overwrite      bool
	skipValidation bool
	deleteAdopted  bool

	raw json.RawMessage
}

// decode returns whatever is sound beside its error, because old properties and those of a Delete
// must be used as far as they go.
func decode(req function.Request, raw json.RawMessage) (properties, error) {
	d := props.NewDecoder(raw)
	p := properties{
		raw:            raw,
		Access:         signin.DecodeAccess(d),
		prune:          d.Bool("Prune", true),
		pruneLabel:     labels.Nothing(),
		overwrite:      d.Bool("Overwrite", false),
		skipValidation: d.Bool("SkipValidation", false),
		deleteAdopted:  d.Bool("DeleteAdopted", false),
	}
	if text := d.String("PruneLabel"); text == "" {
		p.prune = p.prune && !req.CDKType()
	} else if selector, err := labels.Parse(text); err == nil {
		p.pruneLabel = selector
	} else {
		p.prune = false
		d.Problem("PruneLabel", "must be a label's key, or key=value")
	}
	if text := d.Required("Manifest"); text != "" {
		var problems []string
		p.objects, problems = parse(text)
		for _, problem := range problems {
			d.Problem("Manifest", "%s", problem)
		}
	}
	return p, req.Check(d)
}

func (p properties) digest() string { return claim.PropertiesDigest(p.raw) }
