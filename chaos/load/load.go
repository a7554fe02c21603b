// Package load makes the seeded workload. It comes in rounds, each on two new accounts that use
// the same keys and streams at the same time.
package load

import (
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/chaos/wire"
)

// A Feature is a part of the workload that can be left out.
type Feature string

// The features.
const (
	Fees     Feature = "fees"
	Holds    Feature = "holds"
	Cards    Feature = "cards"
	Payments Feature = "payments"
)

// A Record is to be produced.
type Record struct {
	Account    string
	Occurrence bool
	Lot        int32 // the partition, modulo their number
	Commands   int
	Value      []byte
}

// A Workload gives the same rounds for the same seed.
type Workload struct {
	Seed    uint64
	Without []Feature
}

// Has reports whether the workload includes a feature.
func (w Workload) Has(f Feature) bool { return !slices.Contains(w.Without, f) }

const (
	stepsPerRound = 5000
	wallets       = 24
	hotWallets    = 3
	lots          = 6 // partitions that have purses
	purses        = 3 // of each lot
	requester     = "requester"
)

// Accounts returns the accounts of a round.
func Accounts(round int) []string {
	return []string{fmt.Sprintf("r%d-a", round), fmt.Sprintf("r%d-b", round)}
}

// Round returns the records of a round, for a commands topic with so many partitions.
func (w Workload) Round(round, partitions int) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		var senders []*sender
		for i, account := range Accounts(round) {
			s := &sender{Workload: w, Rand: rand.New(rand.NewPCG(w.Seed, uint64(2*round+i))), account: account}
			s.openWallets(partitions)
			senders = append(senders, s)
		}
		for step := range stepsPerRound {
			for _, s := range senders {
				s.step(isApart(round, step))
				for _, r := range s.out {
					if !yield(r) {
						return
					}
				}
				s.out = s.out[:0]
			}
		}
	}
}

// isApart says when the partitions leave each other's streams alone. Under steady contention
// instances lock before they decide, and their optimistic, overlapping commits would go untested.
func isApart(round, step int) bool { return step >= stepsPerRound/2 || round%8 >= 6 }

// ProbeAccount has the probes, and nothing else.
const ProbeAccount = "probes"

// Probe returns a record that any owner of the partition answers at once.
func Probe(id string, partition int) Record {
	return recordOf(wire.Batch{
		Account: ProbeAccount, Stream: "wallet/" + id, CorrelationID: id,
		Commands: []wire.Command{{Key: id, Type: wire.Open, Payload: wire.Payload{Currency: "EUR"}}},
	}, int32(partition))
}

func recordOf(b wire.Batch, lot int32) Record {
	return Record{Account: b.Account, Lot: lot, Commands: len(b.Commands), Value: encode(b)}
}

func encode[T wire.Batch | wire.Occurrence](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the values are the workload's own
	}
	return data
}

func hash(text string) int32 { return int32(crc32.ChecksumIEEE([]byte(text)) >> 2) }
