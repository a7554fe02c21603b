package memstore

import (
	"testing"

	"github.com/onceward/onceward/internal/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Subject {
		s := New()
		return storetest.Subject{Store: s, Take: s.Take, Outputs: s.Outputs, Announce: s.Announce}
	})
}
