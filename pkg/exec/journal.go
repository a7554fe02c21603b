package exec

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onceward/onceward/pkg/envelope"
)

// An entryChange is what a draft does to one key. A nil entry frees it.
type entryChange struct {
	*Entry
	replaces bool // the key was there before the draft
}

// entry returns what the journal will hold under a key once the bundles in flight have committed.
func (d *draft) entry(key Name) *Entry {
	if change, ok := d.entries[key]; ok {
		return change.Entry
	}
	for _, f := range slices.Backward(d.flights) {
		if change, ok := f.entries[key]; ok {
			return change.Entry
		}
	}
	return d.loaded[key]
}

// putEntry sets a key; wasTaken says whether admission found an entry under it.
func (d *draft) putEntry(key Name, entry *Entry, wasTaken bool) {
	if earlier, ok := d.entries[key]; ok {
		wasTaken = earlier.replaces
	}
	d.entries[key] = entryChange{entry, wasTaken}
}

func (d *draft) sealEntries() error {
	b := &d.bundle
	b.NewEntries = make([]*Entry, 0, len(d.entries))
	for key, change := range d.entries {
		if d.unchecked && change.Entry == nil && !change.replaces {
			// Only a record that had reserved the key frees it. So it was not new, and no insert would tell.
			return fmt.Errorf("%w: a key", ErrConflict)
		}
		if change.replaces {
			b.FreedKeys = append(b.FreedKeys, key)
		}
		if change.Entry != nil && change.replaces {
			b.ChangedEntries = append(b.ChangedEntries, change.Entry)
		} else if change.Entry != nil {
			b.NewEntries = append(b.NewEntries, change.Entry)
		}
	}
	return nil
}

// An admission is what the journal says about a batch.
type admission int

const (
	fresh    admission = iota // no key is known: decide
	mismatch                  // a key stands for something else
	resume                    // admitted, and not yet final
	settled                   // admitted, and final
)

// admit judges a batch by the entries under its keys, of which the unknown are nil.
func admit(commands []envelope.Command, known []*Entry) admission {
	if !slices.ContainsFunc(known, func(e *Entry) bool { return e != nil }) {
		return fresh
	}
	for i, e := range known {
		if e == nil || e.Fingerprint != commands[i].Fingerprint || e.lead() != known[0].lead() {
			return mismatch
		}
	}
	if known[0].Status.Final() {
		return settled
	}
	return resume
}

// lead returns the first key of the entry's batch.
func (e *Entry) lead() Name { return Name{e.Key.Account, cmp.Or(e.Lead, e.Key.Name), e.Key.Internal} }

// loadEntry returns an entry that must exist, and that no input may have declared.
func (d *draft) loadEntry(key Name) *Entry {
	if d.entry(key) == nil {
		d.load(Query{Keys: []Name{key}})
	}
	return d.entry(key)
}

// amend replaces an entry by a copy with another detail. Bundles in flight still hold the old one.
func (d *draft) amend(entry *Entry, change func(*Entry)) {
	amended := *entry
	amended.Detail = new(entry.detailOrZero())
	change(&amended)
	d.putEntry(entry.Key, &amended, true)
}

func (e *Entry) detailOrZero() Detail {
	if e == nil || e.Detail == nil {
		return Detail{}
	}
	return *e.Detail
}
