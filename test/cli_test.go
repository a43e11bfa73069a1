package test

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

var buildTool = sync.OnceValues(func() (string, error) {
	path, _ := filepath.Abs("../bin/cfnkube")
	out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../cmd/cfnkube").CombinedOutput()
	if err != nil {
		return string(out), err
	}
	return path, nil
})

func tool(t testing.TB, args ...string) *exec.Cmd {
	path, err := buildTool()
	require.NoError(t, err, path)
	return exec.CommandContext(t.Context(), path, args...)
}

// The sample events are played through the tool, in a sandbox that the tool starts and stops.
func TestSandboxAndInvoke(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	server := tool(t, "sandbox")
	server.Env = append(os.Environ(), "TMPDIR="+temp)
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	env, kubeconfig := os.Environ(), ""
	for lines := bufio.NewScanner(stdout); kubeconfig == "" && lines.Scan(); {
		env = append(env, strings.TrimPrefix(lines.Text(), "export "))
		if path, ok := strings.CutPrefix(lines.Text(), "export KUBECONFIG="); ok {
			kubeconfig = strings.Trim(path, "'")
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)

	invoke := func(args ...string) (string, error) {
		cmd := tool(t, append([]string{"invoke"}, args...)...)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	creates, err := filepath.Glob("../events/*-create.json")
	require.NoError(t, err)
	require.NotEmpty(t, creates)
	for _, create := range creates {
		prefix, function := strings.TrimSuffix(create, "create.json"), "kubectl"
		if strings.Contains(prefix, "addon") || strings.Contains(prefix, "cluster-info") {
			function = "addon"
		}
		out, err := invoke(function, create, prefix+"update.json", prefix+"delete.json")
		require.NoError(t, err, out)
		require.Equal(t, 3, strings.Count(out, `{"Status":"SUCCESS"`), out)
		require.NotContains(t, out, `"level":"WARN"`)
	}
	out, err := invoke("kubctl", creates[0])
	require.Error(t, err)
	require.Contains(t, out, `there is no function "kubctl"`)

	require.NoError(t, server.Process.Signal(os.Interrupt))
	require.NoError(t, server.Wait())
	_, err = net.Dial("tcp", strings.TrimPrefix(config.Host, "https://"))
	require.Error(t, err, "the API server has ended")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}
