// Package cfnresponse serves a CloudFormation custom resource from a Lambda function: an event
// comes in, and exactly one answer goes out.
//
// The answer is sent before the deadline, after a panic too, and fits CloudFormation's 4096 bytes.
// The same function works as a resource's ServiceToken, as a subscriber of an SNS topic that is the
// ServiceToken, and as the onEvent handler of CDK's provider framework. See [Function].
package cfnresponse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cfnkube/cfnkube/internal/rawjson"
)

// RequestType says what CloudFormation wants done.
type RequestType string

// The request types.
const (
	Create RequestType = "Create"
	Update RequestType = "Update"
	Delete RequestType = "Delete"
)

// Event is a request from CloudFormation. The response URL is a secret, and is not exposed.
type Event struct {
	RequestType        RequestType
	RequestID          string
	StackID            string
	ResourceType       string
	LogicalResourceID  string
	PhysicalResourceID string // empty on Create

	// Every scalar in the properties is a string, at any depth.
	ResourceProperties    json.RawMessage
	OldResourceProperties json.RawMessage // on Update

	// InvocationID differs between two deliveries of one request. A continuation keeps it.
	InvocationID string
	// FailedCreate is set on a Delete that follows a failed Create, to that Create's RequestID.
	FailedCreate string
	// CleanUp is set on the Delete that [Function] itself runs behind CDK's framework. It has the
	// InvocationID of its Create. Another delivery of that Create may have succeeded, so remove
	// only what this invocation made.
	CleanUp bool

	// Issued is when CloudFormation signed the ResponseURL, to the second, or zero. Every delivery has the same.
	Issued time.Time
	// ServiceTimeout is how long after that CloudFormation waits for the answer.
	ServiceTimeout time.Duration
	// Arrived is when the first invocation for this delivery began.
	Arrived time.Time
	// Deadline is when the work must end, over all invocations. It lies beyond the context's own
	// deadline only if CanContinue is set, and then follows from ServiceTimeout.
	Deadline time.Time
	// CanContinue says that [Result.Continue] will be honoured.
	CanContinue bool
	// Continued is the [Result.Continue] of the invocation before, and nil in the first.
	Continued []byte
}

// Result is what a [Handler] reports.
type Result struct {
	// PhysicalResourceID names the thing managed. Left empty, it is the event's id, or on Create
	// one derived from the request. A new id on Update makes CloudFormation delete the old one.
	//
	// Beside an error it counts only on Create: set it if anything may have been made. Left empty
	// there, it says that nothing was, and the Delete that follows never reaches the handler.
	PhysicalResourceID string
	// Data holds the attributes for Fn::GetAtt. Send them on every Create and Update.
	Data map[string]string
	// NoEcho masks the attributes in a stack's events. Do not count on it in Outputs or Metadata.
	NoEcho bool
	// Continue, if not empty, asks to go on in a new invocation, which gets it as [Event.Continued].
	// Set it once the context has ended, and return beside it what the answer is if that cannot be:
	// usually an error that says what is unfinished. It travels in the event, so keep it small.
	Continue []byte
}

// Handler does the work for an event. Its context ends early enough to leave time for the answer.
// An error's text is shown in the stack's events; a long one loses its middle.
type Handler func(ctx context.Context, event Event) (Result, error)

// request is an event together with what only the protocol needs.
type request struct {
	Event
	responseURL  string
	serviceToken string
	payload      []byte
	earlier      int    // how many invocations have worked on it before
	earlierID    string // the physical id that they reported
}

// parseRequest reads whatever it can, since a malformed event still deserves an answer.
func parseRequest(payload []byte) (request, error) {
	fields, err := rawjson.Fields(payload)
	if err != nil {
		return request{}, fmt.Errorf("reading the event: %w", err)
	}
	if message, ok := snsMessage(fields["Records"]); ok {
		return parseRequest(message)
	}
	properties, _ := rawjson.Fields(fields["ResourceProperties"])
	text := func(value json.RawMessage) string {
		s, _ := rawjson.Text(value)
		return s
	}
	req := request{
		Event: Event{
			RequestType:           RequestType(text(fields["RequestType"])),
			RequestID:             text(fields["RequestId"]),
			StackID:               text(fields["StackId"]),
			ResourceType:          text(fields["ResourceType"]),
			LogicalResourceID:     text(fields["LogicalResourceId"]),
			PhysicalResourceID:    text(fields["PhysicalResourceId"]),
			ResourceProperties:    fields["ResourceProperties"],
			OldResourceProperties: fields["OldResourceProperties"],
			InvocationID:          rand.Text(),
			ServiceTimeout:        time.Hour,
			Arrived:               time.Now(),
		},
		responseURL:  text(fields["ResponseURL"]),
		serviceToken: text(fields["ServiceToken"]),
		payload:      payload,
	}
	if c := (continuation{}); json.Unmarshal(fields[continuationKey], &c) == nil && c.Earlier > 0 {
		req.Arrived, req.InvocationID, req.Continued = c.Arrived, c.InvocationID, c.State
		req.earlier, req.earlierID = c.Earlier, c.PhysicalID
	}
	if response, err := url.Parse(req.responseURL); err == nil {
		req.Issued, _ = time.Parse("20060102T150405Z", response.Query().Get("X-Amz-Date"))
	}
	if req.serviceToken == "" {
		req.serviceToken = text(properties["ServiceToken"])
	}
	if seconds, err := strconv.ParseUint(strings.TrimSpace(text(properties["ServiceTimeout"])), 10, 16); err == nil && seconds > 0 {
		req.ServiceTimeout = min(time.Duration(seconds)*time.Second, time.Hour)
	}
	return req, nil
}

// snsMessage takes the request out of a notification. SNS gives a function one record at a time.
func snsMessage(records json.RawMessage) ([]byte, bool) {
	var list []struct{ Sns struct{ Message string } }
	if json.Unmarshal(records, &list) != nil || len(list) == 0 {
		return nil, false
	}
	return []byte(list[0].Sns.Message), true
}
