package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/devstack/host"
)

// Postgres is a private server with default settings, fsync included. Only
// URL may be called concurrently with its other methods.
//
// Its folder holds password, postgres.log and cluster/data. The owner locks
// the folder, and the server's processes inherit a lock on cluster. So a
// second owner and a server that has outlived its owner can be told apart,
// and both from a stale postmaster.pid.
type Postgres struct {
	dir      string
	lock     *os.File
	account  account
	bin      string
	password string
	port     int
	server   *host.Process // nil while down
}

// StartPostgres starts the server kept in dir, creating it on first use, on a
// free loopback port. It fails if dir has another owner. If the machine has no
// Postgres it downloads one.
func StartPostgres(ctx context.Context, dir string) (*Postgres, error) {
	lock, err := own(dir)
	if err != nil {
		return nil, fmt.Errorf("starting Postgres: %w", err)
	}
	p := &Postgres{lock: lock}
	if err := p.open(ctx, dir); err != nil {
		lock.Close()
		return nil, fmt.Errorf("starting Postgres in %s: %w", dir, err)
	}
	return p, nil
}

// URL returns the superuser's connection URL, with its password.
func (p *Postgres) URL() string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/postgres?sslmode=disable", p.password, p.port)
}

// PID returns the postmaster's process id, or 0 while the server is down.
func (p *Postgres) PID() int {
	if p.server == nil {
		return 0
	}
	return p.server.PID()
}

// Stop shuts the server down cleanly and gives up its folder.
func (p *Postgres) Stop() error {
	defer p.lock.Close()
	return p.halt(syscall.SIGINT)
}

// Crash ends the server at once, with no checkpoint: the next start recovers
// from the write-ahead log. Follow it with Restart or Stop.
func (p *Postgres) Crash() {
	_ = p.halt(syscall.SIGQUIT) // an unclean end is the point
}

// Restart brings the server back at the same URL, after a clean shutdown if it
// is still running.
func (p *Postgres) Restart(ctx context.Context) error {
	if err := p.halt(syscall.SIGINT); err != nil {
		return err
	}
	return p.start(ctx)
}

func (p *Postgres) halt(signal os.Signal) error {
	server := p.server
	if server == nil {
		return nil
	}
	p.server = nil
	if err := server.Stop(signal); err != nil {
		return fmt.Errorf("stopping Postgres: %w", err)
	}
	return nil
}

func (p *Postgres) path(name string) string { return filepath.Join(p.dir, name) }

func (p *Postgres) open(ctx context.Context, dir string) (err error) {
	if p.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if p.account, err = serverAccount(); err != nil {
		return err
	}
	version, err := os.ReadFile(p.path("cluster/data/PG_VERSION"))
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	if p.bin, err = findBinaries(ctx, p.account, strings.TrimSpace(string(version))); err != nil {
		return err
	}
	if isNew {
		if err := p.create(ctx); err != nil {
			return err
		}
	}
	password, err := os.ReadFile(p.path("password"))
	if err != nil {
		return err
	}
	ports, err := host.FreePorts(1)
	if err != nil {
		return err
	}
	p.password, p.port = string(password), ports[0]
	return p.start(ctx)
}

// create runs initdb beside the data folder and renames the result, so that an
// interrupted first start leaves nothing half made.
func (p *Postgres) create(ctx context.Context) error {
	if err := os.MkdirAll(p.path("cluster"), 0o700); err != nil {
		return err
	}
	cluster, err := p.lockCluster(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := errors.Join(
		os.RemoveAll(p.path("cluster/new")),
		os.WriteFile(p.path("password"), []byte(rand.Text()), 0o600),
		p.account.give(p.path("password")),
		p.account.give(p.path("cluster")),
	); err != nil {
		return err
	}
	password, err := os.Open(p.path("password"))
	if err != nil {
		return err
	}
	defer password.Close()

	initdb := p.command(cluster, "initdb", "new", "--username=postgres", "--pwfile=/dev/stdin",
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C")
	initdb.Stdin = password
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return os.Rename(p.path("cluster/new"), p.path("cluster/data"))
}

func (p *Postgres) start(ctx context.Context) error {
	cluster, err := p.lockCluster(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	log, err := os.OpenFile(p.path("postgres.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := p.command(cluster, "postgres", "data", "-p", strconv.Itoa(p.port),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=")
	cmd.Stdout, cmd.Stderr = log, log
	if p.server, err = host.Start(cmd, syscall.SIGINT); err != nil {
		return err
	}
	if err := p.server.Await(ctx, func(ctx context.Context) error { return Ping(ctx, p.URL()) }); err != nil {
		p.Crash()
		return fmt.Errorf("%w\n%s", err, host.LogTail(log.Name()))
	}
	return nil
}

// lockCluster returns the cluster folder, locked, once no process of an
// earlier server is left. A server that is still running is shut down.
func (p *Postgres) lockCluster(ctx context.Context) (cluster *os.File, err error) {
	pidFile := p.path("cluster/data/postmaster.pid")
	asked := false
	err = host.Poll(ctx, func(context.Context) (err error) {
		cluster, err = host.TryLock(p.path("cluster"))
		if errors.Is(err, host.ErrLocked) && !asked {
			asked = interrupt(pidFile) == nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for the previous server to end: %w", err)
	}
	// Postgres would refuse to start if the id in it now belonged to another process.
	if err := os.RemoveAll(pidFile); err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}

func interrupt(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	var pid int
	if _, err := fmt.Sscan(string(text), &pid); err != nil || pid <= 1 {
		return fmt.Errorf("%s names no server", pidFile)
	}
	server, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return server.Signal(syscall.SIGINT)
}

// command prepares a Postgres program to work on a data folder within cluster.
func (p *Postgres) command(cluster *os.File, program, data string, args ...string) *exec.Cmd {
	cmd := p.account.command(filepath.Join(p.bin, program), args...)
	cmd.Args = append(cmd.Args, "-D", filepath.Join(p.account.share(cmd, cluster), data))
	return cmd
}

// Ping reports whether the Postgres at url accepts a connection.
func Ping(ctx context.Context, url string) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
