// Command kubectl is the Lambda function that serves every Kubernetes resource type.
package main

import (
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/kubectl"
)

func main() { function.Start(kubectl.Types) }
