package exec

// Looking a key up costs Postgres about half of what inserting it does, and the insert finds a known
// key too. So once a long run of keys has been new, large bundles leave it to the insert. If one is
// known after all, the bundle conflicts and is decided again, and the next run must be twice as long.
const (
	leastNewKeys, mostDoublings = 32768, 10
	leastUncheckedInputs        = 1024
)

// novelty is how long keys have been new.
type novelty struct {
	run, doublings int
	doubted        bool // an unchecked bundle has conflicted, and the next look tells whether a key was to blame
}

func (n *novelty) trusted(inputs int) bool {
	return inputs >= leastUncheckedInputs && n.run >= leastNewKeys<<n.doublings
}

func (n *novelty) looked(keys, known int) {
	if n.run += keys; known > 0 {
		n.run = 0
	}
	if n.doubted && known > 0 {
		n.doublings = min(n.doublings+1, mostDoublings)
	}
	n.doubted = false
}

// insertsItsKey reports whether the input has one key, which it journals whatever happens if that
// key is taken for new.
func (in *Input) insertsItsKey() bool {
	if in.Woken != nil || in.bad != nil || len(in.calls) != 1 {
		return false
	}
	return !in.calls[0].Alone // as cards' answers and external commands are
}
