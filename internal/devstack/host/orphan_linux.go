package host

import (
	"os"
	"os/exec"
	"syscall"
)

func signalWhenOrphaned(cmd *exec.Cmd, signal os.Signal) {
	attributes(cmd).Pdeathsig = signal.(syscall.Signal)
}
