//go:build !linux

package function

import "sync/atomic"

// startAbove does nothing: off Linux a function runs only in the sandbox, which does not cap its memory there.
func (s successor) startAbove(int64, *atomic.Int32, *atomic.Int32) {}
