package decision

import (
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/pkg/envelope"
)

// A View is one stream within a unit.
type View struct {
	Unit  *Unit
	Name  string
	Kind  *Kind
	Base  *Base
	State State // a copy, with the unit's events applied

	Emitted int32
}

// Emit appends an event to the view.
func (v *View) Emit(event Value) error {
	t, err := v.Unit.catalog.EventOf(event)
	if err != nil {
		return v.Unit.Fail(err)
	}
	return v.emit(t, event, false)
}

func (v *View) emit(t *EventType, event Value, direct bool) error {
	u := v.Unit
	if (v.Base.Completed || slices.Contains(u.Completed, v)) && !u.Settling {
		return u.Fail(Completed(v.Name))
	}
	payload, err := Encode(event)
	if err != nil {
		return u.Fail(fmt.Errorf("event %s: %w", t.Name, err))
	}
	u.Events = append(u.Events, Event{v, v.Emitted, t, t.Copy(event), payload, u.command, u.nested, direct})
	v.apply(t, event)
	return nil
}

// Completed refuses an event on a stream that takes no more.
func Completed(stream string) *Refusal {
	return &Refusal{Category: Constraint, Code: "stream_completed", Message: stream + " is complete and takes no more events"}
}

// Complete closes the stream to further events.
func (v *View) Complete() error {
	if v.Unit.Effect {
		return v.Unit.Fail(ErrCompleteInEffect)
	}
	v.Unit.Completed = append(v.Unit.Completed, v)
	return nil
}

func (u *Unit) append(facts Facts) error {
	for _, event := range facts.Events {
		t, err := u.catalog.EventOf(event)
		if err != nil {
			return u.Fail(err)
		}
		if err := u.open(facts.Stream, t.Kind).emit(t, event, true); err != nil {
			return err
		}
	}
	return nil
}

// Appending returns the command type of a direct append that stands alone. Its command is the facts.
func (c *Catalog) Appending(facts Facts) (*CommandType, error) {
	if len(facts.Events) == 0 {
		return nil, errors.New("there are no events to append")
	}
	first, err := c.EventOf(facts.Events[0])
	if err != nil {
		return nil, err
	}
	return &CommandType{
		Type: Type{Name: "append"}, Kind: first.Kind,
		Decide: func(facts Value, on *View) error { return on.Unit.append(facts.(Facts)) },
	}, nil
}

// KeepDirect undoes all but the events that were appended directly, and reports whether there are any.
func (u *Unit) KeepDirect() bool {
	if u.fault != nil || !slices.ContainsFunc(u.Events, func(e Event) bool { return e.Direct }) {
		return false
	}
	u.restore(Writes{})
	return true
}

func (v *View) apply(t *EventType, event Value) {
	v.Emitted++
	if v.State != nil {
		v.State.Apply(t.Copy(event))
	}
}

// Nest decides a command inside the running one. If it returns an error, what it did is undone.
func (v *View) Nest(command Value) error {
	u := v.Unit
	t, err := u.catalog.CommandOf(command)
	if err == nil && t.Transactional && !u.Transactional {
		err = errors.New("only a transactional command can nest " + t.Name)
	}
	if err == nil && len(u.nested) == maxNestedDepth {
		err = errors.New("commands are nested more than 64 deep")
	}
	if err != nil {
		return u.Fail(err)
	}
	if err := Validate(command); err != nil {
		return err
	}
	before, outer := u.Writes, u.nested
	u.nested = append(slices.Clip(outer), t.Name)
	err = t.Decide(command, v)
	u.nested, u.Responses = outer, before.Responses
	if err != nil {
		u.restore(before)
	}
	return err
}

func (u *Unit) restore(savepoint Writes) {
	since := slices.Clone(u.Events[len(savepoint.Events):])
	u.Writes = savepoint
	u.Events = append(u.Events, slices.DeleteFunc(since, func(e Event) bool { return !e.Direct })...)
	for _, view := range u.Views {
		view.State.CopyFrom(view.Base.State, view.Kind)
		view.Emitted = 0
	}
	for i, e := range u.Events {
		u.Events[i].Index = e.View.Emitted
		e.View.apply(e.Type, e.Value)
	}
}

// Claim gives the view's stream a value that no other stream of the account may hold.
func (v *View) Claim(scope, value string) error {
	name, holder, err := v.Unit.holder(scope, value)
	switch {
	case err != nil || holder == v.Name:
		return err
	case holder != "":
		return &Refusal{Category: Constraint, Code: "already_claimed", Member: scope, Message: "another stream holds this " + scope}
	}
	v.Unit.Claims = append(v.Unit.Claims, Claim{name, v.Name})
	return nil
}

// Release frees a value if the view's stream holds it.
func (v *View) Release(scope, value string) error {
	name, holder, err := v.Unit.holder(scope, value)
	if holder == v.Name {
		v.Unit.Claims = append(v.Unit.Claims, Claim{Name: name})
	}
	return err
}

func (u *Unit) holder(scope, value string) (name, holder string, err error) {
	name = envelope.Derive("claim", scope, value).String()
	for _, claim := range slices.Backward(u.Claims) {
		if claim.Name == name {
			return name, claim.Holder, nil
		}
	}
	if holder, err = u.world.Holder(u.Account, name); err != nil {
		return name, "", u.Fail(err)
	}
	return name, holder, nil
}
