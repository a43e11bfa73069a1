package cfn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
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
	// DeletionPolicy and UpdateReplacePolicy set the two apart.
	DeletionPolicy, UpdateReplacePolicy string
	// StackID is set for a resource of a nested stack, which rolls back and is cleaned up with its root.
	StackID string
	// After lists the [Resource.Key] of all that it depends on, directly or not. Deploy sets it.
	After []string
}

// Key tells a resource from all others of a stack and its nested stacks.
func (r Resource) Key() string { return r.StackID + r.Name }

// validate is what CloudFormation checks in a template before it sends any event.
func (r Resource) validate() error {
	for name, value := range r.Properties {
		if encoded, _ := json.Marshal(value); bytes.Contains(encoded, []byte("{{resolve:ssm-secure:")) {
			return fmt.Errorf("SSM Secure reference is not supported in: [%s/Properties/%s]", r.Type, name)
		}
	}
	return nil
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
	event := f.Step.Event
	return fmt.Sprintf("%s: %s of %s failed: %s", f.Status, event.RequestType, event.LogicalResourceID, f.Step.Answer.Reason)
}

// Stack is a stack of custom resources. Events for those that do not depend on each other run at once.
type Stack struct {
	ID       string
	Provider Provider
	// Route, if set, gives the provider of each ServiceToken, in place of Provider.
	Route func(token string) (Provider, error)
	// OnStart and OnStep, if set, see each step as it begins and ends, one at a time.
	OnStart, OnStep func(Step)
	// RollbackOrder, if set, chooses the order of a rollback, which CloudFormation does not promise. It is called for the
	// Updates and again for the Deletes of the clean-up, with the [Resource.Key] of every resource that the deployment
	// reached, in the usual order. It returns them in the order in which their events go, one at a time.
	RollbackOrder func(keys []string) []string
	Steps         []Step

	mu        sync.Mutex // guards Steps and a deployment's progress
	exists    bool
	live      []instance
	replaced  []instance // by a deployment that failed without rollback, and not yet cleaned up
	cancelled []<-chan delivery
}

// instance is a resource that exists.
type instance struct {
	Resource
	answer Answer
	// sent says that the deployment under way has sent it an event.
	sent bool
	// The rest is what a failure without rollback leaves behind. See [LastTried].
	createFailed, updateFailed bool
	tried                      Properties
}

// known is the resource with the properties that CloudFormation takes it to have.
func (in instance) known() Resource {
	if in.tried != nil {
		in.Properties = in.tried
	}
	return in.Resource
}

// NewStack returns a stack that has not been deployed yet. It goes by the provider's clock, or else gets a new one.
// Stacks that share things should share a clock, as they do if one is given the other's Provider.
func NewStack(name string, provider Provider) *Stack {
	provider.Clock = cmp.Or(provider.Clock, new(Clock))
	s := &Stack{ID: NewStackID(name), Provider: provider}
	clocks.Store(s.ID, provider.Clock)
	return s
}

// Clock returns the clock that dates the stack's events.
func (s *Stack) Clock() *Clock { return cmp.Or(s.Provider.Clock, clockOf(s.ID)) }

// NewStackID returns another id each time.
func NewStackID(name string) string {
	return localaws.ARN("cloudformation", localaws.Region, "stack/"+name+"/"+uuid.NewString())
}

// Import adds a resource that another provider made, as after a swap of the handler's code.
func (s *Stack) Import(r Resource, physicalID string) {
	for _, in := range s.live {
		r.After = append(r.After, in.Key())
	}
	s.exists, s.live = true, append(s.live, instance{Resource: r, answer: Answer{Status: "SUCCESS", PhysicalResourceID: physicalID}})
}

// Answer returns the latest successful answer for a resource, with its physical id and attributes.
func (s *Stack) Answer(name string) Answer {
	found, _ := find(s.live, name)
	return found.answer
}

func index(instances []instance, key string) int {
	return slices.IndexFunc(instances, func(in instance) bool { return in.Key() == key })
}

func find(instances []instance, key string) (instance, bool) {
	if i := index(instances, key); i >= 0 {
		return instances[i], true
	}
	return instance{}, false
}

// walk calls do for each instance in some order.
type walk func(instances []instance, do func(instance) error) error

// forward and backward walk in the order of creation and of deletion.
func forward(instances []instance, do func(instance) error) error {
	return InOrder(instances, func(in, other instance) bool { return slices.Contains(in.After, other.Key()) }, do)
}

func backward(instances []instance, do func(instance) error) error {
	return InOrder(reversed(instances), func(in, other instance) bool { return slices.Contains(other.After, in.Key()) }, do)
}

func reversed(instances []instance) []instance {
	instances = slices.Clone(instances)
	slices.Reverse(instances)
	return instances
}

// rollbackWalks gives the order of a rollback's Updates, and of its Deletes.
func (s *Stack) rollbackWalks() (updates, deletes walk) {
	if s.RollbackOrder == nil {
		return forward, backward
	}
	return s.asChosen, func(instances []instance, do func(instance) error) error { return s.asChosen(reversed(instances), do) }
}

