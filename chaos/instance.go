//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onceward/onceward/chaos/proxy"
	"github.com/onceward/onceward/internal/devstack/host"
)

// An instance is a processor that is started again whenever it ends.
type instance struct {
	name, log, http string
	postgres, kafka *proxy.Link
	brokers         []string
	command         func() *exec.Cmd

	turn    sync.Mutex // held by a fault for as long as it lasts, which keeps the instance down
	current atomic.Pointer[life]
}

// A life is one process of an instance.
type life struct {
	*host.Process
	ready, doomed atomic.Bool
}

func (n *instance) frontBroker(addr string) (string, error) {
	front, err := n.kafka.Front(addr)
	n.brokers = append(n.brokers, front)
	return front, err
}

// supervise returns when ctx ends, or with an error if a process gave up after it was ready.
// One that starts during an outage may fail.
func (n *instance) supervise(ctx context.Context) error {
	log, err := os.Create(n.log)
	if err != nil {
		return err
	}
	defer log.Close()
	for ; ctx.Err() == nil; pause(ctx, 200*time.Millisecond) {
		cmd, l := n.command(), new(life)
		cmd.Stdout, cmd.Stderr = log, log
		n.turn.Lock()
		l.Process, err = host.Start(cmd, os.Kill)
		n.turn.Unlock()
		if err != nil {
			return err
		}
		n.current.Store(l)
		l.ready.Store(l.Await(ctx, n.isReady) == nil)
		select {
		case <-l.Done():
		case <-ctx.Done():
			_ = l.Stop(os.Kill)
			return nil
		}
		if l.ready.Swap(false) && !l.doomed.Load() {
			return fmt.Errorf("%s ended by itself (%s):\n%s", n.name, cmd.ProcessState, host.LogTail(n.log))
		}
	}
	return nil
}

func (n *instance) isReady(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.http+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s is not ready", n.name)
	}
	return nil
}

// An interruption stops a process, calls meanwhile, and then lets it or its successor run.
type interruption func(l *life, meanwhile func()) error

// interrupt reports false if the instance is not at work, so that nothing would be interrupted.
func (n *instance) interrupt(how interruption, meanwhile func()) (bool, error) {
	if !n.turn.TryLock() {
		return false, nil
	}
	defer n.turn.Unlock()
	l := n.current.Load()
	if l == nil || !l.ready.Load() || l.doomed.Load() {
		return false, nil
	}
	if err := how(l, meanwhile); err != nil {
		return false, fmt.Errorf("%s: %w\n%s", n.name, err, host.LogTail(n.log))
	}
	return true, nil
}

func kill(l *life, meanwhile func()) error {
	l.doomed.Store(true)
	if err := l.Signal(os.Kill); err != nil {
		return err
	}
	<-l.Done()
	meanwhile()
	return nil
}

func freeze(l *life, meanwhile func()) error {
	if err := l.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	meanwhile()
	return l.Signal(syscall.SIGCONT)
}

func shutDown(l *life, meanwhile func()) error {
	l.doomed.Store(true)
	if err := l.Stop(syscall.SIGTERM); err != nil {
		return fmt.Errorf("after SIGTERM: %w", err)
	}
	meanwhile()
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// until returns when done says so, or with the reason why ctx ended.
func until(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil && !done() {
		pause(ctx, 10*time.Millisecond)
	}
	return context.Cause(ctx)
}
