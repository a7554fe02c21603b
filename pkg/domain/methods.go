package domain

import (
	"fmt"
	"reflect"

	"github.com/onceward/onceward/internal/decision"
)

// optional returns sample as an I, an interface of one method, if it is one. A method of that name
// with another signature or receiver is a mistake: the guard that it stands for would not apply.
func optional[I any](d Domain, sample decision.Value) (I, bool) {
	implementation, ok := sample.(I)
	if ok || sample == nil {
		return implementation, ok
	}
	want, t := reflect.TypeFor[I]().Method(0), reflect.TypeOf(sample)
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	if _, has := t.MethodByName(want.Name); has {
		d.Errors = append(d.Errors, fmt.Errorf("the method %s of %v must be a %v, with a value receiver", want.Name, t.Elem(), want.Type))
	}
	return implementation, false
}
