package cli

import (
	"cmp"
	"errors"
	"os/user"
	"time"

	"github.com/onceward/onceward/pkg/pgstore"
)

// A moment is a time, or how long ago it was.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.at = time.Now().Add(-ago)
	} else if m.at.UnmarshalText(text) != nil {
		return errors.New("write a time with its zone, such as 2027-01-02T10:00:00Z, or how long ago, such as 90m")
	}
	return nil
}

type scope struct {
	Account string `help:"Only this account." env:"-"`
	Type    string `help:"Only this type." env:"-"`
	Since   moment `help:"Only from this time on: RFC 3339, or how long ago, as in 2h." env:"-" placeholder:"TIME"`
	Until   moment `help:"Only up to this time." env:"-" placeholder:"TIME"`
}

func (s scope) stored() pgstore.Scope {
	return pgstore.Scope{Account: s.Account, Type: s.Type, Since: s.Since.at, Until: s.Until.at}
}

// signature goes into the record of operators' actions.
type signature struct {
	By  string `help:"Who does this; the user's login name if not given."`
	Why string `help:"The reason or the evidence, for the record." env:"-"`
}

func (s signature) operator() pgstore.Operator {
	return pgstore.Operator{By: cmp.Or(s.By, loginName()), Why: s.Why}
}

func loginName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "unknown"
}

// bulk is the flags of a command that changes many records, which never picks all by accident.
type bulk struct {
	All       bool      `help:"Every one." env:"-"`
	DryRun    bool      `help:"List what would be changed, and change nothing." env:"-"`
	Signature signature `embed:""`
	Format    format    `embed:""`
}

func (b bulk) check(narrowed bool) error {
	if !b.All && !narrowed {
		return usagef("say which: give ids, a filter or --all")
	}
	return nil
}

var errNoMatch = errors.New("none matches")

// report says how many were changed, or would be.
func (b bulk) report(a *app, changed int64, done string) error {
	switch {
	case changed == 0:
		return errNoMatch
	case b.DryRun:
		a.note("%d would be %s. Nothing was changed.", changed, done)
		return nil
	case b.Format.JSON:
		return printJSON(a, b.Format, map[string]int64{"changed": changed})
	}
	return a.printf("%d %s\n", changed, done)
}
