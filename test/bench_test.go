package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// measure reports the median and spread of one event, from its invocation to its checked answer.
// round plays a stack operation, and returns the event to count.
func measure(b *testing.B, round func(i int) cfn.Step) {
	var times []time.Duration
	for i := 1; b.Loop(); i++ {
		times = append(times, round(i).Duration)
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	for unit, share := range map[string]int{"p10-ms": 10, "median-ms": 50, "p90-ms": 90} {
		b.ReportMetric(float64(times[len(times)*share/100].Microseconds())/1000, unit)
	}
}

// direct leaves out the front, which tests need and a real cluster does not have.
func direct(r cfn.Resource) cfn.Resource {
	return with(r, "ClusterName", sandbox.ClusterName, "RoleArn", sandbox.KubectlRole)
}

func (w *world) configMaps(count int, value any) cfn.Resource {
	objects := make([]string, count)
	for i := range objects {
		objects[i] = configMap(fmt.Sprint("c", i), fmt.Sprint(value))
	}
	return direct(w.manifest(objects...))
}

func BenchmarkManifest(b *testing.B) {
	b.Run("ColdCreate1", func(b *testing.B) {
		w := newWorld(b)
		measure(b, func(i int) cfn.Step {
			function := w.start(setup{})
			defer function.Close()
			w.Provider.Function = function
			defer w.destroy()
			w.deploy(w.configMaps(1, i))
			return w.lastStep()
		})
	})
	for _, count := range []int{1, 100} {
		b.Run(fmt.Sprint("Update", count), func(b *testing.B) {
			w := newWorld(b)
			w.deploy(w.configMaps(count, 0))
			measure(b, func(i int) cfn.Step {
				w.deploy(w.configMaps(count, i))
				return w.lastStep()
			})
		})
	}
	for name, back := range map[string]int{"Create100": 2, "Delete100": 1} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b)
			w.deploy(w.configMaps(1, 0))
			w.destroy()
			measure(b, func(i int) cfn.Step {
				w.deploy(w.configMaps(100, i))
				w.destroy()
				return w.Steps[len(w.Steps)-back]
			})
		})
	}
}
