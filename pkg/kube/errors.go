package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/retry"
)

// apiError is the API server's refusal in words that are safe to show. It unwraps to the original,
// so that apierrors.IsNotFound and its like work.
type apiError struct {
	text string
	err  error
}

func (e apiError) Error() string { return e.text }
func (e apiError) Unwrap() error { return e.err }

type doubtful struct{ error }

func (d doubtful) Unwrap() error { return d.error }

// InDoubt reports whether a write that failed may still have taken effect, because a reply was lost.
func InDoubt(err error) bool { return errors.As(err, new(doubtful)) }

// statusOf returns the zero status if the API server did not answer.
func statusOf(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

func says(err error, phrases ...string) bool {
	message := statusOf(err).Message
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// kindMissing tells a path that is not served from an object that is not there.
func kindMissing(err error) bool {
	return apierrors.IsNotFound(err) && says(err, "the server could not find the requested resource")
}

// malformed recognises mistakes in an object that the API server reports as a 500.
func malformed(err error) bool {
	return says(err, "failed to create typed patch object", "field not declared in schema", "cannot be handled as a",
		"cannot unmarshal", "illegal base64", "failed to convert new object", "request is too large", "larger than max")
}

// denied recognises a policy's decision, which shares its status codes with missing permissions.
func denied(err error) bool {
	return says(err, "denied the request", "denied request", "violates PodSecurity", "exceeded quota", "failed quota",
		"usage per ", "may not be deleted")
}

// refused reports whether the server certainly did not carry out the request.
func refused(err error) bool {
	return statusOf(err).Code/100 == 4 || malformed(err) || denied(err) || says(err, "failed calling webhook")
}

// explain words an error, and marks it for retrying.
func (c *Client) explain(ctx context.Context, call call, err error) error {
	subject := call.action
	if call.ref.Name != "" {
		subject = call.ref.String() + ": " + call.action
	}
	status := statusOf(err)
	if status.Code == 0 {
		if transport, ok := errors.AsType[*url.Error](err); ok {
			err = transport.Err
		}
		if err = fmt.Errorf("%s: %w", subject, err); retry.Marked(err) {
			return err
		}
		return retry.Fault(err)
	}

	worded := func(remedy string) error {
		return apiError{subject + ": " + describe(status, call.sent) + remedy, err}
	}
	switch code := int(status.Code); {
	case call.settled != nil && call.settled(err), malformed(err), denied(err):
		return worded("")
	case says(err, "failed calling webhook", "conversion webhook"):
		return retry.Fault(worded("; check that the webhook's pods are running and that the control plane can reach them"))
	case code == http.StatusTooManyRequests, code == http.StatusRequestTimeout, code >= 500:
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			retry.Sleep(ctx, min(time.Duration(seconds)*time.Second, c.windows.Fault))
		}
		return retry.Fault(worded(fmt.Sprintf(" (HTTP %d)", code)))
	case code == http.StatusUnauthorized:
		return retry.NotYet(worded("; the cluster does not know " + c.identity(ctx)))
	case code == http.StatusForbidden:
		return retry.NotYet(worded(c.permissionRemedy(ctx, call, status)))
	case code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "namespaces":
		return retry.NotYet(worded("; create the namespace, or depend on the resource that does"))
	case code == http.StatusNotFound, says(err, "custom resource definition is terminating"):
		return retry.NotYet(worded(""))
	}
	return worded("")
}
