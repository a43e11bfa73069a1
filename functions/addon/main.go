// Command addon is the Lambda function that serves the types that need only the EKS API.
package main

import (
	"github.com/cfnkube/cfnkube/internal/ekstypes"
	"github.com/cfnkube/cfnkube/internal/function"
)

func main() { function.Start(ekstypes.Types) }
