package decision

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Domain is what its parts have registered under one name.
type Domain struct {
	Name     string
	Kind     *Kind
	Commands []*CommandType
	Events   []*EventType
	Upcasts  []Upcast
	Topics   []string
	Errors   []error
}

// NewType describes a type of the domain. An error is kept for NewCatalog to report.
func (d *Domain) NewType(name string, sample Value) Type {
	t, err := NewType(d.Name+"."+name, sample)
	d.Errors = append(d.Errors, err)
	return t
}

// UseKind sets the domain's state type. A domain has one, as its streams are stored under its name.
func (d *Domain) UseKind(sample Value, version int32, newState func() State) *Kind {
	t, err := NewType(d.Name, sample)
	if d.Kind == nil {
		d.Kind = &Kind{Type: t, Version: version, New: newState}
		d.Kind.computeLayout()
	} else if d.Kind.goType != t.goType {
		err = errors.Join(err, fmt.Errorf("%s has two state types, %v and %v; give each a domain", d.Name, d.Kind.goType, t.goType))
	}
	d.Errors = append(d.Errors, err)
	return d.Kind
}

// A CommandType is a command that can be sent.
type CommandType struct {
	Type
	Kind          *Kind
	Role          string
	NeedsRevision bool
	Decide        func(command Value, on *View) error
}

// A Catalog is every type that a processor knows.
type Catalog struct {
	Topics []string // those that handlers publish to

	kinds        map[string]*Kind
	commands     map[string]*CommandType
	events       map[string]*EventType
	kindByType   map[reflect.Type]*Kind
	commandTypes map[reflect.Type]*CommandType
	eventTypes   map[reflect.Type]*EventType
}

// NewCatalog joins domains, and reports everything that is wrong with their declarations.
func NewCatalog(domains ...*Domain) (*Catalog, error) {
	c := &Catalog{
		kinds: map[string]*Kind{}, commands: map[string]*CommandType{}, events: map[string]*EventType{},
		kindByType: map[reflect.Type]*Kind{}, commandTypes: map[reflect.Type]*CommandType{}, eventTypes: map[reflect.Type]*EventType{},
	}
	var errs []error
	for _, d := range domains {
		if err := errors.Join(d.Errors...); err != nil {
			errs = append(errs, err)
			continue
		}
		if d.Kind != nil {
			errs = append(errs, register(c.kinds, c.kindByType, &d.Kind.Type, d.Kind))
		}
		for _, t := range d.Commands {
			errs = append(errs, register(c.commands, c.commandTypes, &t.Type, t))
		}
		for _, t := range d.Events {
			own := *t // upcasts change it, and catalogs share domains
			own.Version, own.upcasts = 1, map[int32]Upcast{}
			errs = append(errs, register(c.events, c.eventTypes, &own.Type, &own))
		}
		errs = append(errs, c.addUpcasts(d.Upcasts))
		c.Topics = append(c.Topics, d.Topics...)
	}
	slices.Sort(c.Topics)
	c.Topics = slices.Compact(c.Topics)
	return c, errors.Join(errs...)
}

func register[T any](byName map[string]*T, byType map[reflect.Type]*T, t *Type, entry *T) error {
	if byName[t.Name] != nil || byType[t.goType] != nil {
		return fmt.Errorf("%s (%v) is declared twice", t.Name, t.goType)
	}
	byName[t.Name], byType[t.goType] = entry, entry
	return nil
}

func (c *Catalog) addUpcasts(upcasts []Upcast) error {
	for _, u := range slices.SortedFunc(slices.Values(upcasts), func(a, b Upcast) int { return int(a.Version - b.Version) }) {
		t := c.eventTypes[goTypeOf(u.Sample)]
		if t == nil {
			return fmt.Errorf("an Upcast leads to %T, which is not a declared event", u.Sample)
		}
		if u.Version != t.Version {
			return fmt.Errorf("%s has an Upcast from version %d where one from %d is needed: each older version has exactly one", t.Name, u.Version, t.Version)
		}
		t.upcasts[u.Version] = u
		t.Version++
	}
	return nil
}

// Kind returns the kind with this name, or nil.
func (c *Catalog) Kind(name string) *Kind { return c.kinds[name] }

// Command returns the command type with this name, or nil.
func (c *Catalog) Command(name string) *CommandType { return c.commands[name] }

// CommandOf returns the type that a command was declared as.
func (c *Catalog) CommandOf(command Value) (*CommandType, error) {
	if t := c.commandTypes[goTypeOf(command)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%T is not among a domain's Commands", command)
}

// EventOf returns the type that an event was declared as.
func (c *Catalog) EventOf(event Value) (*EventType, error) {
	if t := c.eventTypes[goTypeOf(event)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%T is not among a domain's Events", event)
}

// A Term is a command type, or one member of its payload, that an instance understands.
type Term struct{ Type, Member string }

// A Vocabulary is what instances understand, with the role that each term's command needs.
type Vocabulary map[Term]string

// Vocabulary returns what this catalog understands.
func (c *Catalog) Vocabulary() Vocabulary {
	terms := Vocabulary{}
	for name, t := range c.commands {
		terms[Term{Type: name}] = t.Role
		t.shape.members(map[*shape]bool{}, func(member string, _ *shape) { terms[Term{name, member}] = t.Role })
	}
	return terms
}
