package integration

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/onceward/onceward/internal/devstack/host"
)

// A process is a program that a site has started.
type process struct {
	*host.Process
	site *site
	cmd  *exec.Cmd
	log  *board[byte]
}

func (p *process) Write(text []byte) (int, error) {
	p.log.post(text...)
	return len(text), nil
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(binDir, program), args...)
	cmd.Env = append(os.Environ(),
		"ONCEWARD_BROKERS="+strings.Join(s.config.Brokers, ","), "ONCEWARD_DATABASE_URL="+s.config.DatabaseURL, "ONCEWARD_NAME="+s.config.Name,
		fmt.Sprint("ONCEWARD_PARTITIONS=", partitions), "ONCEWARD_HTTP=127.0.0.1:0", "ONCEWARD_SESSION_TIMEOUT="+s.config.SessionTimeout.String())
	return cmd
}

// launch starts a program, which is killed when the test ends.
func (s *site) launch(cmd *exec.Cmd) *process {
	s.Helper()
	p := &process{site: s, cmd: cmd, log: newBoard[byte]()}
	cmd.Stderr = p
	var err error
	p.Process, err = host.Start(cmd, syscall.SIGKILL)
	s.must(err)
	s.Cleanup(func() {
		if p.kill(); s.Failed() {
			s.Logf("%s logged:\n%.6000s", cmd.Args, p.log.all())
		}
	})
	return p
}

// start starts the stock processor and waits until it has joined its group.
func (s *site) start(flags ...string) *process {
	s.Helper()
	p := s.launch(s.command("processor", append([]string{"run"}, flags...)...))
	p.logs("msg=ready")
	return p
}

// logs waits for the log to match, and returns the last group of the pattern.
func (p *process) logs(pattern string) (group string) {
	p.site.Helper()
	ctx, cancel := context.WithCancel(p.site.ctx)
	defer cancel()
	go func() {
		select {
		case <-p.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	var log []byte
	matches := func(text []byte) bool {
		log = append(log, text...)
		groups := regexp.MustCompile(pattern).FindSubmatch(log)
		if groups != nil {
			group = string(groups[len(groups)-1])
		}
		return groups != nil
	}
	if !p.log.watch(ctx, matches) && !matches(p.log.all()[len(log):]) { // its last words may come with its end
		p.site.Fatalf("%s never logged %q", p.cmd.Args, pattern)
	}
	return group
}

func (p *process) kill() { _ = p.Stop(syscall.SIGKILL) }

// exits waits for the process to end, and returns its status.
func (p *process) exits() int {
	p.site.Helper()
	select {
	case <-p.Done():
	case <-p.site.ctx.Done():
		p.site.Fatalf("%s did not exit", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) terminate() {
	p.site.Helper()
	p.site.must(p.cmd.Process.Signal(syscall.SIGTERM))
	equal(p.site, p.exits(), 0)
}

// cli runs a command of the stock binary, requires its status, and returns its standard output.
func (s *site) cli(status int, args ...string) string {
	s.Helper()
	return s.output(s.command("processor", args...), status)
}

func (s *site) output(cmd *exec.Cmd, status int) string {
	s.Helper()
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	if p := s.launch(cmd); p.exits() != status {
		s.Fatalf("%s exited with %d, want %d:\n%s%s", cmd.Args, p.exits(), status, &stdout, p.log.all())
	}
	return stdout.String()
}

func (s *site) file(name, content string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), name)
	s.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// trap holds up whichever transaction first makes a change for which the SQL condition is true: at
// the change, or inside its COMMIT. Sprung waits until one is held up, and release lets it go on.
func (s *site) trap(change, condition string, atCommit bool) (sprung, release func()) {
	s.Helper()
	holder, err := s.db.Acquire(s.ctx)
	s.must(err)
	s.Cleanup(holder.Release)
	const key = `hashtextextended('@.trap', 0)`
	_, err = holder.Exec(s.ctx, s.sql(`SELECT pg_advisory_lock(`+key+`)`))
	s.must(err)
	s.exec(`CREATE FUNCTION @.trap() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN
		IF ` + condition + ` THEN PERFORM pg_advisory_xact_lock_shared(` + key + `); END IF; RETURN NULL; END $$`)
	deferred := map[bool]string{true: "DEFERRABLE INITIALLY DEFERRED"}[atCommit]
	s.exec(`CREATE CONSTRAINT TRIGGER trap AFTER ` + change + ` ` + deferred + ` FOR EACH ROW EXECUTE FUNCTION @.trap()`)
	blocked := fmt.Sprintf(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE %d = ANY(pg_blocking_pids(pid)))`, holder.Conn().PgConn().PID())
	return func() { s.Helper(); s.untilValue(blocked, "true") }, func() {
		_, err := holder.Exec(s.ctx, `SELECT pg_advisory_unlock_all()`)
		s.must(err)
	}
}

// closedAddress returns a port that the test holds, and does not listen on.
func (s *site) closedAddress() string {
	s.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	s.must(err)
	s.Cleanup(func() { _ = syscall.Close(socket) })
	s.must(syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	s.must(err)
	return fmt.Sprint("127.0.0.1:", address.(*syscall.SockaddrInet4).Port)
}

// shell runs a script that finds the built programs on its path, stops at the first error, and returns its output.
func (s *site) shell(status int, dir, script string) string {
	s.Helper()
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(s.command("").Env, "PATH="+binDir+string(filepath.ListSeparator)+os.Getenv("PATH"))
	return s.output(cmd, status)
}
