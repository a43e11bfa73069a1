package cfn

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// Resource is a custom resource in a template.
type Resource struct {
	Name       string // the logical id
	Type       string
	Properties Properties
	// Retain is DeletionPolicy and UpdateReplacePolicy Retain.
	Retain bool
}

// Step is one event and its answer.
type Step struct {
	Phase    string // the stack's status, such as UPDATE_ROLLBACK_IN_PROGRESS
	Event    Event
	Answer   Answer
	Duration time.Duration
}

// Failure is a stack operation that ended in a FAILED answer.
type Failure struct {
	Status string // the status in which the stack ends, such as UPDATE_ROLLBACK_COMPLETE
	Step   Step   // the event that brought it there
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s: %s of %s failed: %s", f.Status, f.Step.Event.RequestType, f.Step.Event.LogicalResourceID, f.Step.Answer.Reason)
}

// Stack is a stack whose resources each depend on the one before.
type Stack struct {
	ID       string
	Provider Provider
	// OnStep, if set, sees each step as it ends.
	OnStep func(Step)
	Steps  []Step

	exists bool
	live   []instance
}

// instance is a resource that exists.
type instance struct {
	Resource
	answer Answer
}

// NewStack returns a stack that has not been deployed yet.
func NewStack(name string, provider Provider) *Stack {
	return &Stack{ID: fmt.Sprintf("arn:aws:cloudformation:%s:%s:stack/%s/%s", localaws.Region, localaws.Account, name, uuid.New()), Provider: provider}
}

// Import adds a resource that another provider made, as after a swap of the handler's code.
func (s *Stack) Import(r Resource, physicalID string) {
	s.exists, s.live = true, append(s.live, instance{r, Answer{Status: "SUCCESS", PhysicalResourceID: physicalID}})
}

// Answer returns the latest successful answer for a resource, with its physical id and attributes.
func (s *Stack) Answer(name string) Answer {
	found, _ := find(s.live, name)
	return found.answer
}

func find(instances []instance, name string) (instance, bool) {
	if i := slices.IndexFunc(instances, func(in instance) bool { return in.Name == name }); i >= 0 {
		return instances[i], true
	}
	return instance{}, false
}

// Deploy creates or updates the stack, and rolls back if a resource fails. The error is then a [*Failure].
func (s *Stack) Deploy(ctx context.Context, resources ...Resource) error {
	d := deployment{stack: s, operation: "CREATE"}
	if s.exists {
		d.operation = "UPDATE"
	}
	for _, r := range resources {
		if err := d.put(ctx, r); err != nil {
			return d.rollBack(ctx, err)
		}
	}
	return d.finish(ctx)
}

// DeployAndRollBack is a Deploy in which some other resource fails after all of these have succeeded.
func (s *Stack) DeployAndRollBack(ctx context.Context, resources ...Resource) error {
	d := deployment{stack: s, operation: "UPDATE"}
	for _, r := range resources {
		if err := d.put(ctx, r); err != nil {
			return d.rollBack(ctx, err)
		}
	}
	return d.rollBack(ctx, nil)
}

// Delete deletes the stack. After a failure it can be called again.
func (s *Stack) Delete(ctx context.Context) error {
	for len(s.live) > 0 {
		if err := s.remove(ctx, "DELETE_IN_PROGRESS", s.live[len(s.live)-1]); err != nil {
			return endingIn("DELETE_FAILED", err)
		}
		s.live = s.live[:len(s.live)-1]
	}
	s.exists = false
	return nil
}

func (s *Stack) remove(ctx context.Context, phase string, in instance) error {
	if in.Retain {
		return nil
	}
	_, err := s.send(ctx, phase, "Delete", in.Resource, in.answer.PhysicalResourceID, nil)
	return err
}

// send returns a [*Failure] for a FAILED answer.
func (s *Stack) send(ctx context.Context, phase, requestType string, r Resource, physicalID string, old Properties) (Answer, error) {
	start := time.Now()
	event := Event{
		RequestType: requestType, RequestID: uuid.NewString(), StackID: s.ID, ResourceType: r.Type, LogicalResourceID: r.Name,
		PhysicalResourceID: physicalID, ResourceProperties: r.Properties, OldResourceProperties: old,
	}
	answer, err := s.Provider.Send(ctx, event)
	if err != nil {
		return answer, err
	}
	step := Step{Phase: phase, Event: event, Answer: answer, Duration: time.Since(start)}
	if s.Steps = append(s.Steps, step); s.OnStep != nil {
		s.OnStep(step)
	}
	if !answer.OK() {
		return answer, &Failure{Step: step}
	}
	return answer, nil
}

func endingIn(status string, err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok {
		failure.Status = status
	}
	return err
}

// deployment is one create or update of a stack.
type deployment struct {
	stack     *Stack
	operation string
	next      []instance // every resource reached so far, the failed one included
}

func (d *deployment) put(ctx context.Context, r Resource) (err error) {
	old, exists := find(d.stack.live, r.Name)
	in := instance{r, old.answer}
	switch phase := d.operation + "_IN_PROGRESS"; {
	case !exists:
		in.answer, err = d.stack.send(ctx, phase, "Create", r, "", nil)
	case old.Type != r.Type:
		return fmt.Errorf("%s: CloudFormation does not allow a resource's type to change", r.Name)
	case !sameProperties(old, in):
		in.answer, err = d.stack.send(ctx, phase, "Update", r, old.answer.PhysicalResourceID, old.Properties)
	}
	d.next = append(d.next, in)
	return err
}

func sameProperties(a, b instance) bool {
	return reflect.DeepEqual(stringified(a.Properties), stringified(b.Properties))
}

// finish deletes what the template no longer has, and what has been replaced.
func (d *deployment) finish(ctx context.Context) error {
	before := d.stack.live
	d.stack.exists, d.stack.live = true, d.next
	return endingIn("UPDATE_COMPLETE", d.cleanUp(ctx, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", before))
}

// cleanUp deletes each instance that is not live. CloudFormation goes on after a failure here.
func (d *deployment) cleanUp(ctx context.Context, phase string, instances []instance) error {
	var errs []error
	for _, in := range slices.Backward(instances) {
		if live, ok := find(d.stack.live, in.Name); !ok || live.answer.PhysicalResourceID != in.answer.PhysicalResourceID {
			errs = append(errs, d.stack.remove(ctx, phase, in))
		}
	}
	return errors.Join(errs...)
}

func (d *deployment) rollBack(ctx context.Context, cause error) error {
	if cause != nil && !errors.As(cause, new(*Failure)) {
		return cause
	}
	status := strings.TrimPrefix(d.operation+"_ROLLBACK", "CREATE_")
	for _, in := range d.next {
		i := slices.IndexFunc(d.stack.live, func(old instance) bool { return old.Name == in.Name })
		if i < 0 {
			continue
		}
		old := &d.stack.live[i]
		id := old.answer.PhysicalResourceID
		if in.answer.PhysicalResourceID != id || sameProperties(*old, in) {
			continue // a replacement is undone by deleting it
		}
		answer, err := d.stack.send(ctx, status+"_IN_PROGRESS", "Update", old.Resource, id, in.Properties)
		if err != nil {
			return endingIn(status+"_FAILED", err)
		}
		old.answer = answer
	}
	phase := status + "_IN_PROGRESS"
	if d.operation == "UPDATE" {
		phase = status + "_COMPLETE_CLEANUP_IN_PROGRESS"
	}
	if err := d.cleanUp(ctx, phase, d.next); err != nil {
		return endingIn(status+"_FAILED", err)
	}
	return endingIn(status+"_COMPLETE", cause)
}
