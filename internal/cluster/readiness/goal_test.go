package readiness

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestGoals(t *testing.T) {
	var live unstructured.Unstructured
	require.NoError(t, live.UnmarshalJSON([]byte(`{"apiVersion": "a.io/v1", "kind": "Bucket", "metadata": {"generation": 3}, "spec": {"size": 2},
		"status": {"phase": "Bound", "arn": "arn:a=b", "empty": "", "none": [], "bare": {}, "ready": true, "ports": [{"n": 1}, {"n": 2}], "conditions": [
			{"type": "Ready", "status": "True", "observedGeneration": 3}, {"type": "Synced", "status": "False"},
			{"type": "Old", "status": "True", "observedGeneration": 2}]}}`)))
	for text, why := range map[string]string{
		"condition=Ready": "", "Condition=ready=true\r\n\n  condition=Synced=False ": "", "create": "",
		"jsonpath={.status.phase}=Bound": "", "jsonpath='{.status.phase}'=Bound": "", "jsonpath=status.phase='Bound'": "",
		"jsonpath={.status.arn}": "", "jsonpath={.status.arn}=arn:a=b": "", "jsonpath={.status.ready}=true": "", "jsonpath={.spec.size}=2": "",
		"jsonpath={.status.ports}":                                        "",
		`jsonpath={.status.conditions[?(@.type=="Synced")].status}=False`: "",
		`jsonpath=.status.conditions[?(@.type=="Synced")].status=False`:   "",

		"condition=Ready\ncondition=Synced": "saw Synced=False",
		"condition=Healthy":                 "saw no such condition",
		"condition=Old":                     "saw Old=True, of generation 2 where the object has 3",
		"jsonpath={.status.phase}=Lost":     "saw Bound",
		"jsonpath={.status.empty}":          "saw no value",
		"jsonpath={.status.none}":           "saw no value",
		"jsonpath={.status.bare}":           "saw no value",
		"jsonpath={.status.ports[5].n}":     "saw no value",
		"jsonpath={.status.ports[*].n}=1":   "saw 2",
		"jsonpath={.status.ports}=1":        "saw a list or a map",
	} {
		goal, err := ParseGoal(text)
		require.NoError(t, err, text)
		verdict := goal.Judge(&live)
		require.Equal(t, []any{why, why == ""}, []any{verdict.Why, verdict.State == Ready}, text)
	}

	live.Object["status"].(map[string]any)["observedGeneration"] = int64(2)
	for text, state := range map[string]State{
		"condition=Ready": Ready, "condition=Synced=False": NotYet, "jsonpath={.status.phase}": NotYet, "jsonpath={.spec.size}": Ready,
	} {
		goal, _ := ParseGoal(text)
		require.Equal(t, state, goal.Judge(&live).State, text)
	}
}

func TestGoalsThatCannotBeRead(t *testing.T) {
	for _, text := range []string{
		"", "Ready", "delete", "--for=condition=Ready", "condition=", "condition=Ready=", "none\ncondition=Ready",
		"condition=Ready, condition=Synced", "condition=Ready condition=Synced", "jsonpath=", "jsonpath={.status", "jsonpath={.a[}",
		"jsonpath={.status.phase}=", "jsonpath={.status.phase}==Bound", "jsonpath={.a}=1 jsonpath={.b}",
	} {
		_, err := ParseGoal(text)
		require.Error(t, err, text)
	}
}

func TestGenerationsAsStrings(t *testing.T) {
	goal, err := ParseGoal("condition=Ready\njsonpath={.status.phase}=Healthy")
	require.NoError(t, err)
	for _, c := range []struct {
		ofStatus, ofCondition string
		usual, byGoal         State
	}{
		{"3", "3", Ready, Ready}, {"2", "3", NotYet, NotYet}, {"3", "2", Ready, NotYet}, {"7f9c", "", Ready, Ready}, {"5867849", "", Ready, Ready},
	} {
		live := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": map[string]any{"generation": int64(3)},
			"status": map[string]any{"observedGeneration": c.ofStatus, "phase": "Healthy", "conditions": []any{
				map[string]any{"type": "Ready", "status": "True", "observedGeneration": c.ofCondition},
			}},
		}}
		require.Equal(t, []State{c.usual, c.byGoal}, []State{Judge(live).State, goal.Judge(live).State}, c)
	}
}
