package integration

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/chaos/proxy"
	"github.com/onceward/onceward/pkg/processor"
)

// A wire stands between an instance and one server, and can stop a chosen request. Requests go by
// name: Kafka's, as in "EndTxn", or a statement's SQL, or "CopyData".
type wire struct {
	*proxy.Link
	site    *site
	refused atomic.Pointer[regexp.Regexp]
	front   func(server string) (host string, port int32)

	mu    sync.Mutex
	holds []*hold
}

// A line is one connection of a wire.
type line struct {
	client      atomic.Value // an io.Closer
	requests    *board[string]
	endTxns     *board[int16] // the error codes of their replies
	losesCommit atomic.Bool
	hungUp      atomic.Bool
}

// A hold keeps one request, and those behind it on its line, from the server.
type hold struct {
	*line
	site     *site
	pattern  *regexp.Regexp
	skip     int
	position int // among its line's requests
	caught   chan struct{}
	released chan struct{}
}

type halves = func(w *wire, l *line) (requests, replies func(io.Writer, io.Reader))

func (s *site) newWire(protocol halves) *wire {
	w := &wire{site: s}
	w.Link = proxy.New(func(func() bool) (_, _ func(io.Writer, io.Reader)) {
		l := &line{requests: newBoard[string](), endTxns: newBoard[int16]()}
		requests, replies := protocol(w, l)
		lingering := func(to io.Writer, from io.Reader) {
			if requests(to, from); l.hungUp.Load() {
				<-s.ctx.Done() // returning closes the server's end
			}
		}
		return lingering, func(to io.Writer, from io.Reader) {
			l.client.Store(to)
			replies(to, from)
		}
	})
	fronts := map[string]int32{}
	w.front = func(server string) (string, int32) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if fronts[server] == 0 {
			address, err := w.Front(server)
			if err != nil {
				s.Error(err)
			}
			port, _ := strconv.Atoi(address[strings.LastIndex(address, ":")+1:])
			fronts[server] = int32(port)
		}
		return "127.0.0.1", fronts[server]
	}
	s.Cleanup(w.Close)
	return w
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, fmt.Sprint(port)) }

