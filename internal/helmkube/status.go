package helmkube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/internal/retry"
)

var (
	// lasting matches a policy's decision or a mistake in an object, which share their codes with passing troubles.
	lasting = regexp.MustCompile(`denied (the )?request|violates PodSecurity|(exceeded|failed) quota|usage per |may not be deleted|is being terminated|` +
		`typed patch object|not declared in schema|cannot be handled as a|cannot unmarshal|illegal base64|failed to convert|too large|larger than max`)
	quotesValue = regexp.MustCompile(`^(Invalid value|Unsupported value|Duplicate value|Not found): `)
	// The merge library prints the value that has the wrong type.
	wrongValue = regexp.MustCompile(`, got (&|[a-z]+\[).*`)
)

func readStatus(code int, reply []byte) (status metav1.Status) {
	if json.Unmarshal(reply, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Message: http.StatusText(code)}
	}
	status.Kind, status.APIVersion, status.Status, status.Code = "Status", "v1", metav1.StatusFailure, int32(code)
	return status
}

// explain words a refusal without the values that were sent or are stored, and marks it for retrying.
func (x *exchange) explain(ctx context.Context, status metav1.Status) error {
	original, sent := status.Message, x.sent()
	message := wrongValue.ReplaceAllString(original, "")
	if status.Reason == metav1.StatusReasonInvalid && status.Details != nil && len(status.Details.Causes) > 0 {
		causes := make([]string, len(status.Details.Causes))
		for i, cause := range status.Details.Causes {
			causes[i] = cause.Field + ": " + withoutValue(cause.Message)
		}
		message = strings.Join(causes, "; ")
	}
	if strings.Contains(x.req.URL.Path, "/secrets") && sent.Object != nil {
		sent.SetKind("Secret") // a patch does not say
	}
	message = redact.OneLine(redact.ValuesOf(sent.Object).Hide(message))
	if x.req.Method == http.MethodPost { // Helm names the object only when it patches
		message = fmt.Sprintf("%s %s: creating: %s", sent.GetKind(), path.Join(sent.GetNamespace(), cmp.Or(sent.GetName(), sent.GetGenerateName())), message)
	}
	worded := func(remedy string) error {
		status.Message = message + remedy
		return refusal{status}
	}
	switch code := int(status.Code); {
	case lasting.MatchString(original):
	case strings.Contains(original, "failed calling webhook"):
		return retry.Fault(worded("; check that the webhook's pods are running and that the control plane can reach them"))
	case code == http.StatusTooManyRequests, code == http.StatusRequestTimeout, code >= http.StatusInternalServerError:
		return retry.Fault(worded(fmt.Sprintf(" (HTTP %d)", code)))
	case code == http.StatusForbidden:
		return retry.NotYet(worded("; grant that to " + x.release.Identity(ctx)))
	case code == http.StatusNotFound && x.req.Method == http.MethodPost: // its namespace or its kind
		return retry.NotYet(worded(""))
	}
	return worded("")
}

// withoutValue keeps a cause's kind and rule. The value between them can be a whole stored object.
func withoutValue(cause string) string {
	cause, _, _ = strings.Cut(cause, "\n") // a diff may follow
	m := quotesValue.FindStringSubmatch(cause)
	if m == nil {
		return cause
	}
	rest := cause[len(m[0]):]
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		return m[1] + rest[len(quoted):]
	}
	if dec := json.NewDecoder(strings.NewReader(rest)); dec.Decode(new(json.RawMessage)) == nil {
		return m[1] + rest[dec.InputOffset():]
	}
	if end := strings.LastIndex(rest, "}: "); end >= 0 { // Go syntax, before Kubernetes 1.34
		return m[1] + rest[end+1:]
	}
	if strings.Contains(rest, "{") {
		return m[1]
	}
	return cause
}
