package processor

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/web"
	"github.com/onceward/onceward/pkg/client"
)

const (
	readTimeout = 30 * time.Second
	// Callers that wait when the instance stops get this long for their results.
	httpGrace = 2 * time.Second
)

// serve answers HTTP until stop is called.
func (n *instance) serve() (stop func(), err error) {
	if n.HTTP == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", n.HTTP)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP; choose another address with --http: %w", err)
	}
	address := listener.Addr().(*net.TCPAddr)
	site := &web.Site{
		Name: n.Name, Deployment: n.status, Store: n.Store, Metrics: n.metrics, Ready: n.consumer.IsMember, Log: n.Log,
		Client: client.Config{Brokers: n.Brokers, Kafka: n.Kafka, Name: n.Name},
		Access: web.Access{Loopback: address.IP.IsLoopback(), Token: n.HTTPToken},
	}
	requests, cutOff := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: site.Handler(), ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTimeout + web.MaxWait, WriteTimeout: 2*readTimeout + web.MaxWait, IdleTimeout: 5 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return requests },
	}
	go func() { _ = server.Serve(listener) }() // it returns when stop closes it
	n.Log.Info("serving HTTP", "address", address.String())
	if !site.Access.Loopback && n.HTTPToken == "" {
		n.Log.Warn("off loopback and with no http-token, only the health checks are served")
	}
	return func() {
		// Those that still wait then are told that their record was accepted.
		defer time.AfterFunc(httpGrace, cutOff).Stop()
		ctx, cancel := context.WithTimeout(context.Background(), httpGrace+time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
		cutOff()
		site.Close()
	}, nil
}
