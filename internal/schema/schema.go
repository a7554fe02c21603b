// Package schema writes JSON Schemas of what travels, from the Go types that read and write it.
package schema

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

type schema = jsonschema.Schema

// Of returns the schema of a topic's records, or of one type's payload.
func Of(catalog *decision.Catalog, name string) (jsontext.Value, error) {
	var commands, occurrences, events []*decision.Type
	for _, t := range catalog.Commands() {
		if !t.FollowUpOnly {
			commands = append(commands, &t.Type)
		}
	}
	for _, t := range catalog.Events() {
		events = append(events, &t.Type)
	}
	occurrences = catalog.Occurrences()

	documents := map[string]func() *schema{}
	for _, t := range slices.Concat(events, occurrences, commands) {
		documents[t.Name] = t.Schema
	}
	documents["commands"] = func() *schema { return commandRecord(commands) }
	documents["occurrences"] = func() *schema { return occurrenceRecord(occurrences) }
	documents["results"] = resultRecord
	documents["events"] = func() *schema { return eventRecord(catalog.Events()) }
	if documents[name] == nil {
		return nil, fmt.Errorf("there is no schema %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(documents)), ", "))
	}
	document := documents[name]()
	document.Schema, document.Title = "https://json-schema.org/draft/2020-12/schema", name
	return document.MarshalJSON()
}

func infer[T any]() *schema {
	var statuses []any
	for _, status := range envelope.Statuses {
		statuses = append(statuses, string(status))
	}
	inferred, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*schema{
		reflect.TypeFor[jsontext.Value]():    {},
		reflect.TypeFor[time.Time]():         {Type: "string", Format: "date-time"},
		reflect.TypeFor[envelope.Time]():     {Type: "string", Format: "date-time"},
		reflect.TypeFor[envelope.ID]():       {Type: "string", Format: "uuid"},
		reflect.TypeFor[envelope.Revision](): {Type: "integer", Minimum: new(0.0)},
		reflect.TypeFor[envelope.Status]():   {Type: "string", Enum: statuses},
		reflect.TypeFor[envelope.OccurrenceKind](): {Type: "string", Enum: []any{
			string(envelope.Application), string(envelope.Schedule), string(envelope.Startup), string(envelope.Shutdown),
		}},
	}})
	if err != nil {
		panic(err) // the wire types are fixed, and a test infers them all
	}
	return inferred
}

// input adds what decoding asks of a record beyond its Go type.
func input(object *schema) *schema {
	for name, member := range object.Properties {
		switch name {
		case "account_id", "stream", "idempotency_key", "occurrence_id", "namespace":
			member.MinLength, member.MaxLength = new(1), new(envelope.MaxNameBytes)
		case "turn_id", "actor", "correlation_id", "trigger_id":
			member.MaxLength = new(envelope.MaxLabelBytes)
		}
		if !slices.Contains(object.Required, name) {
			decision.AllowNull(member)
		}
	}
	return object
}

func ref(name string) *schema { return &schema{Ref: "#/$defs/" + name} }

func listOf(item *schema) *schema {
	return &schema{Type: "array", Items: item, MinItems: new(1), MaxItems: new(envelope.MaxCommands)}
}

// merged is an object with the members of all the parts, but for those that are left out.
func merged(leftOut []string, parts ...*schema) *schema {
	all := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: &schema{Not: new(schema)}}
	for _, part := range parts {
		part = part.CloneSchemas()
		maps.Copy(all.Properties, part.Properties)
		all.Required, all.AllOf = append(all.Required, part.Required...), append(all.AllOf, part.AllOf...)
	}
	for _, name := range leftOut {
		delete(all.Properties, name)
	}
	all.Required = slices.DeleteFunc(all.Required, func(name string) bool { return slices.Contains(leftOut, name) })
	return all
}

func when(member string, is any) *schema {
	return &schema{Properties: map[string]*schema{member: {Const: &is}}, Required: []string{member}}
}

// typed ties each type to its payload, which it adds to definitions.
func typed(types []*decision.Type, definitions map[string]*schema) *schema {
	names := &schema{Enum: []any{}}
	tie := &schema{Properties: map[string]*schema{"type": names}}
	for _, t := range types {
		payload := t.Schema()
		then := &schema{Properties: map[string]*schema{"payload": ref(t.Name)}}
		if len(payload.Required) > 0 {
			then.Required = []string{"payload"}
		} else {
			decision.AllowNull(payload)
		}
		definitions[t.Name], names.Enum = payload, append(names.Enum, t.Name)
		tie.AllOf = append(tie.AllOf, &schema{If: when("type", t.Name), Then: then})
	}
	return tie
}

// commandRecord has the three spellings of a record, and the two of a turn's batch.
func commandRecord(types []*decision.Type) *schema {
	definitions := map[string]*schema{}
	definitions["typed"] = typed(types, definitions)
	turn, batch, command := input(infer[envelope.Turn]()), input(infer[envelope.Batch]()), input(infer[envelope.Command]())
	command.AllOf = []*schema{ref("typed")}
	batch.Properties["commands"] = listOf(ref("command"))
	turn.Properties["batches"] = listOf(&schema{AnyOf: []*schema{merged(nil, batch), merged([]string{"commands"}, batch, command)}})
	turn.Required = []string{"batches"}
	definitions["command"] = command
	return &schema{Defs: definitions, AnyOf: []*schema{
		merged([]string{"batches", "commands"}, turn, batch, command), merged([]string{"batches"}, turn, batch), merged(nil, turn),
	}}
}

func occurrenceRecord(types []*decision.Type) *schema {
	record := input(infer[envelope.Occurrence]())
	record.Defs = map[string]*schema{}
	record.AllOf = []*schema{typed(types, record.Defs)}
	return record
}

// output lets later releases add members, at any depth.
func output(s *schema) *schema {
	if s == nil {
		return nil
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil {
		s.AdditionalProperties = nil
	}
	for _, member := range s.Properties {
		output(member)
	}
	output(s.Items)
	return s
}

func resultRecord() *schema {
	result := output(infer[envelope.Result]())
	result.Required, result.AnyOf = nil, []*schema{{Required: []string{"outcomes"}}, {Required: result.Required}} // a command's, or an occurrence's
	return result
}

// eventRecord says nothing of older versions' payloads.
func eventRecord(types []*decision.EventType) *schema {
	event := output(infer[envelope.Event]())
	event.Properties["causation"].Items.Required = []string{"type"}
	event.Defs = map[string]*schema{}
	for _, t := range types {
		event.Defs[t.Name] = output(t.Schema())
		event.AllOf = append(event.AllOf, &schema{
			If:   &schema{AllOf: []*schema{when("type", t.Name), when("version", t.Version)}},
			Then: &schema{Properties: map[string]*schema{"payload": ref(t.Name)}},
		})
	}
	return event
}
