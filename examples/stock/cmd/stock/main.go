// Stock is a processor with the stock example as its domain.
package main

import (
	"github.com/onceward/onceward/examples/stock"
	"github.com/onceward/onceward/pkg/cli"
)

func main() { cli.Main(stock.Domain) }
