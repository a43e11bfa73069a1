package cfn

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
)

// This file has the deployments that neither finish nor roll back in the usual way.

// OldProperties says which properties a resource's next event has as its old ones after an Update that failed and
// was not rolled back. AWS does not document it. A Delete has them as its properties.
type OldProperties int

// The choices.
const (
	LastGood OldProperties = iota
	LastTried
)

// DeployWithoutRollback is [Stack.RunWithoutRollback] for resources that each depend on the one before.
func (s *Stack) DeployWithoutRollback(ctx context.Context, old OldProperties, resources ...Resource) error {
	return s.RunWithoutRollback(ctx, old, InTurn(resources))
}

// RunWithoutRollback is [Stack.Run] with rollback turned off. After a [*Failure] all stays as it is, and nothing is cleaned up.
// The next deployment sends a resource whose Update failed another, whatever its properties. One whose Create failed it
// deletes and creates again.
func (s *Stack) RunWithoutRollback(ctx context.Context, old OldProperties, plan Plan) error {
	d := s.begin()
	err := d.follow(ctx, plan)
	if err == nil {
		return d.finish(ctx)
	}
	if !errors.As(err, new(*Failure)) {
		return err
	}
	for _, in := range d.next {
		s.keep(in, old)
	}
	// No one template gives the order of what the stack has now, so each depends on all that came before it.
	var before []string
	for _, instances := range [][]instance{s.replaced, s.live} {
		for i := range instances {
			instances[i].After, before = slices.Clone(before), append(before, instances[i].Key())
		}
	}
	s.exists = true
	return endingIn(d.operation+"_FAILED", err)
}

// keep records what a deployment without rollback has made of a resource.
func (s *Stack) keep(in instance, old OldProperties) {
	i := index(s.live, in.Key())
	switch {
	case i < 0:
		in.createFailed = !in.answer.OK()
		s.live = append(s.live, in)
	case !in.answer.OK():
		s.live[i].updateFailed, s.live[i].tried = true, nil
		if old == LastTried {
			s.live[i].tried = in.Properties
		}
	default:
		if in.answer.PhysicalResourceID != s.live[i].answer.PhysicalResourceID {
			s.replaced = append(s.replaced, s.live[i])
		}
		// A resource may have come back to what it had replaced.
		s.replaced = slices.DeleteFunc(s.replaced, func(old instance) bool {
			return old.Key() == in.Key() && old.answer.PhysicalResourceID == in.answer.PhysicalResourceID
		})
		s.live[i] = in
	}
}

func (s *Stack) removeFailedCreates(ctx context.Context) error {
	for i, in := range slices.Backward(s.live) {
		if !in.createFailed {
			continue
		}
		if err := s.remove(ctx, "UPDATE_IN_PROGRESS", in, in.DeletionPolicy); err != nil {
			return err
		}
		s.live = slices.Delete(s.live, i, i+1)
	}
	return nil
}

// DeployAndCancel is [Stack.RunAndCancel] for resources that each depend on the one before.
func (s *Stack) DeployAndCancel(ctx context.Context, until func(), resources ...Resource) error {
	return s.RunAndCancel(ctx, until, InTurn(resources))
}

// RunAndCancel is a deployment in which some other resource fails when until returns. The events that are still running
// are not told, and the rollback begins at once: a cancelled Create gets a Delete with an invented id. The function
// needs an execution environment for each. The error is nil if the rollback succeeds and no event had failed before it.
// [Stack.AwaitCancelled] must follow.
func (s *Stack) RunAndCancel(ctx context.Context, until func(), plan Plan) error {
	d := s.begin()
	d.cancelled = make(chan struct{})
	followed := make(chan error, 1)
	go func() { followed <- d.follow(ctx, plan) }()
	until()
	close(d.cancelled)
	err := <-followed
	if errors.Is(err, errCancelled) {
		err = nil
	}
	return d.rollBack(ctx, err)
}

// AwaitCancelled waits until the cancelled events have ended, and returns them with the answers that nobody heard.
// They are not among [Stack.Steps].
func (s *Stack) AwaitCancelled() (steps []Step, err error) {
	for _, ended := range s.cancelled {
		result := <-ended
		steps, err = append(steps, result.step), errors.Join(err, result.err)
	}
	s.cancelled = nil
	return steps, err
}

var errCancelled = errors.New("the deployment was cancelled")

// cancel stops listening to an event, and returns the answer that CloudFormation assumes.
func (s *Stack) cancel(event Event, ended <-chan delivery) Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelled = append(s.cancelled, ended)
	if event.RequestType == "Create" {
		return Answer{PhysicalResourceID: "stack-" + event.LogicalResourceID + "-" + rand.Text()[:12]}
	}
	return Answer{PhysicalResourceID: event.PhysicalResourceID}
}
