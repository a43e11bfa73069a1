package function

import (
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// The collector stops every goroutine while it waits for one that is in a long copy, and such a copy can fill the
// memory. Only a goroutine in a system call runs on, so the watch tells the runtime that it is in one.
// The runtime keeps these two names for use by other packages: https://go.dev/issue/67401.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// startAbove starts the successor once more than so many bytes are resident. It returns when stopped is not zero.
func (s successor) startAbove(bytes int64, at, stopped *atomic.Int32) {
	statm, err := os.Open("/proc/self/statm")
	if err != nil {
		trouble.Error("could not watch the memory", "error", err.Error())
		return
	}
	defer func() { _ = statm.Close() }()
	w := &residentWatch{
		statm:   statm.Fd(),
		pages:   bytes / int64(os.Getpagesize()),
		pause:   syscall.NsecToTimespec(int64(lookEvery)),
		at:      (*int32)(unsafe.Pointer(at)),
		stopped: (*int32)(unsafe.Pointer(stopped)),
	}
	switch passed, errno := w.run(&s); {
	case passed && s.err != nil:
		giveUp(s.err)
	case passed:
		giveUp(errno)
	}
}

// residentWatch has all that the watch needs in its system call, where it can neither allocate nor grow its stack.
// So it may call only nosplit functions, which the methods of atomic.Int32 are not.
type residentWatch struct {
	statm       uintptr
	pages       int64
	pause       syscall.Timespec
	at, stopped *int32
	text        [64]byte
}

// run returns if the watch is stopped, or if the limit is passed and the successor cannot start.
//
//go:nosplit
//go:norace
func (w *residentWatch) run(s *successor) (passed bool, errno syscall.Errno) {
	entersyscall()
	for *w.stopped == 0 && !passed {
		if passed = w.residentPages() > w.pages; !passed {
			_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&w.pause)), 0, 0)
		}
	}
	if passed && s.err == nil {
		*s.stage += byte(*w.at)
		_, _, errno = syscall.RawSyscall(syscall.SYS_EXECVE,
			uintptr(unsafe.Pointer(s.self)), uintptr(unsafe.Pointer(&s.args[0])), uintptr(unsafe.Pointer(&s.env[0])))
	}
	exitsyscall()
	return passed, errno
}

// residentPages is the second number in statm, or zero if that cannot be read.
//
//go:nosplit
//go:norace
func (w *residentWatch) residentPages() (pages int64) {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_PREAD64, w.statm, uintptr(unsafe.Pointer(&w.text)), uintptr(len(w.text)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	spaces := 0
	for _, c := range w.text[:n] {
		if c == ' ' {
			spaces++
		} else if spaces == 1 {
			pages = pages*10 + int64(c-'0')
		}
	}
	return pages
}
