// Package addon is the resource type that manages an EKS add-on.
package addon

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/props"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// The default Timeouts are Terraform's.
const (
	writeTimeout  = 20 * time.Minute
	deleteTimeout = 40 * time.Minute
)

// Type describes the type.
var Type = resource.Type{
	Name:       "Custom::EksAddon",
	Properties: props.Of[properties](),
	Attributes: []string{"Arn", "AddonVersion", "Status", "CreatedAt", "ModifiedAt", "TagsAll"},
	New:        func(env *resource.Env) resource.Handler { return newHandler(resource.Shared(env, eksapi.New)).plan },
	Preview: func(env *resource.Env) resource.Handler {
		return newHandler(eksapi.New(withOverlay(env.AWS), env.Retry)).preview
	},
}

func newHandler(clients *eksapi.Clients) handler {
	h := handler{clients: clients}
	h.defaultTags, h.defaultTagsErr = parseDefaultTags(os.Getenv(defaultTagsVariable))
	return h
}

type handler struct {
	clients        *eksapi.Clients
	defaultTags    map[string]string
	defaultTagsErr error
}

// progress is what one invocation tells the next. docs/addon.md describes the format.
type progress struct {
	// Wrote says that the add-on may carry this event's claim.
	Wrote bool `json:"wrote,omitempty"`
	// Sent says that every write has been made, and only waiting is left.
	Sent     bool   `json:"sent,omitempty"`
	Version  string `json:"version,omitempty"`
	UpdateID string `json:"updateId,omitempty"`
	// Judge says that the event succeeds only if the add-on becomes healthy.
	Judge bool `json:"judge,omitempty"`
	// Unwell is when the add-on was first seen in a state that is given time to pass.
	Unwell time.Time `json:"unwell,omitzero"`
	// Removal is a DeleteAddon that has been sent.
	Removal *removal `json:"removal,omitempty"`
	// Cleared says that a failed change of target has been dealt with.
	Cleared bool `json:"cleared,omitempty"`
	// Replaced are the associations of a preserved predecessor that have been deleted to make way.
	Replaced []*types.PodIdentityAssociation `json:"replaced,omitempty"`
	// Served are the service accounts that have the wanted role by an association outside the add-on.
	Served []string `json:"served,omitempty"`
	// Taken is what the event has to put back if it fails.
	Taken *takeOver `json:"taken,omitempty"`
}

func (h handler) plan(ctx context.Context, req resource.Request) resource.Plan {
	p, err := h.decode(req.New)
	if req.RequestType == cfnresponse.Delete {
		if err != nil {
			req.Warn(time.Now(), "some properties are at fault, so the add-on's software is preserved", "error", err.Error())
			p.preserve = true
		}
		p.Timeout = cmp.Or(p.Timeout, deleteTimeout)
		o := h.deleter(req, p)
		return o.plan(ctx, o.planDelete, o.delete)
	}
	if err = cmp.Or(err, h.defaultTagsErr); err != nil {
		return resource.Plan{Err: err}
	}
	p.Timeout = cmp.Or(p.Timeout, writeTimeout)
	o := h.writer(req, p)
	return o.plan(ctx, o.planPut, o.put)
}

// writer sets the aim by the physical id, which is the target's name.
func (h handler) writer(req resource.Request, p properties) *operation {
	o := h.operation(req, p)
	if req.RequestType == cfnresponse.Create {
		return o
	}
	switch old, _ := h.decode(req.Old); {
	case req.PhysicalResourceID != p.id():
		if o.actor.Aim = claim.Move; old.named() && old.target != p.target {
			o.former = h.operation(req, old)
			o.former.had = true
		}
	case old.target == p.target:
		o.actor.Aim, o.old = claim.Same, old
	case old.named():
		o.actor.Aim, o.former = claim.Back, h.operation(req, old)
		o.former.actor.ID, o.former.actor.Properties = "", old.digest
	default:
		o.actor.Aim = claim.Undo
	}
	o.had = o.actor.Established()
	return o
}

// deleter goes by the physical id, which holds even where the properties do not parse.
func (h handler) deleter(req resource.Request, p properties) *operation {
	named, issued := targetOf(req.PhysicalResourceID)
	if issued && named != p.target {
		p.target, p.preserve = named, p.preserve || named.essential()
	}
	o := h.operation(req, p)
	if !issued || req.FailedCreate != "" {
		o.actor.ID = "" // the resource never came to be
	}
	o.had = o.actor.ID != ""
	return o
}

func (h handler) operation(req resource.Request, p properties) *operation {
	o := &operation{properties: p, req: req, actor: claim.Writer(req.Event), client: h.clients.For(p.cluster), began: time.Now()}
	o.actor.ID = p.id()
	o.actor = o.actor.At(o.client.SDK.Options().Region, p.cluster.Name, p.name)
	return o
}
