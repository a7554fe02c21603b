// Handwritten is the yardstick: a wallet service on the inbox and outbox pattern, with no framework.
//
//	handwritten run --brokers B --database-url U --name N --http ADDR --partitions 12 --batch 500
//
// Each poll is one Postgres transaction of two round trips: one to read, one to write and commit.
// A relay publishes the outbox alongside. As usual with this pattern, a crash between the relay's
// Kafka commit and its delete publishes those rows again. One instance runs per name, and it exits
// on any error, to resume from the stored offsets when restarted.
package main

import "github.com/onceward/onceward/bench/service"

func main() { service.Main(nil) }
