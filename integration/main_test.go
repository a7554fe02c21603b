// Package integration tests the processor on real Kafka and Postgres.
package integration

import (
	"context"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

var (
	servers *testbed.Servers
	binDir  string // holds processor, stock, bank and hazard
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait
	if flag.Parse(); !testing.Short() {
		defer setUp()()
	}
	m.Run()
}

func setUp() (tearDown func()) {
	var err error
	if binDir, err = os.MkdirTemp("", "onceward-bin"); err != nil {
		log.Fatal(err)
	}
	build := exec.Command("go", "build", "-o", binDir+string(filepath.Separator),
		"../cmd/processor", "../examples/stock/cmd/stock", "../examples/bank", "../internal/hazard")
	if output, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, output)
	}
	if servers, err = testbed.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	log.Printf("the broker is: %s", servers.Kind)
	return func() {
		servers.Stop()
		os.RemoveAll(binDir)
	}
}
