package envelope

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A Fingerprint tells a resent command from another command under the same key. It covers the
// stream, the expected revision, the type and the payload's meaning: member order, white space,
// escapes, null members and the spelling of a number do not count.
type Fingerprint [16]byte

func (c *Command) fingerprint(batch *Batch) *Problem {
	form := forms.Get().(*canonicalForm)
	defer forms.Put(form)

	revision := int64(-1)
	if batch.ExpectedRevision != nil {
		revision = int64(*batch.ExpectedRevision)
	}
	form.out = binary.AppendVarint(appendSized(appendSized(form.out[:0], batch.Stream), c.Type), revision)
	if problem := form.read(c.Payload); problem != nil {
		return problem.Within("payload")
	}
	sum := sha256.Sum256(form.out)
	c.Fingerprint = Fingerprint(sum[:16])
	return nil
}

var forms = sync.Pool{New: func() any { return new(canonicalForm) }}

// A canonicalForm writes JSON so that two values have the same bytes exactly when they mean the same.
type canonicalForm struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	out     []byte
	scratch []byte
	members []span // a stack: those of the objects that are open
}

type span struct{ from, to int }

func (f *canonicalForm) read(payload jsontext.Value) *Problem {
	f.source, f.members = *bytes.NewBuffer(payload), f.members[:0]
	f.decoder.Reset(&f.source)
	return f.value()
}

func (f *canonicalForm) value() *Problem {
	kind := f.decoder.PeekKind()
	if kind == '{' || kind == '[' {
		return f.container(kind)
	}
	raw, err := f.decoder.ReadValue()
	if err != nil {
		return explain(err)
	}
	f.out = append(f.out, byte(kind))
	switch kind {
	case '"':
		f.scratch, _ = jsontext.AppendUnquote(f.scratch[:0], raw) // the decoder has validated it
		if bytes.IndexByte(f.scratch, 0) >= 0 {
			return Malformed(path(f.decoder.StackPointer()), nulCause)
		}
		f.out = appendSized(f.out, f.scratch)
	case '0':
		if !f.number(raw) {
			return Malformed(path(f.decoder.StackPointer()), "has an exponent that is out of range")
		}
	}
	return nil
}

func (f *canonicalForm) container(kind jsontext.Kind) *Problem {
	if _, err := f.decoder.ReadToken(); err != nil {
		return explain(err)
	}
	f.out = append(f.out, byte(kind))
	start, outer := len(f.out), len(f.members)
	for next := f.decoder.PeekKind(); next != '}' && next != ']'; next = f.decoder.PeekKind() {
		from := len(f.out)
		if problem := f.value(); problem != nil {
			return problem
		}
		if kind == '[' {
			continue
		}
		null := f.decoder.PeekKind() == 'n'
		if problem := f.value(); problem != nil {
			return problem
		}
		if null {
			f.out = f.out[:from]
		} else {
			f.members = append(f.members, span{from, len(f.out)})
		}
	}
	if members := f.members[outer:]; len(members) > 1 {
		slices.SortFunc(members, func(a, b span) int { return bytes.Compare(f.out[a.from:a.to], f.out[b.from:b.to]) })
		f.scratch = f.scratch[:0]
		for _, member := range members {
			f.scratch = append(f.scratch, f.out[member.from:member.to]...)
		}
		copy(f.out[start:], f.scratch)
	}
	f.out, f.members = append(f.out, ')'), f.members[:outer]
	if _, err := f.decoder.ReadToken(); err != nil {
		return explain(err)
	}
	return nil
}

func (f *canonicalForm) number(raw []byte) bool {
	n, ok := parseNumber(raw, f.scratch)
	sign := byte('+')
	if n.negative {
		sign = '-'
	}
	f.out = binary.AppendVarint(appendSized(append(f.out, sign), n.digits), n.exponent)
	return ok
}

func appendSized[T string | []byte](out []byte, part T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(part))), part...)
}
