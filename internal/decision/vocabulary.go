package decision

import "github.com/onceward/onceward/pkg/envelope"

// A Term is a type, or one member of its payload, that an instance understands.
type Term struct{ Type, Member string }

// Prefixes keep the terms of occurrences, triggers and input topics apart from those of commands.
const (
	OccurrenceTerm = "occurrence "
	InputTerm      = "input "
	TriggerTerm    = "trigger "
)

// A Vocabulary is what instances understand, with the role that each term's command needs.
type Vocabulary map[Term]string

// Vocabulary returns what this catalog understands.
func (c *Catalog) Vocabulary() Vocabulary {
	terms := Vocabulary{}
	add := func(name string, t *Type, role string) {
		terms[Term{Type: name}] = role
		t.shape.members(map[*shape]bool{}, func(member string, _ *shape) { terms[Term{name, member}] = role })
	}
	for name, t := range c.commands {
		add(name, &t.Type, t.Role)
	}
	for name, t := range c.occurrences {
		add(OccurrenceTerm+name, t, "")
	}
	for name := range c.Triggers {
		terms[Term{Type: TriggerTerm + name}] = ""
	}
	return terms
}

// UnknownTerm returns the term that a payload's problem is about, if the type lacks it altogether.
func (t *Type) UnknownTerm(prefix string, problem *envelope.Problem) *Term {
	name, unknown := problem.UnknownMember()
	name = Fold(name)
	t.shape.members(map[*shape]bool{}, func(member string, _ *shape) { unknown = unknown && member != name })
	if !unknown {
		return nil
	}
	return &Term{prefix + t.Name, name}
}
