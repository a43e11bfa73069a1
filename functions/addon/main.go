// Command addon is the Lambda function that serves the types that need only the EKS API.
package main

import (
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cfnkube/cfnkube/internal/addon"
	"github.com/cfnkube/cfnkube/internal/clusterinfo"
	"github.com/cfnkube/cfnkube/internal/eksapi"
	"github.com/cfnkube/cfnkube/internal/function"
)

func main() {
	function.Start(func(cfg aws.Config, settings function.Settings) function.Types {
		clients := eksapi.New(cfg, settings.Retry)
		types := addon.Types(clients, settings)
		maps.Copy(types, clusterinfo.Types(clients))
		return types
	})
}
