package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
)

const updateRemedy = "ResolveConflictsOnUpdate to OVERWRITE or PRESERVE"

// await follows what the event has started, and returns the add-on as it then is.
func (o *operation) await(ctx context.Context) (live *types.Addon, err error) {
	start := time.Now()
	waits := o.Wait && o.state.Judge
	err = eksapi.Poll(ctx, func() (string, error) {
		if waits && o.state.UpdateID != "" {
			if pending, err := o.followUpdate(ctx); pending != "" || err != nil {
				return pending, err
			}
		}
		var err error
		switch live, err = o.describe(ctx); {
		case err != nil:
			return "", err
		case live == nil && !o.lasted(o.client.Windows.NotYet):
			return "EKS does not list it", nil
		case live == nil:
			return "", errors.New("it has been deleted meanwhile")
		case !waits:
			return "", nil
		}
		return o.judge(ctx, live)
	})
	if err == nil && waits {
		o.info(start, "the add-on has settled", "status", live.Status)
	}
	return live, err
}

func (o *operation) followUpdate(ctx context.Context) (pending string, err error) {
	id := o.state.UpdateID
	update, pending, err := o.describeUpdate(ctx, id)
	if eksapi.IsNotFound(err) && !o.lasted(o.client.Windows.NotYet) {
		return "EKS does not list update " + id, nil
	}
	if update != nil && update.Status != types.UpdateStatusSuccessful {
		pending, err = o.followFailure(ctx, update)
	}
	if pending != "" || err != nil {
		return pending, err
	}
	o.state.UpdateID, o.state.Unwell = "", time.Time{}
	return "", nil
}

// describeUpdate returns an update only once it has ended.
func (o *operation) describeUpdate(ctx context.Context, id string) (_ *types.Update, pending string, _ error) {
	input := &eks.DescribeUpdateInput{Name: &o.cluster.Name, AddonName: &o.name, UpdateId: &id}
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.DescribeUpdate, input)
	if err != nil {
		return nil, "", err
	}
	if out.Update == nil || out.Update.Status == types.UpdateStatusInProgress {
		return nil, "update " + id + " is still InProgress", nil
	}
	return out.Update, "", nil
}

// followFailure waits for an update that was only slow. EKS marks such a one Failed, keeps its settings
// and lets the rollout go on, after which the add-on is ACTIVE.
func (o *operation) followFailure(ctx context.Context, update *types.Update) (pending string, err error) {
	var causes []string
	for _, e := range update.Errors {
		causes = append(causes, o.cause(string(e.ErrorCode), e.ErrorMessage, e.ResourceIds))
	}
	live, err := o.describe(ctx) // the update's own errors will do without it, unless time ran out in waiting
	if err != nil && ctx.Err() != nil {
		return "", err
	}
	if live != nil {
		causes = append(causes, slices.DeleteFunc(o.issues(live), func(issue string) bool { return slices.Contains(causes, issue) })...)
	}
	failure := withCauses(fmt.Sprintf("update %s ended as %s", o.state.UpdateID, update.Status), causes, updateRemedy)
	if live == nil || !mayHeal(update, live) {
		return "", errors.New(failure)
	}
	current, err := o.settingsOf(ctx, live)
	wanted, wantedErr := o.wantedSettings(ctx, current, o.old.fingerprints(), o.state.Version)
	switch err := cmp.Or(err, wantedErr); {
	case err != nil || !current.sameUpdate(wanted):
		return "", errors.Join(errors.New(failure), err)
	case live.Status != types.AddonStatusActive:
		return fmt.Sprintf("it has the new settings and is still %s, after %s", live.Status, failure), nil
	}
	o.req.Warn(o.req.Arrived, "EKS marked the update Failed, but the add-on has its settings and is ACTIVE",
		"addon", o.id(), "updateId", o.state.UpdateID)
	return "", nil
}

// refusals are the errors of an update that the cluster did not take, which no waiting mends.
var refusals = []types.ErrorCode{
	types.ErrorCodeConfigurationConflict, types.ErrorCodeAdmissionRequestDenied, types.ErrorCodeUnsupportedAddonModification,
	types.ErrorCodeK8sResourceNotFound, types.ErrorCodeAccessDenied, types.ErrorCodeOperationNotPermitted,
	types.ErrorCodeClusterUnreachable,
}

func mayHeal(update *types.Update, live *types.Addon) bool {
	refused := slices.ContainsFunc(update.Errors, func(e types.ErrorDetail) bool { return slices.Contains(refusals, e.ErrorCode) })
	running := []types.AddonStatus{types.AddonStatusActive, types.AddonStatusDegraded, types.AddonStatusUpdating}
	return update.Status == types.UpdateStatusFailed && slices.Contains(running, live.Status) && !refused
}

// judge says whether the add-on is as healthy as it is going to be.
func (o *operation) judge(ctx context.Context, live *types.Addon) (pending string, err error) {
	switch live.Status {
	case types.AddonStatusActive:
		return "", nil
	case types.AddonStatusCreateFailed, types.AddonStatusUpdateFailed, types.AddonStatusDeleting, types.AddonStatusDeleteFailed:
		return "", errors.New("it is " + o.condition(live))
	case types.AddonStatusDegraded:
		if !wantsOnlyReplicas(live) {
			if o.lasted(o.client.Windows.Fault) {
				return "", errors.New("it stays " + o.condition(live))
			}
			break
		}
		// The nodes may be waiting for this very resource, so running out of time is no failure either.
		deadline, _ := ctx.Deadline()
		if o.lasted(o.client.Windows.NotYet) || time.Until(deadline) < deadline.Sub(o.req.Arrived)/5 {
			return "", nil
		}
	default:
		o.state.Unwell = time.Time{}
	}
	return "it is still " + o.condition(live), nil
}

// lasted notes a state that may pass, and reports whether it has had that long to.
func (o *operation) lasted(grace time.Duration) bool {
	if o.state.Unwell.IsZero() {
		o.state.Unwell = time.Now()
		return false
	}
	return time.Since(o.state.Unwell) >= grace
}

func wantsOnlyReplicas(live *types.Addon) bool {
	return live.Health != nil && len(live.Health.Issues) > 0 && !slices.ContainsFunc(live.Health.Issues, func(issue types.AddonIssue) bool {
		return issue.Code != types.AddonIssueCodeInsufficientNumberOfReplicas
	})
}

// condition is the status with its health issues.
func (o *operation) condition(live *types.Addon) string {
	remedy := updateRemedy
	if live.Status == types.AddonStatusCreateFailed {
		remedy = "ResolveConflictsOnCreate to OVERWRITE"
	}
	return withCauses(string(live.Status), o.issues(live), remedy)
}

func (o *operation) issues(live *types.Addon) (issues []string) {
	if live.Health != nil {
		for _, issue := range live.Health.Issues {
			issues = append(issues, o.cause(string(issue.Code), issue.Message, issue.ResourceIds))
		}
	}
	return issues
}

func (o *operation) cause(code string, message *string, resources []string) string {
	// A conflict's message lists every field.
	text := fmt.Sprintf("%s: %.700s", code, o.hide(aws.ToString(message)))
	if len(resources) > 0 {
		text += fmt.Sprintf(" (%.200s)", strings.Join(resources, ", "))
	}
	return text
}

func withCauses(text string, causes []string, conflictRemedy string) string {
	if len(causes) > 0 {
		text += ": " + strings.Join(causes, "; ")
	}
	if strings.Contains(text, string(types.AddonIssueCodeConfigurationConflict)) {
		text += "; to settle the conflict, set " + conflictRemedy
	}
	return text
}
