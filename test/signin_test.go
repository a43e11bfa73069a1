package test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func TestWarmEventMakesNoSignInOrDiscoveryCall(t *testing.T) {
	w := newWorld(t)
	role := w.role(sandbox.Admins)
	w.deploy(with(w.manifest(configMap("a", "1")), "RoleArn", role))
	requests := w.requests()
	w.deploy(with(w.manifest(configMap("a", "2")), "RoleArn", role))
	object := "/api/v1/namespaces/" + w.name + "/configmaps/a"
	require.Equal(t, []string{"GET " + object, "PATCH " + object}, besideLedger(requests()))
	require.Equal(t, []int{1, 1}, []int{w.awsCalls("eks:DescribeCluster"), w.awsCalls("sts:AssumeRole")})
}

func TestWarmFunctionFollowsARecreatedCluster(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(configMap("a", "1")))
	there := w.elsewhere()
	second, err := secondCluster()
	require.NoError(t, err)
	w.front.Close()
	w.front, err = box.AddFront(w.name, second)
	require.NoError(t, err)
	w.deploy(w.manifest(configMap("a", "2")))
	require.Equal(t, []string{"1", "2"}, []string{w.value("a"), there.value("a")})
}

func TestWarmFunctionFollowsARotatedCA(t *testing.T) {
	w := newWorld(t)
	var current []byte
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { current, c.CA = c.CA, box.Cluster.Config.CAData })
	require.Contains(t, w.refuse(w.manifest(configMap("a", "1"))), "certificate")
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.CA = current })
	w.deploy(w.manifest(configMap("a", "1")))
}

func TestUnreachableEndpointIsNamed(t *testing.T) {
	w := newWorld(t)
	w.front.Close()
	reason := w.refuse(w.manifest(configMap("a", "1")))
	for _, want := range []string{"https://" + w.front.Address(), "connection refused", "VPC", "security group", "public-access CIDRs"} {
		require.Contains(t, reason, want)
	}
}

func TestMissingAccessIsNamed(t *testing.T) {
	w := newWorld(t)
	r := w.manifest(configMap("a", "1"))
	require.Regexp(t, "401 Unauthorized to IAM role "+w.role()+".*AWS::EKS::AccessEntry", w.refuse(with(r, "RoleArn", w.role())))
	require.Regexp(t, "assuming RoleArn .*-untrusting: .*AccessDenied.*KubectlRoleArns", w.refuse(with(r, "RoleArn", w.role()+"-untrusting")))
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { delete(c.AccessEntries, sandbox.FunctionRole) })
	require.Contains(t, w.refuse(r), "401 Unauthorized to the function's own IAM role "+sandbox.FunctionRole)
}

func TestAuthenticationModes(t *testing.T) {
	w := newWorld(t)
	role, mapped := "arn:aws:iam::"+localaws.Account+":role/cfnkube/team/"+w.name, "arn:aws:iam::"+localaws.Account+":role/"+w.name
	box.AWS.AddRole(role)
	r := with(w.manifest(configMap("a", "1")), "RoleArn", role)
	configure := func(mode, rolearn string) {
		box.AWS.EditCluster(w.name, func(c *localaws.Cluster) {
			c.AuthenticationMode, c.MapRoles = mode, map[string][]string{rolearn: {sandbox.Admins}}
		})
	}

	configure("API", mapped)
	reason := w.refuse(r)
	require.Contains(t, reason, "AWS::EKS::AccessEntry")
	require.NotContains(t, reason, "aws-auth")

	configure("CONFIG_MAP", role)
	reason = w.refuse(r)
	require.Contains(t, reason, "aws-auth ConfigMap, by its ARN without a path, which is "+mapped)
	require.NotContains(t, reason, "AccessEntry")

	configure("CONFIG_MAP", mapped)
	w.deploy(r)
	require.Equal(t, "1", w.value("a"))
}

func TestClusterStates(t *testing.T) {
	t.Run("an Outpost's token is signed for its id", func(t *testing.T) {
		w := newWorld(t)
		box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.OutpostID, c.Status = "id-of-"+w.name, "UPDATING" })
		w.deploy(w.manifest(configMap("a", "1")))
		require.Equal(t, "1", w.value("a"))
	})
	for _, status := range []string{"CREATING", "DELETING", "FAILED"} {
		t.Run(status+" is named", func(t *testing.T) {
			w := newWorld(t)
			box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Status = status })
			require.Contains(t, w.refuse(w.manifest(configMap("a", "1"))), "is "+status)
		})
	}
}

func TestProxy(t *testing.T) {
	w := newWorld(t)
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		upstream, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", w.front.Address())
		if err != nil || r.Method != http.MethodConnect || r.Host != sandbox.FrontHost+":443" {
			http.Error(rw, "not the tunnel expected", http.StatusBadGateway)
			return
		}
		defer func() { _ = upstream.Close() }()
		tunnels.Add(1)
		conn, _, _ := http.NewResponseController(rw).Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, conn) }()
		_, _ = io.Copy(conn, upstream)
	}))
	t.Cleanup(proxy.Close)
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Endpoint = "https://" + sandbox.FrontHost })
	w.Provider.Function = w.start(setup{env: []string{"HTTPS_PROXY=" + proxy.URL}})
	w.deploy(w.manifest(configMap("a", "1")))
	require.Positive(t, tunnels.Load())
}
