// Package cfn plays CloudFormation's part: it sends a stack's events, with rollback and clean-up,
// and holds each answer to the protocol. It shares no code with the functions.
package cfn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// Function is a Lambda function.
type Function interface {
	ARN() string
	Invoke(ctx context.Context, payload []byte) ([]byte, error)
}

// FunctionError is the message of a Lambda function error.
type FunctionError string

func (e FunctionError) Error() string { return string(e) }

// Properties are a resource's properties as a template has them.
type Properties map[string]any

// Event is a request, without the members that [Provider.Send] fills in.
type Event struct {
	RequestType           string
	RequestID             string `json:"RequestId"`
	StackID               string `json:"StackId"`
	ResourceType          string
	LogicalResourceID     string     `json:"LogicalResourceId"`
	PhysicalResourceID    string     `json:"PhysicalResourceId,omitempty"`
	ResourceProperties    Properties `json:",omitempty"`
	OldResourceProperties Properties `json:",omitempty"`
	// Date, if set, is when CloudFormation issued the event, which only its ResponseURL shows. Otherwise the [Clock] says.
	Date time.Time `json:"-"`
	// Age, if set, dates it that long before real time instead.
	Age time.Duration `json:"-"`
}

// Answer is what CloudFormation receives.
type Answer struct {
	Status             string
	Reason             string            `json:",omitempty"`
	PhysicalResourceID string            `json:"PhysicalResourceId"`
	StackID            string            `json:"StackId"`
	RequestID          string            `json:"RequestId"`
	LogicalResourceID  string            `json:"LogicalResourceId"`
	NoEcho             bool              `json:",omitempty"`
	Data               map[string]string `json:",omitempty"`
}

// OK reports whether the status is SUCCESS.
func (a Answer) OK() bool { return a.Status == "SUCCESS" }

// Provider is what a resource's ServiceToken names.
type Provider struct {
	AWS      *localaws.Server
	Function Function
	// Framework puts CDK's provider framework between CloudFormation and the function.
	Framework bool
	// Clock dates its events. Without one, the clock of the event's stack does.
	Clock *Clock
}

const (
	frameworkMark  = "AWSCDK::CustomResourceProviderFramework::CREATE_FAILED"
	frameworkTrace = "\n\nLogs: /aws/lambda/kubectl\n\n    at invokeUserFunction (/var/task/framework.js:2:6)\n" +
		"    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)\n" +
		"    at async onEvent (/var/task/framework.js:1:369)"
)

// Send delivers one event. An error means that the protocol was broken, and a real stack would hang
// or show no cause.
func (p Provider) Send(ctx context.Context, event Event) (Answer, error) {
	token := p.Function.ARN()
	if p.Framework {
		token = localaws.FunctionARN("framework-onEvent")
	}
	date := cmp.Or(p.Clock, clockOf(event.StackID)).Date(event)
	response := p.AWS.NewResponse(event.StackID, event.LogicalResourceID, event.RequestID, date)
	event.ResourceProperties = onTheWire(event.ResourceProperties, token)
	if event.RequestType == "Update" {
		event.OldResourceProperties = onTheWire(event.OldResourceProperties, token)
	}
	payload, err := json.Marshal(struct {
		Event
		ServiceToken, ResponseURL string
	}{event, token, response.URL})
	if err != nil {
		return Answer{}, err
	}

	var body []byte
	if p.Framework {
		if body, err = p.throughFramework(ctx, event, payload); err == nil && len(response.Bodies()) > 0 {
			err = errors.New("the function answered CloudFormation from behind the framework")
		}
	} else if _, err = p.Function.Invoke(ctx, payload); err == nil {
		body, err = p.onlyAnswer(ctx, response)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("%s of %s: %w", event.RequestType, event.LogicalResourceID, err)
	}
	return check(event, body)
}

// onlyAnswer waits out every invocation that the function has asked for, so that a second answer shows.
func (p Provider) onlyAnswer(ctx context.Context, response *localaws.Response) ([]byte, error) {
	if async, ok := p.Function.(interface{ Settle(context.Context) error }); ok {
		if err := async.Settle(ctx); err != nil {
			return nil, err
		}
	}
	bodies := response.Bodies()
	if len(bodies) != 1 {
		return nil, fmt.Errorf("the function sent %d answers", len(bodies))
	}
	return bodies[0], nil
}

func (p Provider) throughFramework(ctx context.Context, event Event, payload []byte) ([]byte, error) {
	answer := Answer{Status: "SUCCESS", StackID: event.StackID, RequestID: event.RequestID, LogicalResourceID: event.LogicalResourceID}
	answer.PhysicalResourceID = cmp.Or(event.PhysicalResourceID, event.RequestID)
	if event.RequestType == "Delete" && event.PhysicalResourceID == frameworkMark {
		return json.Marshal(answer)
	}
	out, err := p.Function.Invoke(ctx, payload)
	if failure, ok := errors.AsType[FunctionError](err); ok {
		answer.Status, answer.Reason = "FAILED", "Error: "+string(failure)+frameworkTrace
		answer.PhysicalResourceID = cmp.Or(event.PhysicalResourceID, frameworkMark)
		return json.Marshal(answer)
	}
	if err != nil {
		return nil, err
	}
	var result Answer
	if err := json.Unmarshal(out, &result); err != nil {
		return nil, err
	}
	answer.PhysicalResourceID = cmp.Or(result.PhysicalResourceID, answer.PhysicalResourceID)
	answer.Reason, answer.Data, answer.NoEcho = "SUCCESS", result.Data, result.NoEcho
	return json.Marshal(answer)
}

func check(event Event, body []byte) (Answer, error) {
	var a Answer
	problem := ""
	switch err := json.Unmarshal(body, &a); {
	case len(body) > 4096:
		problem = "Response object is too long."
	case err != nil:
		problem = err.Error()
	case a.StackID != event.StackID || a.RequestID != event.RequestID || a.LogicalResourceID != event.LogicalResourceID:
		problem = "it does not echo the request's ids"
	case !a.OK() && (a.Status != "FAILED" || a.Reason == ""):
		problem = "it needs SUCCESS, or FAILED and a reason"
	case a.PhysicalResourceID == "" || len(a.PhysicalResourceID) > 1024:
		problem = "Invalid PhysicalResourceId"
	case event.RequestType == "Delete" && a.PhysicalResourceID != event.PhysicalResourceID:
		problem = "it changes the physical id during a Delete"
	default:
		return a, nil
	}
	return a, fmt.Errorf("the answer to the %s of %s is invalid: %s", event.RequestType, event.LogicalResourceID, problem)
}

func onTheWire(properties Properties, token string) Properties {
	wire := Properties{"ServiceToken": token}
	maps.Copy(wire, properties)
	return wire.Sent()
}

// Sent returns the properties as a function gets them.
func (p Properties) Sent() map[string]any { return stringified(p).(map[string]any) }

// stringified turns every scalar into a string, as CloudFormation does.
func stringified(value any) any {
	switch value := value.(type) {
	case nil, string, json.RawMessage:
		return value
	case Properties:
		return stringified(map[string]any(value))
	case map[string]any:
		copied := map[string]any{}
		for key, item := range value {
			copied[key] = stringified(item)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = stringified(item)
		}
		return copied
	}
	return fmt.Sprint(value)
}
