// Command kubectl is the Lambda function that serves every Kubernetes resource type.
package main

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/manifest"
	"github.com/cfnkube/cfnkube/internal/signin"
)

func main() {
	function.Start(func(cfg aws.Config, settings function.Settings) function.Types {
		return manifest.Types(signin.New(cfg, settings.Retry), settings)
	})
}
