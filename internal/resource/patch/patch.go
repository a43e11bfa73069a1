// Package patch is the resource type that changes part of an object, and puts it back on Delete.
package patch

import (
	"context"
	"time"

	"github.com/cfnkube/cfnkube/internal/aws/secrets"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/props"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Type describes the type.
var Type = resource.Type{
	Name: "Custom::KubernetesPatch",
	CDK: resource.Dialect{Name: "Custom::AWSCDK-EKS-KubernetesPatch", Defaults: map[string]string{
		"NeedsRestore": "true", "DropUnknown": "true", "LiteralReferences": "true",
	}},
	Properties: props.Of[properties](),
	SignsIn:    true,
	New:        func(env *resource.Env) resource.Handler { return newHandler(env).plan },
	Preview:    func(env *resource.Env) resource.Handler { return newHandler(env).preview },
}

func newHandler(env *resource.Env) handler {
	return handler{resource.Shared(env, signin.New), resource.Shared(env, secrets.New)}
}

type handler struct {
	clusters *signin.Clusters
	secrets  *secrets.Client
}

func (h handler) plan(ctx context.Context, req resource.Request) resource.Plan {
	if req.RequestType != cfnresponse.Delete {
		return h.planUpdate(ctx, req)
	}
	p, err := decode(req.New)
	if err != nil {
		req.Warn(time.Now(), "restoring only what the sound properties name", "error", err.Error())
	}
	return h.planRestore(ctx, req, claim.Deleter(req.Event), p)
}
