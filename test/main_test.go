// Package test runs the real function binaries against the sandbox. A test reads as a stack's life.
package test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/cfnkube/cfnkube/internal/sandbox"
)

var box *sandbox.Sandbox

// secondCluster is for tests in which a resource changes its cluster.
var secondCluster = sync.OnceValues(func() (*sandbox.Cluster, error) { return box.AddCluster(context.Background(), "second") })

func TestMain(m *testing.M) {
	var err error
	if box, err = sandbox.Start(context.Background(), os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer box.Close()
	m.Run()
}
