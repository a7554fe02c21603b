package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// distantPostgres puts a proxy before both deployments, so that only its delay differs.
func (r *rig) distantPostgres(ctx context.Context) (string, error) {
	var variants []variant
	for _, delay := range []time.Duration{0, 2 * time.Millisecond} {
		address, err := url.Parse(r.servers.DatabaseURL)
		if err != nil {
			return "", err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		defer listener.Close()
		go proxy(listener, address.Host, delay)
		address.Host = listener.Addr().String()
		variants = append(variants, variant{label: fmt.Sprint(delay, " added"), mix: deposits, databaseURL: address.String(), describe: roundTrip})
	}
	return r.contrast(ctx, variants[0], variants[1])
}

func roundTrip(l *line) (string, error) {
	db, err := pgx.Connect(l.ctx, l.subject.databaseURL)
	if err != nil {
		return "", err
	}
	defer db.Close(l.ctx)
	trips := make([]time.Duration, 51)
	for i := range trips {
		began := time.Now()
		if err := db.Ping(l.ctx); err != nil {
			return "", err
		}
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	return fmt.Sprintf("a round trip of %.2f ms", millis(trips[len(trips)/2])), nil
}

// proxy adds a delay to each round trip. All of it falls on the replies, so that the requests,
// which are the bulk, pass within the kernel.
func proxy(listener net.Listener, target string, delay time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client) // the client hears of a failure when it is closed
			}()
			copyLate(client, server, delay)
		}()
	}
}

// copyLate keeps reading while earlier bytes wait, as a long wire does: it limits no bandwidth.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	wire := make(chan chunk, 1024)
	go func() {
		defer close(wire)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range wire {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data) // a lost client ends the requests, which closes the server's side
	}
}
