package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cfnkube/cfnkube/internal/retry"
)

// ErrUnauthorized says that the cluster does not know the role.
var ErrUnauthorized = errors.New("401 Unauthorized")

// session is the transport to one cluster as one role. After any sign of trouble it signs in
// afresh, which is how it follows a re-created cluster, a rotated CA or a revoked token.
type session struct {
	clusters *Clusters
	access   Access
	signer   *signer

	mu      sync.Mutex // guards current, and lets concurrent requests share one sign-in
	current *ticket
}

type ticket struct {
	endpoint  endpoint
	transport *sharing
	token     string
	expires   time.Time // guarded by the session's mutex
}

func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	t, err := s.ticket(ctx)
	if err != nil {
		return nil, err
	}
	req = req.Clone(ctx)
	req.URL.Host, req.Host = t.endpoint.host, ""
	req.Header.Set("Authorization", "Bearer "+t.token)
	resp, err := t.transport.RoundTrip(req)
	switch {
	case err != nil:
		if ctx.Err() != context.Canceled {
			s.expire(t)
		}
		return nil, retry.Fault(fmt.Errorf("no answer from cluster %q at https://%s: %w; check that the function's VPC and subnets have a route to it, "+
			"that the cluster's security group admits the function on port 443, or that its public-access CIDRs include the function's address",
			s.access.Cluster, t.endpoint.host, err))
	case resp.StatusCode == http.StatusUnauthorized:
		_ = resp.Body.Close()
		s.signer.forget()
		s.expire(t)
		return nil, retry.NotYet(fmt.Errorf("cluster %q answered %w to %s: %s",
			s.access.Cluster, ErrUnauthorized, s.signer.identity(ctx), admission(t.endpoint.mode, s.access.RoleARN)))
	case resp.StatusCode == http.StatusForbidden, resp.StatusCode > http.StatusInternalServerError:
		s.expire(t) // the cluster may be DELETING
	}
	return resp, nil
}

func (s *session) expire(t *ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.expires = time.Time{}
}

func (s *session) ticket(ctx context.Context) (*ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	if old != nil && s.clusters.now().Before(old.expires) {
		return old, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()

	t := &ticket{expires: s.clusters.now().Add(tokenLife)}
	var signing errgroup.Group
	signing.Go(func() (err error) {
		t.token, err = s.signer.token(ctx, s.access.Cluster)
		return err
	})
	var err error
	t.endpoint, err = s.clusters.describe(ctx, s.access.Cluster)
	// A cluster that is gone comes first: its role has often gone with it.
	if signErr := signing.Wait(); err == nil {
		err = signErr
	}
	if err == nil && t.endpoint.signAs != s.access.Cluster {
		t.token, err = s.signer.token(ctx, t.endpoint.signAs)
	}
	if err != nil {
		return nil, err
	}

	if old != nil && old.endpoint == t.endpoint {
		t.transport = old.transport
	} else if t.transport, err = t.endpoint.transport(); err != nil {
		return nil, err
	} else if old != nil {
		old.transport.CloseIdleConnections()
	}
	s.current = t
	return t, nil
}
