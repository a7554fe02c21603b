package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/manual"
)

// newClone returns an empty folder but for a repository named onceward, which has the tree as it is now.
func newClone(t *testing.T) (*site, string) {
	t.Helper()
	needServers(t)
	tool(t, "git")
	s, dir := newDeafSite(t, servers.DatabaseURL, 10*time.Minute), t.TempDir()
	// The same tree makes the same commit, so that Go's module cache does not grow with each run.
	s.shell(0, manual.Root(), `mkdir "`+dir+`/onceward"
		git ls-files -co --exclude-standard | while read -r file; do if [ -e "$file" ]; then echo "$file"; fi; done | tar -cf - -T - | tar -xf - -C "`+dir+`/onceward"
		cd "`+dir+`/onceward"; git init -q; git add .
		GIT_AUTHOR_DATE=2027-01-01T00:00:00Z GIT_COMMITTER_DATE=2027-01-01T00:00:00Z git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test`)
	return s, dir
}

// dev runs a binary's dev in a folder, and returns a way to run a script beside it. Neither knows the site's servers.
func (s *site) dev(dir, binary string) (run func(status int, script string) string) {
	s.Helper()
	cmd := exec.Command(binary, "dev", "--kafka-port=0", "--http=127.0.0.1:0")
	cmd.Dir = dir
	p := s.launch(cmd)
	s.Cleanup(func() { _ = p.Stop(os.Interrupt) })
	p.logs("Ready")
	return func(status int, script string) string {
		s.Helper()
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir = dir
		return s.output(cmd, status)
	}
}

func TestAnInstalledBinaryNeedsNoCheckout(t *testing.T) {
	s, dir := newClone(t)
	s.shell(0, dir, `(cd onceward; cp examples/ledger/commands.jsonl ..; GOBIN="$PWD/../bin" go install ./cmd/processor); rm -rf onceward`)
	run := s.dev(dir, filepath.Join(dir, "bin", "processor"))
	commands := strings.SplitAfterN(manual.Read(t, "README.md").Blocks("sh")[1], "\n", 3)[2] // after building and dev
	s.contains(run(0, strings.ReplaceAll(commands, "examples/ledger/", "")), `"idempotency_key": "pay-8841"`, `"outcome": "committed"`)
	s.contains(run(0, "bin/processor version"), "github.com/onceward/onceward ")
}

func TestTheTutorialBuildsAProcessorOutsideTheRepository(t *testing.T) {
	s, dir := newClone(t)
	page := manual.Read(t, "docs/tutorial.md")
	code, scripts := page.Blocks("go"), page.Blocks("sh")
	build, _, _ := strings.Cut(scripts[2], "./tickets dev")
	s.contains(s.shell(0, dir, scripts[0]+"cp "+s.file("main.go", code[0])+" "+s.file("main_test.go", code[1])+" .\n"+scripts[1]+build), "ok  \texample.com/tickets")
	s.must(os.RemoveAll(filepath.Join(dir, "onceward")))

	run := s.dev(filepath.Join(dir, "tickets"), "./tickets")
	results := strings.Split(run(1, scripts[3]), "\n")
	for i, want := range []string{`"replayed":false`, `"replayed":false`, `"replayed":true`, `"sold_out"`} {
		s.contains(results[i], want)
	}
	s.contains(run(0, scripts[4]), `"free": 1`, `"show.seats_sold"`, "0 breaches")
}
