// Package signin gives Kubernetes clients for EKS clusters, and keeps them signed in between invocations.
package signin

import (
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"k8s.io/client-go/rest"

	"github.com/cfnkube/cfnkube/internal/props"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// ErrClusterGone is wrapped by every error about a cluster that is missing or being deleted.
var ErrClusterGone = errors.New("the cluster is gone")

// Access is a cluster, and the role to use there. Without one, the function's own role signs.
type Access struct {
	Cluster string
	RoleARN string
}

// DecodeAccess reads the two properties that every Kubernetes type has.
func DecodeAccess(d *props.Decoder) Access {
	return Access{Cluster: d.ClusterName(), RoleARN: d.RoleARN("RoleArn")}
}

// Clusters holds one client for each cluster and role.
type Clusters struct {
	cfg     aws.Config
	eks     *eks.Client
	windows retry.Windows
	now     func() time.Time

	mu      sync.Mutex // guards clients
	clients map[Access]*kube.Client
}

// New makes no call: a client signs in when it is first used.
func New(cfg aws.Config, windows retry.Windows) *Clusters {
	return &Clusters{
		cfg: cfg, eks: eks.NewFromConfig(cfg), windows: windows, clients: map[Access]*kube.Client{},
		// Wall-clock time, since the monotonic clock need not run while a function is frozen.
		now: func() time.Time { return time.Now().Round(0) },
	}
}

// Client returns the client for a cluster and role.
func (c *Clusters) Client(access Access) (*kube.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if client, ok := c.clients[access]; ok {
		return client, nil
	}
	s := &session{clusters: c, access: access, signer: newSigner(c.cfg, access.RoleARN)}
	// The session puts in the real endpoint, which can change under a warm function.
	client, err := kube.New(&rest.Config{Host: "https://cluster.invalid", Transport: s}, kube.Options{
		FaultWindow:  max(c.windows.Fault, time.Nanosecond),
		NotYetWindow: max(c.windows.NotYet, time.Nanosecond),
		Identity:     s.signer.identity,
	})
	if err == nil {
		c.clients[access] = client
	}
	return client, err
}
