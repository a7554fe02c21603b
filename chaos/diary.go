//go:build unix

package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/onceward/onceward/chaos/check"
)

// A diary records what was done to the deployment. Its file has the time of every fault, to be
// read beside the servers' logs.
type diary struct {
	file      *os.File
	log, out  *log.Logger
	began     time.Time
	aftermath time.Duration // how long after a fault partitions may still move

	mu         sync.Mutex
	counts     map[string]int
	spans      []check.Span
	recoveries map[string][]time.Duration
}

func newDiary(out io.Writer, logs string, sessionTimeout time.Duration) (*diary, error) {
	file, err := os.Create(filepath.Join(logs, "faults.log"))
	return &diary{
		file: file, log: log.New(file, "", log.Ltime|log.Lmicroseconds), out: log.New(out, "", 0),
		began: time.Now(), aftermath: 4 * sessionTimeout,
		counts: map[string]int{}, recoveries: map[string][]time.Duration{},
	}, err
}

func (d *diary) close() { d.file.Close() }

func (d *diary) note(format string, args ...any) { d.log.Printf(format, args...) }

// say also prints.
func (d *diary) say(format string, args ...any) {
	d.note(format, args...)
	d.out.Printf("%5.0fs  %s", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}

// fault records one that took effect and has just ended.
func (d *diary) fault(kind string, began time.Time) {
	d.note("%s done", kind)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts[kind]++
	d.disturbed(began)
}

func (d *diary) recovered(after, instance string, began, answered time.Time) {
	d.note("work resumed %s after %s of %s", answered.Sub(began), after, instance)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.recoveries[after] = append(d.recoveries[after], answered.Sub(began).Round(10*time.Millisecond))
	d.disturbed(began)
}

func (d *diary) disturbed(began time.Time) {
	d.spans = append(d.spans, check.Span{From: began, To: time.Now().Add(d.aftermath)})
}

func (d *diary) total() (faults int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, count := range d.counts {
		faults += count
	}
	return faults
}
