//go:build unix && !linux

package host

import (
	"os"
	"os/exec"
)

// Only Linux can tell a child that its parent has died.
func signalWhenOrphaned(*exec.Cmd, os.Signal) {}
