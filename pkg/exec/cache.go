package exec

import "github.com/onceward/onceward/internal/decision"

// A larger cache would leave the collector too little room under the default memory limit.
const cacheBudget = 48 << 20

// A stream is a row as the executor believes it to be once the bundles in flight have committed.
// The belief is never trusted: whatever a decision reads is guarded by its version.
type stream struct {
	Stream
	base    decision.Base
	decoded *decision.Kind // what base.State is, if it has been decoded
	size    int
	drafts  struct{ declared, loaded, read int64 } // the number of the last that did each

	// What the running draft has done to it.
	changed, appended, newHead bool
}

func (s *stream) blocked() bool { return s.Head < s.Tail }

// A cache keeps streams between bundles, so that a busy one is neither loaded nor decoded again.
type cache struct {
	streams map[Name]*stream
	size    int
	drafts  int64
}

func (c *cache) clear() { c.streams, c.size = nil, 0 }

// add returns a new, empty stream for a load to fill.
func (c *cache) add(name Name) *stream {
	if c.streams == nil {
		c.streams = map[Name]*stream{}
	}
	s := new(stream)
	c.streams[name] = s
	return s
}

// weigh estimates what the stream takes, with its decoded state.
func (c *cache) weigh(s *stream) {
	size := 512 + 3*len(s.State)
	c.size += size - s.size
	s.size = size
}

// trim makes room. Streams that a bundle in flight has read stay: the store does not have them yet.
func (c *cache) trim(committed int64) {
	if c.size <= cacheBudget {
		return
	}
	for name, s := range c.streams {
		if c.size <= cacheBudget*3/4 {
			return
		}
		if s.drafts.read <= committed {
			delete(c.streams, name)
			c.size -= s.size
		}
	}
}
