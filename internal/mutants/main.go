// Mutants shows that the tests can fail. It takes one safeguard at a time out of the product, in an
// overlay that leaves the tree as it is, and requires a test to notice. Run it from the module's
// root; arguments name the mutants to try.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/testbed"
)

var timeout = flag.Duration("timeout", time.Minute, "for one test; it must pass within this unmutated")

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(names []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "onceward-mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var tests []string
	overlays := map[string]string{}
	for _, m := range chosen {
		if overlays[m.name], err = m.overlay(dir); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		tests = append(tests, m.test)
	}

	servers, err := testbed.Start(ctx)
	if err != nil {
		return err
	}
	defer servers.Stop()
	// A test that times out cannot clean up, so its temporary files go with ours.
	r := runner{ctx, append(os.Environ(), "TMPDIR="+dir,
		testbed.BrokersVariable+"="+strings.Join(servers.Brokers, ","), testbed.DatabaseURLVariable+"="+servers.DatabaseURL)}
	if servers.Kind == testbed.Kfake {
		return errors.New("it needs Apache Kafka")
	}
	for _, test := range slices.Compact(tests) {
		if output, err := r.test("", test); err != nil || !strings.Contains(output, "--- PASS: "+test) {
			return fmt.Errorf("%s does not pass unmutated:\n%s", test, output)
		}
	}

	var failures error
	for _, m := range chosen {
		if how, err := r.try(m, overlays[m.name]); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
		} else {
			fmt.Printf("%s: caught by %s\n%s\n", m.name, m.test, how)
		}
	}
	return failures
}

func choose(names []string) (chosen []mutant, err error) {
	if len(names) == 0 {
		return mutants, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no mutant %q", name)
		}
		chosen = append(chosen, mutants[i])
	}
	return chosen, nil
}

// overlay writes the mutated file into dir, and returns the go flag that puts it in place.
func (m mutant) overlay(dir string) (string, error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.pattern); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once; update the mutant", m.file, m.pattern, n)
	}
	original, err := filepath.Abs(m.file)
	if err != nil {
		return "", err
	}
	mutated, list := filepath.Join(dir, m.name+".go"), filepath.Join(dir, m.name+".json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	return "-overlay=" + list, errors.Join(err,
		os.WriteFile(mutated, []byte(strings.Replace(string(source), m.pattern, m.put, 1)), 0o600),
		os.WriteFile(list, replacements, 0o600))
}

type runner struct {
	ctx context.Context
	env []string
}

// test passes the overlay in GOFLAGS, so that the programs which the test builds get it too.
func (r runner) test(overlay, name string) (output string, err error) {
	cmd := exec.CommandContext(r.ctx, "go", "test", "-v", "-count=1", "-vet=off", "-timeout", timeout.String(), "-run", "^"+name+"$", "./integration")
	cmd.Env = append(slices.Clip(r.env), "GOFLAGS="+os.Getenv("GOFLAGS")+" "+overlay)
	text, err := cmd.CombinedOutput()
	return string(text), err
}

var complaint = regexp.MustCompile(`(?m)^ +\w+_test\.go:\d+: .*(\n {8}.*){0,4}`)

// try returns how the test failed. A mutant that does not compile has not been caught.
func (r runner) try(m mutant, overlay string) (how string, err error) {
	output, err := r.test(overlay, m.test)
	switch {
	case err == nil:
		return "", fmt.Errorf("survived %s", m.test)
	case strings.Contains(output, "--- FAIL: "+m.test):
		return complaint.FindString(output), nil
	case strings.Contains(output, "panic: test timed out"):
		return fmt.Sprintf("    no result within %v", *timeout), nil
	}
	return "", fmt.Errorf("%s did not run: %w\n%s", m.test, err, output)
}
