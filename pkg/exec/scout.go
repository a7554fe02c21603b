package exec

import (
	"errors"
	"time"

	"github.com/onceward/onceward/internal/decision"
)

// A claim, or a stream that no field names, costs a trip when a handler reaches for it. After so many
// in one bundle, the commands that are left are run once only to see what they reach for.
const tripsBeforeScouting = 16

// A handler may try values until one is free, and to a scout none is.
const maxMisses = 16

var errNotLoaded = errors.New("the stream has not been loaded")

// A scout is a world that notes what is missing, in place of loading it.
type scout struct {
	query
	misses int // of the command that is running
}

// scout loads, in one trip, what the inputs would each have to load first.
func (d *draft) scout(inputs []*Input, until time.Time) {
	s := &scout{query: query{draft: d}}
	for _, in := range inputs {
		if s.misses = 0; d.config.Now().After(until) {
			break
		}
		if in.dropped() || in.landed || in.alone || in.blame != nil || !in.insertsItsKey() {
			continue
		}
		batch, c := &in.turn.Batches[0], in.calls[0]
		key := Name{in.account(), batch.Commands[0].Key, in.internal()}
		if d.entry(key) != nil {
			continue
		}
		request := (&turn{in: in, account: key.Account}).request()
		request.Now = d.bundle.At
		d.running.Store(in)
		d.unit.Begin(d.ctx, d.config.Catalog, s, request)
		_ = d.unit.Run(0, key.Name, key.CommandID(), batch.Stream, c.CommandType, c.Value) // the decision is thrown away
		d.running.Store(nil)
	}
	d.load(s.Query)
}

// lacks reports whether a stream has yet to be loaded, and sees to it that it will be.
func (s *scout) lacks(name Name) bool {
	s.stream(name)
	if s.draft.cache.streams[name].ID != 0 {
		return false
	}
	if s.misses++; s.misses > maxMisses {
		panic(errNotLoaded) // the unit recovers it
	}
	return true
}

func (s *scout) Open(account, name string, kind *decision.Kind) (*decision.Base, error) {
	if s.lacks(Name{Account: account, Name: name}) {
		return nil, errNotLoaded
	}
	return s.draft.open(s.draft.cache.streams[Name{Account: account, Name: name}], kind)
}

func (s *scout) Holder(account, claim string) (string, error) {
	name := Name{Account: account, Name: claim, Internal: true}
	if s.lacks(name) {
		return "", errNotLoaded
	}
	return s.draft.cache.streams[name].holder()
}
