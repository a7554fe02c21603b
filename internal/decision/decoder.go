package decision

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Decoder translates a record of a topic that has a format of its own into a value in Onceward's.
type Decoder struct {
	Name        string
	Occurrences bool // it gives those, not commands
	Decode      func(envelope.Record) ([]byte, error)
}

// ErrIgnore is a decoder's word that a record is not for this deployment.
var ErrIgnore = errors.New("the record is ignored")

func (c *Catalog) addDecoders(decoders []Decoder) error {
	for _, d := range decoders {
		if c.Decoders[d.Name] != nil {
			return fmt.Errorf("the decoder %s is declared twice", d.Name)
		}
		c.Decoders[d.Name] = &d
	}
	return nil
}
