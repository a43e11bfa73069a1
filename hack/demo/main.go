// Command demo shows a stack's life: the real kubectl function, on a real API server.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/cfnkube/cfnkube/internal/preview"
	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	box, err := sandbox.Start(ctx, os.Stdout)
	if err != nil {
		return err
	}
	defer box.Close()
	function, err := box.StartFunction(ctx, "kubectl", sandbox.FunctionOptions{Aliases: []string{preview.Alias}})
	if err != nil {
		return err
	}
	cluster, err := dynamic.NewForConfig(box.Cluster.Config)
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp("", "cfnkube-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	stack := shop{box.NewStack("shop"), box, function, filepath.Join(dir, "shop.json")}
	logged := 0
	stack.OnStep = func(step cfn.Step) {
		fmt.Printf("  %s: %s %s in %s\n", step.Phase, step.Event.RequestType, step.Answer.Status, step.Duration.Round(time.Millisecond))
		lines := function.Log()
		for _, line := range lines[logged:] {
			var entry struct{ Msg, Object string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Object != "" {
				fmt.Printf("    %-10s %s\n", entry.Msg, entry.Object)
			}
		}
		if logged = len(lines); step.Answer.Reason != "" {
			fmt.Printf("    reason:    %s\n", step.Answer.Reason)
		}
	}

	for _, act := range []struct {
		title string
		do    func() error
	}{
		{"1. Create the stack (the function starts cold, and signs in)", func() error {
			return stack.deploy(ctx, deployment("replicas", 2), settings("v1"), banner)
		}},
		{"2. Preview an update: scale up, and drop the banner", func() error {
			return stack.diff(ctx, deployment("replicas", 3), settings("v2"))
		}},
		{"3. Make that update", func() error {
			return stack.deploy(ctx, deployment("replicas", 3), settings("v2"))
		}},
		{"4. Update with a typo, which fails halfway and is rolled back", func() error {
			err := stack.deploy(ctx, deployment("replica", 5), settings("v3"))
			if failure, ok := errors.AsType[*cfn.Failure](err); ok && failure.Status == "UPDATE_ROLLBACK_COMPLETE" {
				return nil
			}
			return errors.Join(errors.New("the update was meant to fail and roll back"), err)
		}},
		{"5. Delete the stack", func() error { return stack.Delete(ctx) }},
	} {
		fmt.Printf("\n%s\n", act.title)
		if err := errors.Join(act.do(), show(ctx, cluster)); err != nil {
			return err
		}
	}
	return nil
}

// show prints what the API server itself says is there.
func show(ctx context.Context, cluster dynamic.Interface) error {
	var found []string
	for resource, field := range map[schema.GroupVersionResource][]string{
		{Version: "v1", Resource: "configmaps"}:                 {"data", "release"},
		{Group: "apps", Version: "v1", Resource: "deployments"}: {"spec", "replicas"},
	} {
		list, err := cluster.Resource(resource).Namespace("default").List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, obj := range list.Items {
			if value, ok, _ := unstructured.NestedFieldNoCopy(obj.Object, field...); ok { // the ledger has no such field
				found = append(found, fmt.Sprintf("%s %s (%s=%v)", obj.GetKind(), obj.GetName(), field[1], value))
			}
		}
	}
	slices.Sort(found)
	fmt.Printf("  The cluster now holds: %s\n", cmp.Or(strings.Join(found, ", "), "nothing"))
	return nil
}
