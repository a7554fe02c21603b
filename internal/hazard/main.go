// Hazard is a processor for Onceward's own tests, with handlers that fail, hang or kill it.
package main

import (
	"context"
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/onceward/onceward/pkg/cli"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/occurrence"
)

type (
	counter struct {
		Count int `json:"count"`
	}
	counted struct{}

	count   struct{}
	fail    struct{}
	hang    struct{}
	exhaust struct{}
)

func (counted) Apply(c *counter) { c.Count++ }

func (count) Decide(s *domain.Stream[counter]) error { return s.Emit(counted{}) }

func (count) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	_, err := occurrence.Execute(ctx, domain.Ref[counter]("occurred").Do(count{}), o, "count")
	return err
}

func (fail) Decide(*domain.Stream[counter]) error { return errors.New("it always fails") }

func (hang) Decide(*domain.Stream[counter]) error {
	time.Sleep(24 * time.Hour)
	return nil
}

func (exhaust) Decide(*domain.Stream[counter]) error                 { return exhaustMemory() }
func (exhaust) Handle(context.Context, *occurrence.Occurrence) error { return exhaustMemory() }

// exhaustMemory asks for more than the process's cap. It touches none of it, so the machine is spared.
func exhaustMemory() error {
	const limit = 8 << 30
	if err := syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		return err
	}
	runtime.KeepAlive(make([]byte, limit))
	return errors.New("this system does not enforce RLIMIT_AS")
}

func main() {
	cli.Main(domain.New("hazard",
		domain.Commands[counter]{"count": count{}, "fail": fail{}, "hang": hang{}, "exhaust": exhaust{}},
		domain.Events[counter]{"counted": counted{}},
		occurrence.Handlers{"count_due": count{}, "exhaust_due": exhaust{}}))
}
