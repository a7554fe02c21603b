package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/pkg/pgstore"
)

// A moment is a time, or how long ago it was.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	days, inDays := strings.CutSuffix(string(text), "d")
	if n, err := strconv.ParseUint(days, 10, 16); inDays && err == nil {
		m.at = time.Now().AddDate(0, 0, -int(n))
	} else if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.at = time.Now().Add(-ago)
	} else if m.at.UnmarshalText(text) != nil {
		return errors.New("write a time with its zone, such as 2027-01-02T10:00:00Z, or how long ago, such as 90m or 2d")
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

// A wording is how a command says what it did, and what it leaves alone.
type wording struct{ done, leaves string }

// report says how many were changed, or would be. It fails if that is none, or fewer than were named by id.
func (b bulk) report(a *app, changed int64, ids int, w wording) (err error) {
	switch {
	case changed == 0:
		return fmt.Errorf("none matches; %s", w.leaves)
	case b.DryRun:
		a.note("%d would be %s. Nothing was changed.", changed, w.done)
	case b.Format.JSON:
		err = printJSON(a, b.Format, map[string]int64{"changed": changed})
	default:
		err = a.printf("%d %s\n", changed, w.done)
	}
	if err == nil && changed < int64(ids) {
		return fmt.Errorf("only %d of the %d ids matched; %s", changed, ids, w.leaves)
	}
	return err
}
