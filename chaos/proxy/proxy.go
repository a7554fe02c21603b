// Package proxy stands between one client and its servers, on loopback. It cuts and delays
// connections, and knows enough of Postgres and Kafka to lose the reply to a commit.
package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Protocol makes the two halves of one connection. Each copies until an error; replies asks
// lose before it passes on the news of a commit, and returns if that says yes.
type Protocol func(lose func() bool) (requests, replies func(to io.Writer, from io.Reader))

// A Link is all of one client's connections to one service.
type Link struct {
	protocol Protocol
	losses   chan struct{} // a receiver on it wants a reply lost
	delay    atomic.Int64
	delayed  atomic.Int64

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[net.Conn]net.Conn // the server's end by the client's
	committed   time.Time
}

// New returns a link with no servers yet.
func New(protocol Protocol) *Link {
	return &Link{protocol: protocol, losses: make(chan struct{}), connections: map[net.Conn]net.Conn{}}
}

// Front returns a new address that leads to a server.
func (l *Link) Front(server string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(client, server)
		}
	}()
	return listener.Addr().String(), nil
}

func (l *Link) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	l.mu.Lock()
	l.connections[client] = server
	l.mu.Unlock()

	requests, replies := l.protocol(l.lose)
	go func() {
		defer server.Close()
		requests(server, slowed{client, l})
	}()
	replies(client, slowed{server, l})

	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.connections, client)
}

func (l *Link) lose() bool {
	l.mu.Lock()
	l.committed = time.Now()
	l.mu.Unlock()
	select {
	case l.losses <- struct{}{}:
		return true
	default:
		return false
	}
}

// LoseCommit waits for the server to report a commit, and breaks that connection before the
// client hears of it. It reports whether that happened before ctx ended.
func (l *Link) LoseCommit(ctx context.Context) bool {
	select {
	case <-l.losses:
		return true
	case <-ctx.Done():
		return false
	}
}

// LastCommit returns when the client last committed.
func (l *Link) LastCommit() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.committed
}

// Cut breaks every connection, and reports whether there was one.
func (l *Link) Cut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for client, server := range l.connections {
		client.Close()
		server.Close()
	}
	return len(l.connections) > 0
}

// Delay holds up all that is read, in both directions, until ctx ends. It reports whether
// anything was held up. What a client wrote is delivered even if it has given up meanwhile.
func (l *Link) Delay(ctx context.Context, by time.Duration) bool {
	before := l.delayed.Load()
	l.delay.Store(int64(by))
	<-ctx.Done()
	l.delay.Store(0)
	return l.delayed.Load() > before
}

// Close ends the link.
func (l *Link) Close() {
	l.mu.Lock()
	for _, listener := range l.listeners {
		listener.Close()
	}
	l.mu.Unlock()
	l.Cut()
}

type slowed struct {
	from io.Reader
	link *Link
}

func (s slowed) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	if delay := s.link.delay.Load(); delay > 0 && n > 0 {
		s.link.delayed.Add(1)
		time.Sleep(time.Duration(delay))
	}
	return n, err
}