func (s *Stack) asChosen(instances []instance, do func(instance) error) error {
	var keys []string
	for _, in := range instances {
		keys = append(keys, in.Key())
	}
	chosen := s.RollbackOrder(slices.Clone(keys))
	if !slices.Equal(slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(chosen))) {
		return fmt.Errorf("RollbackOrder gave %v, which is no order of %v", chosen, keys)
	}
	for _, key := range chosen {
		if err := do(instances[index(instances, key)]); err != nil {
			return err
		}
	}
	return nil
}

// Plan calls put for each resource of a template, once those that it depends on have been put. It may
// do so concurrently. A [*Failure] of its own rolls the stack back as one from put does.
type Plan func(put Put) error

// Put creates or updates one resource.
type Put = func(Resource) (Answer, error)

// InTurn makes each resource depend on those before it.
func InTurn(resources []Resource) Plan {
	return func(put Put) error {
		for _, r := range resources {
			if err := r.validate(); err != nil {
				return err
			}
		}
		var before []string
		for _, r := range resources {
			r.After, before = slices.Clone(before), append(before, r.Key())
			if _, err := put(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// Deploy is [Stack.Run] for resources that each depend on the one before.
func (s *Stack) Deploy(ctx context.Context, resources ...Resource) error {
	return s.Run(ctx, InTurn(resources))
}

// DeployAndRollBack is [Stack.RunAndRollBack] for resources that each depend on the one before.
func (s *Stack) DeployAndRollBack(ctx context.Context, resources ...Resource) error {
	return s.RunAndRollBack(ctx, InTurn(resources))
}

// Run creates or updates the stack, and rolls back if a resource fails. The error is then a [*Failure].
func (s *Stack) Run(ctx context.Context, plan Plan) error {
	d := s.begin()
	if err := d.follow(ctx, plan); err != nil {
		return d.rollBack(ctx, err)
	}
	return d.finish(ctx)
}

// RunAndRollBack is an update in which some other resource fails after all of these have succeeded.
func (s *Stack) RunAndRollBack(ctx context.Context, plan Plan) error {
	d := &deployment{stack: s, operation: "UPDATE"}
	return d.rollBack(ctx, d.follow(ctx, plan))
}

// Delete deletes the stack. After a failure it can be called again.
func (s *Stack) Delete(ctx context.Context) error {
	for len(s.replaced) > 0 {
		if err := s.remove(ctx, "DELETE_IN_PROGRESS", s.replaced[0], s.replaced[0].UpdateReplacePolicy); err != nil {
			return endingIn("DELETE_FAILED", err)
		}
		s.replaced = s.replaced[1:]
	}
	err := backward(s.live, func(in instance) error {
		err := s.remove(ctx, "DELETE_IN_PROGRESS", in, in.DeletionPolicy)
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.live = slices.DeleteFunc(s.live, func(live instance) bool { return live.Key() == in.Key() })
		}
		return err
	})
	s.exists = s.exists && err != nil
	return endingIn("DELETE_FAILED", err)
}

func (s *Stack) remove(ctx context.Context, phase string, in instance, policy string) error {
	if in.Retain || policy == "Retain" || policy == "RetainExceptOnCreate" && !strings.Contains(phase, "ROLLBACK") {
		return nil
	}
	_, err := s.send(ctx, phase, s.event("Delete", in.known(), in.answer.PhysicalResourceID, nil), nil)
	return err
}

// delivery is how an event has ended.
type delivery struct {
	step Step
	err  error
}

func (s *Stack) event(requestType string, r Resource, physicalID string, old Properties) Event {
	return Event{
		RequestType: requestType, RequestID: uuid.NewString(), StackID: cmp.Or(r.StackID, s.ID), ResourceType: r.Type,
		LogicalResourceID: r.Name, PhysicalResourceID: physicalID, ResourceProperties: r.Properties, OldResourceProperties: old,
	}
}

// send returns a [*Failure] for a FAILED answer. It stops waiting for one when cancelled, which may be nil, is closed.
func (s *Stack) send(ctx context.Context, phase string, event Event, cancelled <-chan struct{}) (Answer, error) {
	dated := event
	dated.Date = s.Clock().Date(event)
	s.mu.Lock()
	if s.OnStart != nil {
		s.OnStart(Step{Phase: phase, Event: event})
	}
	s.mu.Unlock()
	ended := make(chan delivery, 1)
	go func() {
		start := time.Now()
		answer, err := s.deliver(ctx, dated)
		ended <- delivery{Step{Phase: phase, Event: event, Answer: answer, Duration: time.Since(start)}, err}
	}()
	select {
	case <-cancelled:
		return s.cancel(event, ended), errCancelled
	case result := <-ended:
		return result.step.Answer, s.record(result)
	}
}

func (s *Stack) record(result delivery) error {
	if result.err != nil {
		return result.err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Steps = append(s.Steps, result.step)
	if s.OnStep != nil {
		s.OnStep(result.step)
	}
	if !result.step.Answer.OK() {
		return &Failure{Step: result.step}
	}
	return nil
}

func (s *Stack) deliver(ctx context.Context, event Event) (Answer, error) {
	if s.Route == nil {
		return s.Provider.Send(ctx, event)
	}
	provider, err := s.Route(fmt.Sprint(event.ResourceProperties["ServiceToken"]))
	if err != nil {
		return Answer{}, err
	}
	return provider.Send(ctx, event)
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
	next      []instance    // every resource reached so far, the failed ones included
	failure   error         // the first, after which no resource is begun
	cancelled chan struct{} // nil unless it is to be cancelled
}

func (s *Stack) begin() *deployment {
	if s.exists {
		return &deployment{stack: s, operation: "UPDATE"}
	}
	return &deployment{stack: s, operation: "CREATE"}
}

func (d *deployment) follow(ctx context.Context, plan Plan) error {
	if err := d.stack.removeFailedCreates(ctx); err != nil {
		return err
	}
	err := plan(func(r Resource) (Answer, error) {
		d.stack.mu.Lock()
		failure := d.failure
		d.stack.mu.Unlock()
		if failure != nil {
			return Answer{}, failure
		}
		return d.put(ctx, r)
	})
	return cmp.Or(d.failure, err)
}

func (d *deployment) put(ctx context.Context, r Resource) (_ Answer, err error) {
	s, phase := d.stack, d.operation+"_IN_PROGRESS"
	old, exists := find(s.live, r.Key())
	in := instance{Resource: r, answer: old.answer}
	in.sent = !exists || old.updateFailed || !sameProperties(old, in)
	switch {
	case !exists:
		in.answer, err = s.send(ctx, phase, s.event("Create", r, "", nil), d.cancelled)
	case old.Type != r.Type:
		return Answer{}, fmt.Errorf("%s: CloudFormation does not allow a resource's type to change", r.Name)
	case in.sent:
		in.answer, err = s.send(ctx, phase, s.event("Update", r, old.answer.PhysicalResourceID, old.known().Properties), d.cancelled)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d.next, d.failure = append(d.next, in), cmp.Or(d.failure, err)
	return in.answer, err
}

func sameProperties(a, b instance) bool {
	return reflect.DeepEqual(stringified(a.Properties), stringified(b.Properties))
}

// finish deletes what the template no longer has, and what has been replaced.
func (d *deployment) finish(ctx context.Context) error {
	before := slices.Concat(d.stack.replaced, d.stack.live)
	d.stack.exists, d.stack.live, d.stack.replaced = true, d.next, nil
	return endingIn("UPDATE_COMPLETE", d.cleanUp(ctx, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", backward, before))
}

// cleanUp deletes each instance that is not live. CloudFormation goes on after a failure here.
func (d *deployment) cleanUp(ctx context.Context, phase string, each walk, instances []instance) error {
	var errs []error
	err := each(instances, func(in instance) error {
		live, ok := find(d.stack.live, in.Key())
		if ok && live.answer.PhysicalResourceID == in.answer.PhysicalResourceID {
			return nil
		}
		policy := in.DeletionPolicy
		if ok {
			policy = in.UpdateReplacePolicy
		}
		err := d.stack.remove(ctx, phase, in, policy)
		d.stack.mu.Lock()
		defer d.stack.mu.Unlock()
		errs = append(errs, err)
		return nil
	})
	return errors.Join(append(errs, err)...)
}

func (d *deployment) rollBack(ctx context.Context, cause error) error {
	if cause != nil && !errors.As(cause, new(*Failure)) {
		return cause
	}
	status := strings.TrimPrefix(d.operation+"_ROLLBACK", "CREATE_")
	before := slices.Clone(d.stack.live)
	updates, deletes := d.stack.rollbackWalks()
	err := updates(d.next, func(in instance) error {
		i := index(before, in.Key())
		if i < 0 {
			return nil
		}
		id := before[i].answer.PhysicalResourceID
		if in.answer.PhysicalResourceID != id || !in.sent {
			return nil // a replacement is undone by deleting it
		}
		answer, err := d.stack.send(ctx, status+"_IN_PROGRESS", d.stack.event("Update", before[i].Resource, id, in.Properties), nil)
		if err == nil {
			d.stack.live[i] = instance{Resource: before[i].Resource, answer: answer}
		}
		return err
	})
	if err != nil {
		return endingIn(status+"_FAILED", err)
	}
	phase := status + "_IN_PROGRESS"
	if d.operation == "UPDATE" {
		phase = status + "_COMPLETE_CLEANUP_IN_PROGRESS"
	}
	if err := d.cleanUp(ctx, phase, deletes, d.next); err != nil {
		return endingIn(status+"_FAILED", err)
	}
	return endingIn(status+"_COMPLETE", cause)
}
