package devstack

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"

	"github.com/onceward/onceward/internal/devstack/host"
)

// An account is the user that Postgres runs as: the current one, or a borrowed
// one in place of root, which Postgres refuses.
type account struct {
	borrowed bool
	uid, gid int
}

func serverAccount() (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		if u, err := user.Lookup(name); err == nil {
			uid, uidErr := strconv.Atoi(u.Uid)
			gid, gidErr := strconv.Atoi(u.Gid)
			return account{true, uid, gid}, errors.Join(uidErr, gidErr)
		}
	}
	return account{}, errors.New("it cannot run as root, and there is no user postgres or nobody to run it as")
}

// command prepares a program to run as the account. It gets next to none of
// our environment, which may hold secrets, or PG variables meant for another
// server.
func (a account) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	if a.borrowed {
		host.RunAs(cmd, a.uid, a.gid)
	}
	return cmd
}

func (a account) give(path string) error {
	if !a.borrowed {
		return nil
	}
	return os.Chown(path, a.uid, a.gid)
}

// share hands cmd an open folder and returns the path by which cmd reaches it.
// A borrowed account goes through the descriptor, because it may not be allowed
// through the folder's parents, such as /root.
func (a account) share(cmd *exec.Cmd, dir *os.File) string {
	cmd.ExtraFiles = []*os.File{dir}
	if a.borrowed && runtime.GOOS == "linux" {
		return "/proc/self/fd/3"
	}
	return dir.Name()
}
