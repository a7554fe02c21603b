package envelope

import (
	"bytes"
	"cmp"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Turn is one input record: batches that run in order until one does not commit.
type Turn struct {
	AccountID     string         `json:"account_id,omitempty"`
	TurnID        string         `json:"turn_id,omitempty"`
	Actor         string         `json:"actor,omitempty"`
	CorrelationID string         `json:"correlation_id,omitempty"`
	NotAfter      *time.Time     `json:"not_after,omitzero"`
	Roles         []string       `json:"roles,omitzero"` // nil keeps the topic's grant
	Metadata      jsontext.Value `json:"metadata,omitzero"`
	Batches       []Batch        `json:"batches,omitzero"`
}

// A Batch is commands to one stream that commit together, as one revision, or not at all.
type Batch struct {
	Stream           string    `json:"stream"`
	ExpectedRevision *Revision `json:"expected_revision,omitzero"`
	Commands         []Command `json:"commands"`
}

// A Command is one request, known by its key within its account.
type Command struct {
	Key     string         `json:"idempotency_key"`
	Type    string         `json:"type"`
	Payload jsontext.Value `json:"payload,omitzero"`

	// DecodeTurn sets these.
	Fingerprint Fingerprint `json:"-"`
	Path        string      `json:"-"` // where the command stood in its record
}

// A Revision counts the batches that appended to a stream; 0 is a stream that does not exist.
type Revision int64

// UnmarshalJSON also takes "3" and 3.0, which is how some languages write a 64-bit integer.
func (r *Revision) UnmarshalJSON(data []byte) error {
	whole, fraction, _ := bytes.Cut(bytes.Trim(data, `"`), []byte("."))
	n, err := strconv.ParseUint(string(whole), 10, 63)
	if err != nil || len(bytes.Trim(fraction, "0")) > 0 {
		return Malformed("", "must be a whole number, 0 or more")
	}
	*r = Revision(n)
	return nil
}

// wireTurn takes the three spellings of a record: a turn, a batch or a command.
type wireTurn struct {
	Turn
	wireBatch
	Batches []wireBatch `json:"batches"`
}

var wireTurns = sync.Pool{New: func() any { return new(wireTurn) }}

type wireBatch struct {
	Batch
	Command
}

// DecodeTurn reads a record's value. With a problem, the turn holds whatever could be read
// to address the answer.
func DecodeTurn(value []byte) (Turn, *Problem) {
	wire := wireTurns.Get().(*wireTurn)
	defer func() {
		*wire = wireTurn{}
		wireTurns.Put(wire)
	}()
	problem := unmarshalRecord(value, wire)
	if problem == nil {
		problem = wire.normalize()
	}
	if problem != nil {
		if problem.Member == "occurrence_id" {
			problem.Message = "belongs to an occurrence, and those go to an occurrences topic"
		}
		return salvage[looseTurn](value).turn(), problem.Sentence()
	}
	return wire.Turn, nil
}

func (w *wireTurn) normalize() *Problem {
	if absent(w.Metadata) {
		w.Metadata = nil
	}
	if problem := cmp.Or(
		checkText("account_id", w.AccountID, MaxNameBytes),
		checkText("turn_id", w.TurnID, MaxLabelBytes),
		checkText("actor", w.Actor, MaxLabelBytes),
		checkText("correlation_id", w.CorrelationID, MaxLabelBytes),
	); problem != nil {
		return problem
	}
	if w.Batches == nil {
		problem := w.wireBatch.normalize("")
		w.Turn.Batches = []Batch{w.Batch}
		return cmp.Or(problem, checkKeys(w.Turn.Batches))
	}
	if w.Stream != "" || w.ExpectedRevision != nil || w.Commands != nil || w.hasCommand() {
		return Malformed("batches", "cannot stand beside a stream, a revision or a command")
	}
	if len(w.Batches) == 0 {
		return Malformed("batches", "must not be empty")
	}
	for i := range w.Batches {
		if problem := w.Batches[i].normalize("batches/" + strconv.Itoa(i) + "/"); problem != nil {
			return problem
		}
		w.Turn.Batches = append(w.Turn.Batches, w.Batches[i].Batch)
	}
	return checkKeys(w.Turn.Batches)
}

func (w *wireBatch) hasCommand() bool { return w.Key != "" || w.Type != "" || !absent(w.Payload) }

func (w *wireBatch) normalize(at string) *Problem {
	switch {
	case w.hasCommand() && w.Commands != nil:
		return Malformed(at+"commands", "cannot stand beside a command's own members")
	case w.hasCommand():
		w.Path = at
		w.Commands = []Command{w.Command}
	case len(w.Commands) == 0:
		return Malformed(at+"commands", "is required and must not be empty")
	case len(w.Commands) > MaxCommands:
		return Malformed(at+"commands", "has %d commands; the limit is %d", len(w.Commands), MaxCommands)
	case at == "" && len(w.Commands) == 1:
		w.Commands[0].Path = "commands/0/" // the usual record, with nothing to allocate
	default:
		for i := range w.Commands {
			w.Commands[i].Path = at + "commands/" + strconv.Itoa(i) + "/"
		}
	}
	if problem := CheckName("stream", w.Stream); problem != nil {
		return problem.Within(trimSlash(at))
	}
	for i := range w.Commands {
		c := &w.Commands[i]
		if absent(c.Payload) {
			c.Payload = jsontext.Value("{}")
		}
		if problem := cmp.Or(CheckName("idempotency_key", c.Key), CheckName("type", c.Type), c.fingerprint(&w.Batch)); problem != nil {
			return c.Locate(problem)
		}
	}
	return nil
}

// Locate moves a Malformed problem with one of the command's members to its place in the record.
func (c *Command) Locate(problem *Problem) *Problem { return problem.Within(trimSlash(c.Path)) }

func trimSlash(path string) string { return path[:max(0, len(path)-1)] }

// checkKeys refuses too many commands, and a key that stands twice in one batch.
func checkKeys(batches []Batch) *Problem {
	total := 0
	for _, batch := range batches {
		if total += len(batch.Commands); total > MaxCommands {
			return Malformed("batches", "has more than %d commands", MaxCommands)
		}
		if len(batch.Commands) < 2 {
			continue
		}
		seen := make(map[string]bool, len(batch.Commands))
		for _, c := range batch.Commands {
			if seen[c.Key] {
				return c.Locate(Malformed("idempotency_key", "repeats the key %q within its batch", c.Key))
			}
			seen[c.Key] = true
		}
	}
	return nil
}

type looseTurn struct {
	AccountID     looseText `json:"account_id"`
	CorrelationID looseText `json:"correlation_id"`
	TurnID        looseText `json:"turn_id"`
	looseBatch
	Batches []looseBatch `json:"batches"`
}

type looseBatch struct {
	Stream looseText `json:"stream"`
	looseCommand
	Commands []looseCommand `json:"commands"`
}

type looseCommand struct {
	Key  looseText `json:"idempotency_key"`
	Type looseText `json:"type"`
}

func (l looseTurn) turn() Turn {
	turn := Turn{AccountID: string(l.AccountID), CorrelationID: string(l.CorrelationID), TurnID: string(l.TurnID)}
	total := 0
	if len(l.Batches) == 0 {
		l.Batches = []looseBatch{l.looseBatch}
	}
	for _, loose := range l.Batches {
		if len(loose.Commands) == 0 {
			loose.Commands = []looseCommand{loose.looseCommand}
		}
		batch := Batch{Stream: string(loose.Stream)}
		if total += len(loose.Commands); total > 2*MaxCommands {
			turn.Batches = []Batch{{Stream: batch.Stream, Commands: []Command{{}}}}
			break
		}
		for _, c := range loose.Commands {
			batch.Commands = append(batch.Commands, Command{Key: string(c.Key), Type: string(c.Type)})
		}
		turn.Batches = append(turn.Batches, batch)
	}
	return turn
}
