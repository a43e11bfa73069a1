package addon

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/cluster/objectdiff"
	"github.com/cfnkube/cfnkube/internal/pretend"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// shown is an add-on as a preview shows it, under the names of the properties.
type shown = map[string]any

// preview compares the add-on's settings before and after the event, or with the properties.
func (h handler) preview(ctx context.Context, req resource.Request) resource.Plan {
	step := pretend.In(ctx)
	p, err := h.decode(req.New)
	o := h.deleter(req, p)
	if req.RequestType != cfnresponse.Delete {
		o = h.writer(req, p)
	}
	switch {
	case err != nil && step.Drift:
		return resource.Plan{Err: err}
	case err != nil && req.RequestType != cfnresponse.Delete, !o.named():
		return h.plan(ctx, req)
	}
	step.Mark(o.thing(), pretend.Looks)
	live, own, err := o.read(ctx)
	if err != nil {
		return h.plan(ctx, req) // which meets the same error, and knows what to make of it
	}
	before, err := o.settingsOf(ctx, live)
	if err != nil {
		return resource.Plan{Err: o.explain(err)}
	}
	if step.Drift {
		o.touch(ctx, before, o.wanted(before, own.versions[own.written]))
		return resource.Plan{}
	}
	reportAbandoned := o.watchAbandoned(ctx)
	return h.plan(ctx, req).Then(func(result cfnresponse.Result, err error) (cfnresponse.Result, error) {
		if err != nil {
			return result, err
		}
		reportAbandoned()
		live, err = o.report(ctx, before)
		if result.Data = map[string]string{"AddonVersion": result.Data["AddonVersion"]}; live != nil && !strings.HasPrefix(*live.AddonArn, pretendedARN) {
			result.Data["Arn"] = *live.AddonArn
		}
		return result, err
	})
}

// watchAbandoned returns what reports on the add-on that a rollback clears away. Like the rollback, it does without one out of reach.
func (o *operation) watchAbandoned(ctx context.Context) (report func()) {
	if o.abandoned == nil {
		return func() {}
	}
	live, _ := o.abandoned.aside().describe(ctx)
	before, _ := o.abandoned.aside().settingsOf(ctx, live)
	return func() {
		if before != nil {
			_, _ = o.abandoned.report(ctx, before)
		}
	}
}

func (o *operation) thing() pretend.Thing { return pretend.Thing{Cluster: o.cluster.Name, Key: o.id()} }

// report notes what has become of the add-on in the overlay, and returns it.
func (o *operation) report(ctx context.Context, before shown) (*types.Addon, error) {
	live, _ := o.describe(ctx) // the overlay has it by now
	after, err := o.settingsOf(ctx, live)
	o.touch(ctx, before, after)
	return live, err
}

func (o *operation) touch(ctx context.Context, before, after shown) {
	step, name := pretend.In(ctx), "add-on "+o.name
	if after != nil && before != nil {
		step.Mend(name, after, before)
	} else if after != nil {
		step.Mend(name, after, nil)
	}
	step.Touch(o.thing(), pretend.Touch{Name: name, Alias: o.id(), Before: before, After: after})
}

func (o *operation) settingsOf(ctx context.Context, live *types.Addon) (shown, error) {
	if live == nil {
		return nil, nil
	}
	identities, err := o.liveIdentities(ctx, live)
	document, _ := parseDocument(aws.ToString(live.ConfigurationValues))
	tags := map[string]string{}
	for key, value := range live.Tags {
		if !internalTag(key) {
			tags[key] = value
		}
	}
	return plain(shown{
		"metadata": shown{"uid": live.AddonArn}, "AddonVersion": live.AddonVersion, "ConfigurationValues": document.Value,
		"ServiceAccountRoleArn": optional(aws.ToString(live.ServiceAccountRoleArn)), "PodIdentityAssociations": identities, "Tags": tags,
	}), err
}

// plain returns a copy that holds only the types of decoded JSON.
func plain(s shown) (copied shown) {
	text, _ := json.Marshal(s)
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	_ = decoder.Decode(&copied)
	return copied
}

// wanted returns the live settings with those that the properties give.
func (o *operation) wanted(live shown, resolved string) shown {
	if live == nil {
		return shown{}
	}
	wanted := plain(live)
	switch running := objectdiff.Text(live, "AddonVersion"); {
	case o.exact() && !sameVersion(o.Version, running):
		wanted["AddonVersion"] = o.Version
	case !o.exact() && o.Version != "" && resolved != "":
		wanted["AddonVersion"] = resolved // what latest or default meant at the time
	}
	if o.configuration.given() {
		wanted["ConfigurationValues"] = o.configuration.likeLive(o.configuration.values, live["ConfigurationValues"])
	}
	if o.Role != "" {
		wanted["ServiceAccountRoleArn"] = o.Role
	}
	if o.identities != nil {
		wanted["PodIdentityAssociations"] = o.identities
	}
	for key, value := range o.tags {
		wanted["Tags"].(shown)[key] = value
	}
	return plain(wanted)
}

// likeLive gives the scalars of a native object, which are all text, the types that they have in live.
func (c configuration) likeLive(given, live any) any {
	switch given := given.(type) {
	case map[string]any:
		typed := map[string]any{}
		for key, member := range given {
			typed[key] = c.likeLive(member, objectdiff.At(live, key))
		}
		return typed
	case []any:
		typed, items := make([]any, len(given)), append(listOf(live), make([]any, len(given))...)
		for i, item := range given {
			typed[i] = c.likeLive(item, items[i])
		}
		return typed
	case string:
		if text, _ := json.Marshal(live); c.text == "" && strings.EqualFold(string(text), given) {
			return live
		}
	}
	return given
}

func listOf(node any) []any {
	list, _ := node.([]any)
	return list[:len(list):len(list)]
}
