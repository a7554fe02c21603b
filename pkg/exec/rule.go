package exec

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

const maxCatchUp = 1000 // due times in one step

func ruleID(name string) envelope.ID { return envelope.Derive("rule", name) }

// ruleGuard is a row that can be guarded while the rule's own does not exist yet.
func ruleGuard(name string) Name { return Name{Name: "rule/" + name, Internal: true} }

func needsRule(q *query, name string) {
	q.stream(ruleGuard(name))
	q.Held, q.Vocabulary = append(q.Held, ruleID(name)), true
}

// runRule raises an occurrence for each due time in (cursor, now], and moves the cursor in the same
// commit. A new rule starts from now.
func (d *draft) runRule(name string) {
	now := d.bundle.At
	d.stream(ruleGuard(name)).changed = true
	row := d.readHeld(ruleID(name))
	if row == nil {
		row = &Held{ID: ruleID(name), Kind: Rule, Home: homeOf("", name), Key: name, Since: now}
	}
	trigger := d.config.Catalog.Triggers[name]
	if trigger.Next == nil {
		if _, elsewhere := d.vocabulary[decision.Term{Type: decision.TriggerTerm + name}]; elsewhere {
			row.Due = now.Add(freeRetry)
			d.putHeld(*row)
		} else {
			d.setHeld(row.ID, nil) // no running instance has the rule any more
		}
		return
	}

	if oldest := now.Add(-trigger.MaxAge - time.Millisecond); trigger.MaxAge > 0 && row.Since.Before(oldest) {
		row.Since = oldest
	}
	row.Due = trigger.Next(row.Since)
	for range maxCatchUp {
		if row.Due.IsZero() || row.Due.After(now) {
			break
		}
		id := envelope.Derive("due time", name, string(envelope.At(row.Due)))
		raised, err := d.Raise(trigger, id, now, row.Due)
		if err != nil {
			row.Due = now.Add(maxBackoff)
			d.config.Log.Error("a clock rule cannot fire", "rule", name, "error", err)
			break
		}
		d.putHeld(*raised)
		row.Since, row.Due = row.Due, trigger.Next(row.Due)
	}
	d.putHeld(*row)
}

// Raise returns a trigger's occurrence as a row that is due.
func (e *Executor) Raise(trigger decision.Trigger, id envelope.ID, now, due time.Time) (*Held, error) {
	t, err := e.config.Catalog.OccurrenceOf(trigger.Handler)
	if err != nil {
		return nil, err
	}
	payload, err := decision.Encode(trigger.Handler)
	if err != nil {
		return nil, err
	}
	value, err := json.Marshal(envelope.Occurrence{
		ID: id.String(), Type: t.Name, Payload: payload, Kind: trigger.Kind, TriggerID: trigger.Name, RecordedAt: now, DueAt: due.UTC(),
	})
	return &Held{
		ID: id, Kind: Occurring, Home: homeOf("", trigger.Name), Account: e.config.Namespaces.Account(trigger.Namespace),
		Key: id.String(), Type: t.Name, Since: now, Due: due, Record: envelope.Record{Value: value},
	}, err
}
