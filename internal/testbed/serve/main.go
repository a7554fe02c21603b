// Serve starts the test servers and keeps them until it is interrupted, so
// that many test runs can share them. It prints the variables to export.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/onceward/onceward/internal/testbed"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	servers, err := testbed.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer servers.Stop()
	fmt.Printf("export %s='%s'\n", testbed.BrokersVariable, strings.Join(servers.Brokers, ","))
	fmt.Printf("export %s='%s'\n", testbed.DatabaseURLVariable, servers.DatabaseURL)
	log.Printf("serving (%s); interrupt to stop", servers.Kind)
	<-ctx.Done()
}
