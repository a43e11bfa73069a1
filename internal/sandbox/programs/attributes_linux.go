package programs

import "syscall"

// Attributes give a child its own process group, so that Ctrl-C leaves the order of stopping to us,
// and end it if this process is killed.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
