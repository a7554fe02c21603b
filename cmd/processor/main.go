// Processor is Onceward with the ledger as its domain.
package main

import (
	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/pkg/cli"
)

func main() { cli.Main(ledger.Domain) }
