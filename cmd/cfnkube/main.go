// Command cfnkube runs the functions on a laptop, against a real API server and a local AWS.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	root := &cobra.Command{
		Use:           "cfnkube",
		Short:         "Run cfnkube's functions locally, against a real Kubernetes API server",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(sandboxCommand(), invokeCommand())
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cfnkube:", err)
		os.Exit(1)
	}
}
