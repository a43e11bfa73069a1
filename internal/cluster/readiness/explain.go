package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// A reason holds about 2,000 bytes, which several objects must share.
const (
	mostOfEach     = 2
	longestMessage = 200
)

var (
	pods   = kube.Resource{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Plural: "pods", Namespaced: true}
	events = kube.Resource{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "Event"}, Plural: "events", Namespaced: true}
)

// whyNot says in one line why an object is not ready: its conditions, its pods' states and the latest
// warning events. What it may not read is left out. Controllers' messages can quote the object, so
// secrets are masked in them, before they are shortened.
func (w Wait) whyNot(ctx context.Context, o Object, live *unstructured.Unstructured) string {
	ref, verdict := o.Ref, w.judge(o, live)
	lead := " is not ready: "
	if verdict.State == Failed {
		lead = " has failed: "
	}
	if verdict.Wanted != "" {
		lead += "wanted " + verdict.Wanted + ", but "
	}
	e := explainer{client: w.Client.Once(), secrets: w.Secrets}
	parts := []string{e.brief(cmp.Or(verdict.Why, "it has not finished"))}
	if live == nil {
		return ref.String() + lead + parts[0]
	}
	parts = append(parts, e.conditions(read(live))...)
	states, pod := e.podStates(ctx, live)
	parts = append(parts, states...)
	parts = append(parts, e.warnings(ctx, live)...)
	if pod != nil && pod != live {
		parts = append(parts, e.warnings(ctx, pod)...)
	}
	return ref.String() + lead + strings.Join(parts, "; ")
}

type explainer struct {
	client  *kube.Client
	secrets redact.Values
}

func (e explainer) brief(message string) string {
	message = redact.OneLine(e.secrets.HideAround(message, nil))
	if len(message) > longestMessage {
		return strings.ToValidUTF8(message[:longestMessage], "") + "..."
	}
	return message
}

// because appends a reason and a message, either of which may be empty.
func (e explainer) because(text, reason, message string) string {
	if detail := strings.Trim(reason+": "+e.brief(message), ": "); detail != "" {
		return text + " (" + detail + ")"
	}
	return text
}

// badWhenTrue are the conditions that do not follow the rule that True is good.
var badWhenTrue = []string{"Failed", "ReplicaFailure", "Stalled", "Suspended", "Degraded", "Reconciling"}

func (e explainer) conditions(o object) (found []string) {
	for _, c := range o.Status.Conditions {
		if (c.Status == "True") == slices.Contains(badWhenTrue, c.Type) && len(found) <= mostOfEach {
			found = append(found, e.because(c.Type+"="+c.Status, c.Reason, c.Message))
		}
	}
	return found
}

type container struct {
	Name  string         `json:"name"`
	Ready bool           `json:"ready"`
	State containerState `json:"state"`
	Last  containerState `json:"lastState"`
}

type containerState struct {
	Waiting *struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	} `json:"waiting"`
	// Its message is left out, since that is the container's own output.
	Terminated *struct {
		Reason   string `json:"reason"`
		ExitCode int64  `json:"exitCode"`
	} `json:"terminated"`
}

// podStates describes a workload's troubled pods, one for each kind of trouble, and returns the first.
func (e explainer) podStates(ctx context.Context, live *unstructured.Unstructured) (states []string, first *unstructured.Unstructured) {
	var seen []string
	for _, pod := range e.podsOf(ctx, live) {
		kind, detail := e.trouble(read(pod))
		if kind == "" || pod.GetDeletionTimestamp() != nil || slices.Contains(seen, kind) || len(seen) == mostOfEach {
			continue
		}
		seen, states, first = append(seen, kind), append(states, "pod "+pod.GetName()+": "+detail), cmp.Or(first, pod)
	}
	return states, first
}

func (e explainer) podsOf(ctx context.Context, live *unstructured.Unstructured) []*unstructured.Unstructured {
	switch live.GroupVersionKind().GroupKind().String() {
	case "Pod":
		return []*unstructured.Unstructured{live}
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch":
	default:
		return nil
	}
	var wanted metav1.LabelSelector
	raw, _, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &wanted)
	selector, err := metav1.LabelSelectorAsSelector(&wanted)
	if err != nil || selector.Empty() {
		return nil
	}
	found, _ := e.client.List(ctx, pods, live.GetNamespace(), kube.Selector{Labels: selector.String()})
	// The newest belong to the rollout that is being waited for.
	slices.SortStableFunc(found, func(a, b *unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	})
	return found
}

// trouble returns a word for what is wrong with a pod, or "", and the full account.
func (e explainer) trouble(pod object) (kind, detail string) {
	for _, c := range pod.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return "unscheduled", e.because("not scheduled", c.Reason, c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainers, pod.Status.Containers) {
		name, waiting, ended := "container "+c.Name, c.State.Waiting, cmp.Or(c.State.Terminated, c.Last.Terminated)
		switch {
		case c.Ready:
		case waiting != nil && ended != nil:
			return waiting.Reason, fmt.Sprintf("%s is in %s after exit code %d (%s)", name, waiting.Reason, ended.ExitCode, ended.Reason)
		case waiting != nil && waiting.Reason != "PodInitializing":
			return waiting.Reason, e.because(name+" is waiting", waiting.Reason, waiting.Message)
		case c.State.Terminated != nil && ended.ExitCode != 0:
			return ended.Reason, fmt.Sprintf("%s ended with exit code %d (%s)", name, ended.ExitCode, ended.Reason)
		}
	}
	if pod.is("Ready") || pod.Status.Phase == "Succeeded" {
		return "", ""
	}
	return pod.Status.Phase, pod.Status.Phase + ", not ready"
}

type event struct {
	Reason   string           `json:"reason"`
	Message  string           `json:"message"`
	Last     metav1.Time      `json:"lastTimestamp"`
	Occurred metav1.MicroTime `json:"eventTime"`
	Series   struct {
		Last metav1.MicroTime `json:"lastObservedTime"`
	} `json:"series"`
}

// at copes with the two event APIs, which fill in different fields.
func (e event) at() time.Time {
	return slices.MaxFunc([]time.Time{e.Last.Time, e.Occurred.Time, e.Series.Last.Time}, time.Time.Compare)
}

// warnings gives an object's latest warning events, newest first, one for each reason.
func (e explainer) warnings(ctx context.Context, about *unstructured.Unstructured) (found []string) {
	selector := fields.Set{"type": "Warning", "involvedObject.uid": string(about.GetUID())}.String()
	objects, _ := e.client.List(ctx, events, about.GetNamespace(), kube.Selector{Fields: selector})
	all := make([]event, len(objects))
	for i, obj := range objects {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &all[i])
	}
	slices.SortStableFunc(all, func(a, b event) int { return b.at().Compare(a.at()) })
	var seen []string
	for _, warning := range all {
		if !slices.Contains(seen, warning.Reason) && len(seen) < mostOfEach {
			seen, found = append(seen, warning.Reason), append(found, e.because("warning event", warning.Reason, warning.Message))
		}
	}
	return found
}
