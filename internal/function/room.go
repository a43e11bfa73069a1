package function

import (
	"encoding/json"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Fits reports whether CloudFormation would take the result, by either way of being called.
func (r Request) Fits(result cfnresponse.Result) bool {
	const limit = 4096
	body, _ := json.Marshal(map[string]any{
		"Status": "SUCCESS", "Reason": "SUCCESS", "NoEcho": false, "Data": result.Data, "PhysicalResourceId": result.PhysicalResourceID,
		"StackId": r.StackID, "RequestId": r.RequestID, "LogicalResourceId": r.LogicalResourceID,
	})
	return len(body) <= limit
}
