package model

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// gate can hold up the requests of one execution environment, to Kubernetes and to AWS. It knows them by their access key.
type gate struct {
	key  string
	stop atomic.Pointer[stop]
}

var (
	gates   sync.Map // by key
	gateKey = regexp.MustCompile(`ASIAGATE\d+`)
)

func newGate(t *testing.T, l *lambda) *gate {
	g := &gate{key: fmt.Sprint("ASIAGATE", serial.Add(1))}
	l.key = g.key
	for _, name := range []string{"kubectl", "addon"} {
		policy, err := sandbox.ShippedPolicy(name, map[string]string{"BucketNames": "*"})
		require.NoError(t, err)
		box.AWS.PutIdentity(g.key+strings.ToUpper(name), sandbox.FunctionRoles[name], policy)
	}
	gates.Store(g.key, g)
	return g
}

// signerOf returns the gate's key in a request to Kubernetes, whose token is a signed URL.
func signerOf(r *http.Request) string {
	url, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1."))
	return string(gateKey.Find(url))
}

// atTheGates stands around each call to AWS.
func atTheGates(r *http.Request, serve func()) {
	key := gateKey.FindString(r.Header.Get("Authorization"))
	if g, ok := gates.Load(key); !ok || !g.(*gate).stops(key, r, serve) {
		serve()
	}
}

// stops reports whether the request is one of a cancelled event, and if so serves it when it may pass.
func (g *gate) stops(key string, r *http.Request, serve func()) bool {
	s := g.stop.Load()
	if s == nil || key != g.key {
		return false
	}
	switch {
	case s.holds(r):
		<-s.released
		serve()
	case r.URL.Query().Has("watch"):
		s.passing.Done()
		serve()
	default:
		defer s.passing.Done()
		serve()
	}
	return true
}

// stop holds every request from one on, until it is released.
type stop struct {
	// write is the number of the write at which it begins. With 0 it begins at the first look at a Deployment that has been written.
	write             int
	reached, released chan struct{}
	release           func()
	passing           sync.WaitGroup // the requests before it that are under way

	mu       sync.Mutex // guards the rest
	writes   int
	deployed bool
	holding  bool
}

func newStop(write int) *stop {
	s := &stop{write: write, reached: make(chan struct{}), released: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	return s
}

func (s *stop) holds(r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes := isWrite(r)
	deployment := strings.Contains(r.URL.Path, "/"+deployments)
	if writes {
		s.writes++
		s.deployed = s.deployed || deployment
	}
	if writes && s.writes == s.write || !writes && deployment && s.deployed {
		s.begin()
	}
	if !s.holding {
		s.passing.Add(1)
	}
	return s.holding
}

func (s *stop) begin() {
	if !s.holding {
		s.holding = true
		close(s.reached)
	}
}

// reachEnd holds back the answer of an event that has ended before the stop.
func (s *stop) reachEnd() {
	s.mu.Lock()
	s.begin()
	s.mu.Unlock()
	<-s.released
}

// await returns when the event is held, and has no request under way.
func (s *stop) await() {
	<-s.reached
	s.passing.Wait()
}

// observing is a hook that only notices the calls to AWS about the rig's clusters.
func (r *rig) observing(notice func(write bool)) func(localaws.Call) *localaws.Error {
	return func(call localaws.Call) *localaws.Error {
		if strings.Contains(call.Resource, r.clusterNames[0]) || strings.Contains(call.Resource, r.clusterNames[1]) {
			notice(eksWrite.MatchString(call.Action))
		}
		return nil
	}
}
