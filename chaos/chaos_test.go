//go:build unix

package main

import (
	"os/exec"
	"strings"
	"testing"
)

// The short form has every kind of fault once. Its seed is fixed so that the workload is sure
// to have everything that the report asks for.
func TestPromisesHoldUnderEveryKindOfFault(t *testing.T) {
	if testing.Short() {
		t.Skip("starts three brokers and a Postgres")
	}
	o, err := parse(strings.Fields("-seed 1 -faults 1 -commands 30000 -rate 1500 -recoveries 1"), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	if err := chaos(t.Context(), o, t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestTheCheckerSharesNoCodeWithTheProduct(t *testing.T) {
	const module = "github.com/onceward/onceward/"
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./check", "./load").Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(output)) {
		if strings.HasPrefix(path, module) && !strings.HasPrefix(path, module+"chaos/") {
			t.Errorf("it depends on %s", path)
		}
	}
}
