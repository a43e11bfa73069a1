package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cfnkube/cfnkube/internal/sandbox"
)

// sandboxVariable tells invoke that a sandbox is running. AWS_ENDPOINT_URL would not do, since it may
// name something that is not ours.
const sandboxVariable = "CFNKUBE_SANDBOX"

func sandboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sandbox",
		Short: "Start a control plane and a local AWS, and print the environment for using them",
		Example: `  cfnkube sandbox > sandbox.env     # runs until Ctrl-C
  . ./sandbox.env && kubectl get ns   # in another terminal`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			box, err := sandbox.Start(cmd.Context(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			defer box.Close()
			for _, variable := range append(box.Environment(), sandboxVariable+"="+box.AWS.URL, "KUBECONFIG='"+box.Cluster.Kubeconfig+"'") {
				fmt.Println("export", variable)
			}
			cmd.PrintErrf("Ready. ClusterName is %s, and RoleArn may be %s. Ctrl-C stops it.\n", sandbox.ClusterName, sandbox.KubectlRole)
			<-cmd.Context().Done()
			return nil
		},
	}
}
