package processor

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// serve answers the health checks until stop is called.
func (n *instance) serve() (stop func(), err error) {
	if n.HTTP == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", n.HTTP)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP; choose another address with --http: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.consumer.IsMember() {
			http.Error(w, "not a member of the consumer group", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it returns when stop closes it
	n.Log.Info("serving HTTP", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}
