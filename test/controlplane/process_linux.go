package controlplane

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test binary that panics, times out or is killed.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
