package decision

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A Category is the kind of rule that refused a command.
type Category string

// The categories.
const (
	Validation Category = "validation"
	Business   Category = "business"
	Constraint Category = "constraint"
)

// A Refusal is a handler's final no. Any other error means that the handler failed.
type Refusal struct {
	Category Category
	Code     string
	Member   string // the payload member or the claim's scope, if one is to blame
	Message  string
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Message }

// Refusals returns the refusals in err, or nil if any part of it is a failure: a decision that
// half failed is tried again, not refused for good.
func Refusals(err error) []*Refusal {
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As does, over every branch
	case *Refusal:
		return []*Refusal{e}
	case interface{ Unwrap() []error }:
		var all []*Refusal
		for _, part := range e.Unwrap() {
			found := Refusals(part)
			if found == nil {
				return nil
			}
			all = append(all, found...)
		}
		return all
	case interface{ Unwrap() error }:
		return Refusals(e.Unwrap())
	}
	return nil
}

// Validate runs a command's own check, whose every error is a refusal.
func Validate(command Value) (err error) {
	defer Recover(&err)
	checked, ok := command.(interface{ Validate() error })
	if !ok {
		return nil
	}
	err = checked.Validate()
	if err == nil || Refusals(err) != nil {
		return err
	}
	return &Refusal{Category: Validation, Code: "validation_failed", Message: err.Error()}
}

// A Panic is a panic in users' code.
type Panic struct {
	Text  string
	Stack []byte
}

func (p *Panic) Error() string { return "panic: " + p.Text }

// Recover, when deferred, turns a panic into *err.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Panic{Text: fmt.Sprint(value), Stack: debug.Stack()}
	}
}

// StackOf returns the stack of the panic in err, if there is one.
func StackOf(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return string(p.Stack)
	}
	return ""
}
