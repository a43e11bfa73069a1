package cfnresponse_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

func greet(_ context.Context, event cfnresponse.Event) (cfnresponse.Result, error) {
	if event.RequestType == cfnresponse.Delete {
		return cfnresponse.Result{}, nil
	}
	var properties struct{ Name string }
	if err := json.Unmarshal(event.ResourceProperties, &properties); err != nil || properties.Name == "" {
		// No id: nothing was made, so the rollback's Delete will not come here.
		return cfnresponse.Result{}, errors.New("the property Name is required")
	}
	return cfnresponse.Result{PhysicalResourceID: properties.Name, Data: map[string]string{"Text": "Hello, " + properties.Name}}, nil
}

// In Lambda, main is just lambda.Start(cfnresponse.Function{Handler: greet}).
func Example() {
	function := cfnresponse.Function{Handler: greet, Logger: slog.New(slog.DiscardHandler)}
	for _, event := range []string{
		`{"RequestType": "Create", "RequestId": "1", "ResourceProperties": {"Name": "world"}}`,
		`{"RequestType": "Create", "RequestId": "2", "ResourceProperties": {}}`,
	} {
		answer, _ := function.Invoke(context.Background(), []byte(event))
		fmt.Println(string(answer))
	}
	// Output:
	// {"Status":"SUCCESS","PhysicalResourceId":"world","RequestId":"1","Data":{"Text":"Hello, world"}}
	// {"Status":"FAILED","Reason":"the property Name is required","PhysicalResourceId":"cfnresponse:not-created","RequestId":"2"}
}
