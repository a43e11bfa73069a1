package function

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// The watch gets ready at the first share of MemorySize, the collector works harder from the second, and work ends at
	// the third. Only the third counts the program's own pages. The rest is for what is filled between two looks.
	readyPercent   = 20
	collectPercent = 65
	giveUpPercent  = 85
	lookEvery      = 5 * time.Millisecond
)

// memory is a function's MemorySize in MB, or zero outside Lambda.
type memory int

func (m memory) share(percent int64) int64 { return int64(m) << 20 * percent / 100 }

// configureRuntime keeps garbage from passing for need.
func (m memory) configureRuntime() {
	if m > 0 {
		debug.SetMemoryLimit(m.share(collectPercent))
		// One long copy and the collector that waits for it hold two threads, and the watch needs a third.
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 3))
	}
}

// watch restarts the program if the process comes near the limit before stop is called. The new process gets the
// handover, with the stage under way as the one that exhausted the memory.
func (m memory) watch(h handover, at *atomic.Int32) (stop func()) {
	if m == 0 {
		return func() {}
	}
	var stopped atomic.Int32
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if !allocates(m.share(readyPercent), done) {
			return
		}
		// Near the limit an allocation waits for the collector, and that for the very copy which uses up the memory.
		successor := prepareSuccessor(h)
		defer successor.dismiss()
		successor.startAbove(m.share(giveUpPercent), at, &stopped)
	}()
	return func() {
		stopped.Store(1)
		close(done)
		<-ended
	}
}

// allocates waits until Go holds more than so many bytes, and reports whether that came before done.
func allocates(bytes int64, done <-chan struct{}) bool {
	// These count a large block from its allocation, before it is filled.
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return false
		case <-ticker.C:
		}
		if metrics.Read(samples); int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) > bytes {
			return true
		}
	}
}

func (m memory) exhausted() error {
	return fmt.Errorf("the function was about to run out of its %d MB of memory, and stopped: look for a chart template "+
		"that loops without end or for a very large manifest, chart or value, or raise the function's MemorySize", m)
}
