package cfn

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func TestSecureReferenceIsRefusedBeforeAnyEvent(t *testing.T) {
	stack := NewStack("s", Provider{})
	stack.OnStart = func(step Step) { t.Fatal("an event was sent for", step.Event.LogicalResourceID) }
	values := map[string]any{"password": "{{resolve:ssm-secure:/db}}"}
	err := stack.Deploy(t.Context(), Resource{Name: "First", Type: "Custom::HelmChart"},
		Resource{Name: "Second", Type: "Custom::HelmChart", Properties: Properties{"Values": values}})
	require.EqualError(t, err, "SSM Secure reference is not supported in: [Custom::HelmChart/Properties/Values]")
}

// agreeable succeeds at everything, behind the framework.
type agreeable struct{}

func (agreeable) ARN() string                                    { return localaws.FunctionARN("agreeable") }
func (agreeable) Invoke(context.Context, []byte) ([]byte, error) { return []byte("{}"), nil }

func TestARollbackGoesInTheChosenOrder(t *testing.T) {
	aws := localaws.Start()
	defer aws.Close()
	stack := NewStack("s", Provider{AWS: aws, Function: agreeable{}, Framework: true})
	template := func(value string, names ...string) (resources []Resource) {
		for _, name := range names {
			resources = append(resources, Resource{Name: name, Properties: Properties{"Value": value}})
		}
		return resources
	}
	require.NoError(t, stack.Deploy(t.Context(), template("1", "A", "B")...))
	rollback := func() (events []string) {
		require.NoError(t, stack.DeployAndRollBack(t.Context(), template("2", "A", "B", "C", "D")...))
		for _, step := range stack.Steps[len(stack.Steps)-4:] {
			events = append(events, step.Event.RequestType+" "+step.Event.LogicalResourceID)
		}
		return events
	}
	require.Equal(t, []string{"Update A", "Update B", "Delete D", "Delete C"}, rollback())
	stack.RollbackOrder = func(keys []string) []string { slices.Reverse(keys); return keys }
	require.Equal(t, []string{"Update B", "Update A", "Delete C", "Delete D"}, rollback())
}

// scripted fails an event whose Value is "bad", and holds one whose Value is "slow". It sits behind the framework.
type scripted struct {
	agreeable
	held, release chan struct{}

	mu     sync.Mutex // guards the rest
	events []string
	dates  []time.Time
}

func (f *scripted) Invoke(_ context.Context, payload []byte) ([]byte, error) {
	var event struct {
		Event
		ResponseURL string
	}
	if err := json.Unmarshal(payload, &event); err != nil {
		return nil, err
	}
	_, query, _ := strings.Cut(event.ResponseURL, "X-Amz-Date=")
	date, err := time.Parse("20060102T150405Z", query[:16])
	value := event.ResourceProperties["Value"]
	text := fmt.Sprint(event.RequestType, " ", value)
	if event.RequestType == "Update" {
		text += fmt.Sprint(" from ", event.OldResourceProperties["Value"])
	}
	f.mu.Lock()
	f.events, f.dates = append(f.events, text), append(f.dates, date)
	f.mu.Unlock()
	switch {
	case event.RequestType == "Delete":
	case value == "bad":
		return nil, FunctionError("bad")
	case value == "slow":
		f.held <- struct{}{}
		<-f.release
	}
	return []byte("{}"), err
}

func scriptedStack(t *testing.T) (*Stack, *scripted) {
	aws := localaws.Start()
	t.Cleanup(aws.Close)
	f := &scripted{held: make(chan struct{}), release: make(chan struct{})}
	return NewStack("s", Provider{AWS: aws, Function: f, Framework: true}), f
}

func valued(value string) Resource {
	return Resource{Name: "A", Properties: Properties{"Value": value}}
}

func TestEachRequestHasALaterDateWhichItsCopiesKeep(t *testing.T) {
	stack, f := scriptedStack(t)
	require.NoError(t, stack.Deploy(t.Context(), valued("1")))
	require.NoError(t, stack.Deploy(t.Context(), valued("2")))
	stack.Clock().Advance(24 * time.Hour)
	require.NoError(t, stack.Deploy(t.Context(), valued("3")))
	_, err := Provider{AWS: stack.Provider.AWS, Function: f, Framework: true}.Send(t.Context(), stack.Steps[0].Event)
	require.NoError(t, err)
	require.True(t, f.dates[1].After(f.dates[0]))
	require.Greater(t, f.dates[2].Sub(f.dates[1]), 24*time.Hour)
	require.Equal(t, f.dates[0], f.dates[3])
}

func TestWithoutRollbackTheNextEventHasEitherOldProperties(t *testing.T) {
	for old, want := range map[OldProperties][]string{
		LastGood:  {"Create 1", "Update bad from 1", "Update 1 from 1", "Update bad from 1", "Delete 1"},
		LastTried: {"Create 1", "Update bad from 1", "Update 1 from bad", "Update bad from 1", "Delete bad"},
	} {
		stack, f := scriptedStack(t)
		for range 2 {
			require.NoError(t, stack.Deploy(t.Context(), valued("1")))
			require.ErrorContains(t, stack.DeployWithoutRollback(t.Context(), old, valued("bad")), "UPDATE_FAILED")
		}
		require.NoError(t, stack.Delete(t.Context()))
		require.Equal(t, want, f.events)
	}
}

func TestACancelledEventIsRolledBackWhileItRuns(t *testing.T) {
	stack, f := scriptedStack(t)
	cancel := func() {
		require.NoError(t, stack.DeployAndCancel(t.Context(), func() { <-f.held }, valued("slow")))
		f.release <- struct{}{}
		unheard, err := stack.AwaitCancelled()
		require.NoError(t, err)
		require.Len(t, unheard, 1)
	}
	cancel()
	require.Contains(t, stack.Steps[0].Event.PhysicalResourceID, "stack-A-")
	require.NoError(t, stack.Deploy(t.Context(), valued("1")))
	cancel()
	require.Equal(t, []string{"Create slow", "Delete slow", "Create 1", "Update slow from 1", "Update 1 from slow"}, f.events)
}
