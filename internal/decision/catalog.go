package decision

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/onceward/onceward/pkg/envelope"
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

	Occurrences []Type
	Triggers    []Trigger
	Projections []Projection
	Decoders    []Decoder
}

// A Trigger raises an occurrence by the clock, or when a process starts or stops.
type Trigger struct {
	Name, Namespace string
	Kind            envelope.OccurrenceKind
	Handler         Value
	// Next returns the first due time of a clock rule after t, or zero if there is none.
	Next func(t time.Time) time.Time
	// MaxAge, if set, skips due times that are older.
	MaxAge time.Duration
}

// A Projection is a read model. Only the store that runs it knows more of it.
type Projection interface{ ProjectionName() string }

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
	FollowUpOnly  bool
	Transactional bool
	Alone         bool // in its batch
	External      *External
	Decide        func(command Value, on *View) error
}

// A Catalog is every type that a processor knows.
type Catalog struct {
	Topics      []string // those that handlers publish to
	Triggers    map[string]Trigger
	Projections []Projection
	Decoders    map[string]*Decoder

	occurrences     map[string]*Type
	occurrenceTypes map[reflect.Type]*Type
	kinds           map[string]*Kind
	commands        map[string]*CommandType
	events          map[string]*EventType
	kindByType      map[reflect.Type]*Kind
	commandTypes    map[reflect.Type]*CommandType
	eventTypes      map[reflect.Type]*EventType
}

// NewCatalog joins domains, and reports everything that is wrong with their declarations.
func NewCatalog(domains ...*Domain) (*Catalog, error) {
	c := &Catalog{
		kinds: map[string]*Kind{}, commands: map[string]*CommandType{}, events: map[string]*EventType{},
		kindByType: map[reflect.Type]*Kind{}, commandTypes: map[reflect.Type]*CommandType{}, eventTypes: map[reflect.Type]*EventType{},
	}
	c.Triggers, c.occurrences, c.occurrenceTypes = map[string]Trigger{}, map[string]*Type{}, map[reflect.Type]*Type{}
	c.Decoders = map[string]*Decoder{}
	answer := answerCardType()
	errs := []error{register(c.commands, c.commandTypes, &answer.Type, answer)}
	for _, d := range domains {
		if err := errors.Join(d.Errors...); err != nil {
			errs = append(errs, err)
			continue
		}
		if d.Kind != nil {
			errs = append(errs, register(c.kinds, c.kindByType, &d.Kind.Type, d.Kind))
		}
		for _, t := range d.Commands {
			errs = append(errs, register(c.commands, c.commandTypes, &t.Type, new(*t))) // a copy: catalogs share domains
		}
		for _, t := range d.Occurrences {
			errs = append(errs, register(c.occurrences, c.occurrenceTypes, &t, &t))
		}
		errs = append(errs, c.addTriggers(d.Triggers), c.addProjections(d.Projections), c.addDecoders(d.Decoders))
		for _, t := range d.Events {
			own := *t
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

func (c *Catalog) addTriggers(triggers []Trigger) error {
	for _, trigger := range triggers {
		if _, taken := c.Triggers[trigger.Name]; taken {
			return fmt.Errorf("the trigger %s is declared twice", trigger.Name)
		}
		if _, err := c.OccurrenceOf(trigger.Handler); err != nil {
			return fmt.Errorf("trigger %s: %w", trigger.Name, err)
		}
		c.Triggers[trigger.Name] = trigger
	}
	return nil
}

func (c *Catalog) addProjections(projections []Projection) error {
	for _, p := range projections {
		if slices.ContainsFunc(c.Projections, func(other Projection) bool { return other.ProjectionName() == p.ProjectionName() }) {
			return fmt.Errorf("the projection %s is declared twice", p.ProjectionName())
		}
		c.Projections = append(c.Projections, p)
	}
	return nil
}

// Occurrence returns the occurrence type with this name, or nil.
func (c *Catalog) Occurrence(name string) *Type { return c.occurrences[name] }

// OccurrenceOf returns the type that an occurrence's handler was declared as.
func (c *Catalog) OccurrenceOf(handler Value) (*Type, error) {
	if t := c.occurrenceTypes[goTypeOf(handler)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%T is not among a domain's Handlers", handler)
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
