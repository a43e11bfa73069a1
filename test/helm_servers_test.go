package test

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

const (
	ecrRegion = "eu-west-2"
	ecrHost   = localaws.Account + ".dkr.ecr." + ecrRegion + ".amazonaws.com"
	// lookAlikeHost is not AWS's, and must get no token.
	lookAlikeHost = localaws.Account + ".dkr.ecr." + ecrRegion + ".amazonaws.com.example"
)

// serveHTTPS starts a server, and a function that trusts it. Whatever other host that function asks
// for, its proxy connects it to this server, so nothing leaves loopback.
func (w *world) serveHTTPS(handler http.Handler) *httptest.Server {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{ecrHost, lookAlikeHost, "public.ecr.aws", "charts.example", "cdn.charts.example"})
	require.NoError(w.t, err)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(w.t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	server.StartTLS()
	w.t.Cleanup(server.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(rw).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	w.t.Cleanup(proxy.Close)

	roots := filepath.Join(w.t.TempDir(), "roots.pem")
	require.NoError(w.t, os.WriteFile(roots, certPEM, 0o600))
	w.function = w.start(setup{env: []string{"SSL_CERT_FILE=" + roots, "HTTPS_PROXY=" + proxy.URL}})
	w.Provider.Function = w.function
	return server
}

// chartRepository serves versions of the small chart under /stable.
type chartRepository struct {
	w     *world
	files sync.Map
	index string
}

func (c *chartRepository) publish(versions ...string) {
	for _, version := range versions {
		c.index += fmt.Sprintf("  - name: small\n    urls:\n    - small-%s.tgz\n    version: %[1]s\n", version)
		c.files.Store("/stable/small-"+version+".tgz", smallChart(version).tgz(c.w.t))
	}
	c.files.Store("/stable/index.yaml", []byte("apiVersion: v1\nentries:\n  small:\n"+c.index))
}

func (c *chartRepository) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	file, _ := c.files.Load(r.URL.Path)
	if data, ok := file.([]byte); ok {
		_, _ = rw.Write(data)
		return
	}
	http.NotFound(rw, r)
}

// chartRegistry is an OCI registry that holds versions of the small chart as charts/small, and demands a login.
func (w *world) chartRegistry(admit func(*http.Request) bool, versions ...string) http.Handler {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	send := func(method, path, contentType string, body []byte) {
		req, reply := httptest.NewRequest(method, "/v2/charts/small/"+path, bytes.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Content-Type", contentType)
		store.ServeHTTP(reply, req)
		require.Equal(w.t, http.StatusCreated, reply.Code, reply.Body.String())
	}
	blob := func(mediaType string, data []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		send(http.MethodPost, "blobs/uploads/?digest="+digest, "application/octet-stream", data)
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest, len(data))
	}
	for _, version := range versions {
		const manifestType = "application/vnd.oci.image.manifest.v1+json"
		send(http.MethodPut, "manifests/"+strings.ReplaceAll(version, "+", "_"), manifestType, fmt.Appendf(nil,
			`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, manifestType,
			blob("application/vnd.cncf.helm.config.v1+json", fmt.Appendf(nil, `{"name": "small", "version": %q}`, version)),
			blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", smallChart(version).tgz(w.t))))
	}
	return demandLogin(admit, store)
}

func demandLogin(admit func(*http.Request) bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if admit(r) {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		rw.WriteHeader(http.StatusUnauthorized)
	})
}

func admitECR(r *http.Request) bool {
	return box.AWS.AdmitPull(map[string]string{ecrHost: ecrRegion, lookAlikeHost: ecrRegion, "public.ecr.aws": localaws.PublicRegistry}[r.Host], r)
}

func admitReader(r *http.Request) bool {
	username, password, _ := r.BasicAuth()
	return username == "reader" && password == "s3cr3t-word"
}

func (w *world) readerSecret() string {
	arn, _ := box.AWS.PutSecret("eu-north-1", w.name, `{"username": "reader", "password": "s3cr3t-word"}`)
	return arn
}
