package domain

import (
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/decision"
)

// A Refusal is a handler's final no: the batch is rejected, and so is every resend of its keys.
type Refusal = decision.Refusal

// Refuse rejects the batch by a business rule. The code is for programs, such as
// "insufficient_funds"; keep values out of it.
func Refuse(code string) error { return Refusef(code, "%s", strings.ReplaceAll(code, "_", " ")) }

// Refusef is Refuse with a message for people.
func Refusef(code, format string, args ...any) error {
	return &Refusal{Category: decision.Business, Code: code, Message: fmt.Sprintf(format, args...)}
}

// RefuseMember rejects the batch because of the value of one member of its payload.
func RefuseMember(code, member, message string) error {
	return &Refusal{Category: decision.Validation, Code: code, Member: member, Message: member + ": " + message}
}
