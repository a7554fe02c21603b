package devstack

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/devstack/host"
)

// With this variable set, the test binary owns a Postgres in the folder it names.
const ownerVariable = "ONCEWARD_TEST_OWNER_OF"

func TestMain(m *testing.M) {
	dir := os.Getenv(ownerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	p, err := StartPostgres(context.Background(), dir)
	if err != nil {
		panic(err)
	}
	fmt.Println(p.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = p.Stop()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// closedDir returns a path whose parent no other user can enter, like /root.
func closedDir(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a server")
	}
	parent := t.TempDir()
	must(t, os.Chmod(parent, 0o700))
	return filepath.Join(parent, "with space")
}

func started(t *testing.T, dir string) *Postgres {
	t.Helper()
	p, err := StartPostgres(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { _ = p.Stop() })
	return p
}

func expect(t *testing.T, url, query, want string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), query).ReadAll()
	must(t, err)
	if got := string(results[len(results)-1].Rows[0][0]); got != want {
		t.Fatalf("%s: got %q, want %q", query, got, want)
	}
}

const (
	write = `CREATE TABLE note AS SELECT 'kept' AS word; TABLE note`
	read  = `TABLE note`
)

func TestPostgresIsPrivateAndDurable(t *testing.T) {
	dir := closedDir(t)
	p := started(t, dir)
	url := p.URL()
	expect(t, url, `SHOW fsync`, "on")
	expect(t, url, `SHOW listen_addresses`, "127.0.0.1")
	expect(t, url, `SHOW unix_socket_directories`, "")

	err := Ping(t.Context(), strings.Replace(url, p.password, "guess", 1))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "28P01" {
		t.Errorf("a wrong password gave %v", err)
	}
	if _, err := StartPostgres(t.Context(), dir); !errors.Is(err, host.ErrLocked) {
		t.Errorf("a second owner got %v", err)
	}

	expect(t, url, write, "kept")
	p.Crash()
	if Ping(t.Context(), url) == nil {
		t.Fatal("the server answers after Crash")
	}
	must(t, p.Restart(t.Context()))
	expect(t, url, read, "kept")

	must(t, p.Stop())
	expect(t, started(t, dir).URL(), read, "kept")
}

func TestPostgresStartsAfterItsOwnerWasKilled(t *testing.T) {
	dir := closedDir(t)
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"="+dir), os.Stderr
	_, err := owner.StdinPipe()
	must(t, err)
	stdout, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	expect(t, strings.TrimSpace(url), write, "kept")

	must(t, owner.Process.Kill())
	_ = owner.Wait()
	expect(t, started(t, dir).URL(), read, "kept")
}

func TestPostgresReplacesAServerLeftRunning(t *testing.T) {
	dir := closedDir(t)
	orphan := started(t, dir)
	expect(t, orphan.URL(), write, "kept")
	must(t, orphan.lock.Close()) // all that an owner's death does on macOS

	expect(t, started(t, dir).URL(), read, "kept")
	must(t, orphan.server.Wait())
}

func TestPostgresSparesAProcessNamedByAStalePIDFile(t *testing.T) {
	dir := closedDir(t)
	must(t, started(t, dir).Stop())
	bystander, err := host.Start(exec.Command("sleep", "600"), os.Kill)
	must(t, err)
	pidFile := filepath.Join(dir, "cluster/data/postmaster.pid")
	must(t, os.WriteFile(pidFile, fmt.Appendln(nil, bystander.PID()), 0o600))

	expect(t, started(t, dir).URL(), `SELECT 1`, "1")
	if err := bystander.Stop(os.Kill); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the bystander had ended already: %v", err)
	}
}
