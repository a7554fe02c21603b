package main

import (
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("ONCEWARD_BROKERS") != "" && len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		main() // the demo has started this binary as its processor
	}
	m.Run()
}

func TestDemo(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Postgres")
	}
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil || !strings.HasSuffix(out.String(), "The balances are right.\n") {
		t.Fatalf("%v\n%s", err, &out)
	}
}
