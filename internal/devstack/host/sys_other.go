//go:build !unix

package host

import (
	"errors"
	"os"
	"os/exec"
)

// TryLock fails. Every local server takes a lock first, so none starts here,
// but the rest of the binary still builds and runs.
func TryLock(string) (*os.File, error) {
	return nil, errors.New("local servers need Linux, macOS or WSL")
}

// RunAs does nothing.
func RunAs(*exec.Cmd, int, int) {}

func detach(*exec.Cmd, os.Signal) {}
