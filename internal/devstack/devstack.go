// Package devstack starts the servers behind `processor dev`: a private
// Postgres and an embedded Kafka-compatible broker, both on loopback only.
//
// It is linked into the product, so it must not import testcontainers.
package devstack

import (
	"os"

	"github.com/onceward/onceward/internal/devstack/host"
)

// own creates dir and keeps other owners out until the result is closed.
func own(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return host.TryLock(dir)
}