// postgresWire returns a wire, and the setting that makes an instance use it.
func (s *site) postgresWire() (*wire, func(*processor.Config)) {
	w := s.newWire(postgresHalves)
	u, err := url.Parse(s.config.DatabaseURL)
	s.must(err)
	query := u.Query()
	query.Set("sslmode", "disable")
	u.Host, u.RawQuery = hostPort(w.front(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5432")))), query.Encode()
	return w, func(c *processor.Config) { c.DatabaseURL = u.String() }
}

// kafkaWire is postgresWire for the brokers.
func (s *site) kafkaWire() (*wire, func(*processor.Config)) {
	w := s.newWire(kafkaHalves)
	return w, func(c *processor.Config) { c.Brokers = []string{hostPort(w.front(servers.Brokers[0]))} }
}

// hold catches the next request that matches.
func (w *wire) hold(pattern string) *hold { return w.holdAfter(0, pattern) }

// holdAfter lets so many pass first.
func (w *wire) holdAfter(skip int, pattern string) *hold {
	h := &hold{site: w.site, pattern: regexp.MustCompile(pattern), skip: skip, caught: make(chan struct{}), released: make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds = append(w.holds, h)
	return h
}

// refuse breaks every connection that carries a request which matches, until mend is called.
func (w *wire) refuse(pattern string) (mend func()) {
	w.refused.Store(regexp.MustCompile(pattern))
	return func() { w.refused.Store(nil) }
}

// admit waits while a request is held, and reports whether it may go on.
func (w *wire) admit(l *line, request string) bool {
	l.requests.post(request)
	if h := w.catch(request); h != nil {
		h.line, h.position = l, len(l.requests.all())
		close(h.caught)
		select {
		case <-h.released:
		case <-w.site.ctx.Done():
		}
	}
	refused := w.refused.Load()
	return refused == nil || !refused.MatchString(request)
}

func (w *wire) catch(request string) *hold {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, h := range w.holds {
		if h.pattern.MatchString(request) {
			if h.skip--; h.skip < 0 {
				w.holds = slices.Delete(w.holds, i, i+1)
				return h
			}
		}
	}
	return nil
}

func (h *hold) await() *hold {
	h.site.Helper()
	select {
	case <-h.caught:
	case <-h.site.ctx.Done():
		h.site.Fatalf("no request matched %s", h.pattern)
	}
	return h
}

func (h *hold) release() { close(h.released) }

// hangUp closes the client's end only, so that the request can still arrive and be answered.
func (h *hold) hangUp() {
	h.hungUp.Store(true)
	h.client.Load().(io.Closer).Close()
}

// ending waits for the client to end the transaction of the held statement, and says how it did.
func (h *hold) ending() (statement string) {
	h.site.Helper()
	h.site.until("the transaction ends", func() bool {
		for _, statement = range h.requests.all()[h.position:] {
			if statement == "COMMIT" || statement == "ROLLBACK" {
				return true
			}
		}
		return false
	})
	return statement
}

// endTxnError waits for the broker's reply to the held EndTxn.
func (h *hold) endTxnError() int16 {
	h.site.Helper()
	earlier := 0
	for _, request := range h.requests.all()[:h.position-1] {
		if request == "EndTxn" {
			earlier++
		}
	}
	h.site.until("the broker answers EndTxn", func() bool { return len(h.endTxns.all()) > earlier })
	return h.endTxns.all()[earlier]
}

// readFrame reads a frame whose header ends in a length, which also counts so many bytes of the header.
func readFrame(from *bufio.Reader, header, counted int) ([]byte, bool) {
	start, err := from.Peek(header)
	if err != nil {
		return nil, false
	}
	frame := make([]byte, header-counted+int(binary.BigEndian.Uint32(start[header-4:])))
	_, err = io.ReadFull(from, frame)
	return frame, err == nil
}

func wrote(to io.Writer, frame []byte) bool {
	_, err := to.Write(frame)
	return err == nil
}

func postgresHalves(w *wire, l *line) (requests, replies func(io.Writer, io.Reader)) {
	_, replies = proxy.Postgres(l.losesCommit.Load)
	return func(to io.Writer, from io.Reader) {
		reader, prepared := bufio.NewReader(from), map[string]string{}
		if startup, ok := readFrame(reader, 4, 4); !ok || !w.admit(l, "Startup") || !wrote(to, startup) {
			return
		}
		for {
			frame, ok := readFrame(reader, 5, 4)
			if !ok {
				return
			}
			switch texts := strings.SplitN(string(frame[5:]), "\x00", 3); frame[0] {
			case 'P': // Parse: a name and its SQL
				prepared[texts[0]] = texts[1]
			case 'B': // Bind: a portal and a name
				ok = w.admit(l, prepared[texts[1]])
			case 'Q':
				ok = w.admit(l, texts[0])
			case 'd':
				ok = w.admit(l, "CopyData")
			}
			if !ok || !wrote(to, frame) {
				return
			}
		}
	}, replies
}

func kafkaHalves(w *wire, l *line) (requests, replies func(io.Writer, io.Reader)) {
	var expected sync.Map // an empty response, by correlation id
	requests = func(to io.Writer, from io.Reader) {
		for reader := bufio.NewReader(from); ; {
			frame, ok := readFrame(reader, 4, 0) // size, key, version, correlation id
			if !ok {
				return
			}
			key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
			if key == kmsg.Metadata || key == kmsg.FindCoordinator || key == kmsg.EndTxn {
				response := key.Response()
				response.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))
				expected.Store(string(frame[8:12]), response)
			}
			if !w.admit(l, key.Name()) || !wrote(to, frame) {
				return
			}
		}
	}
	replies = func(to io.Writer, from io.Reader) {
		for reader := bufio.NewReader(from); ; {
			frame, ok := readFrame(reader, 4, 0) // size, correlation id
			if !ok {
				return
			}
			if response, ok := expected.LoadAndDelete(string(frame[4:8])); ok {
				frame = w.rewrite(l, frame, response.(kmsg.Response))
			}
			if !wrote(to, frame) {
				return
			}
		}
	}
	return requests, replies
}

// rewrite replaces the brokers' addresses in a reply, or the client would go round the wire.
func (w *wire) rewrite(l *line, frame []byte, response kmsg.Response) []byte {
	header := 8
	if response.IsFlexible() {
		header++ // an empty list of tags
	}
	if response.ReadFrom(frame[header:]) != nil {
		return frame // the client reports it
	}
	redirect := func(host *string, port *int32) {
		if *port > 0 {
			*host, *port = w.front(hostPort(*host, *port))
		}
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			redirect(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		redirect(&r.Host, &r.Port)
		for i := range r.Coordinators {
			redirect(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	case *kmsg.EndTxnResponse:
		l.endTxns.post(r.ErrorCode)
	}
	frame = response.AppendTo(slices.Clone(frame[:header]))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
