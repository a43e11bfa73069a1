//go:build !linux

package programs

import "syscall"

// Attributes give a child its own process group, so that Ctrl-C leaves the order of stopping to us.
func Attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
