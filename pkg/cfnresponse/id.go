package cfnresponse

import (
	"net/url"
	"strings"
)

// NotCreatedID is the physical id of a Create that failed without making anything.
// Its Delete succeeds without a call to the handler.
const NotCreatedID = "cfnresponse:not-created"

const (
	failedPrefix = "cfnresponse:failed:"
	maxIDBytes   = 1024
)

// defaultID is the same for every delivery of a request, and is never a bare UUID, which is how
// the resources of CDK's own handlers are told apart.
func defaultID(event Event) string {
	if event.RequestType != Create && event.PhysicalResourceID != "" {
		return event.PhysicalResourceID
	}
	return event.LogicalResourceID + "-" + event.RequestID
}

// failedID carries the fact of a failed Create to its Delete, which CloudFormation does not mark.
func failedID(event Event, id string) string {
	prefix := failedPrefix + url.QueryEscape(event.RequestID) + ":"
	if len(prefix)+len(id) > maxIDBytes {
		return prefix + defaultID(event)
	}
	return prefix + id
}

// withoutFailedID gives the handler back the id that it reported.
func withoutFailedID(event Event) Event {
	if rest, ok := strings.CutPrefix(event.PhysicalResourceID, failedPrefix); ok && event.RequestType == Delete {
		escaped, id, _ := strings.Cut(rest, ":")
		event.FailedCreate, _ = url.QueryUnescape(escaped)
		event.PhysicalResourceID = id
	}
	return event
}
