package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A Projection is tables of a domain's own, in the deployment's schema, that change in the same
// commit as the events that they show. It is a part of a domain. Without Apply it only declares
// tables, for transactional commands.
type Projection struct {
	Name string
	// Migrations are SQL, each run once, in order. Only ever add to the end.
	Migrations []string
	// Apply gets a bundle's events, of every domain, each stream's in order. Write them with a few
	// statements, not one each. If it fails, the command to blame is found and parked.
	Apply func(ctx context.Context, tx pgx.Tx, events []Event) error
	// Reset is SQL that removes all that Apply wrote, before a rebuild.
	Reset string
}

// An Event is an event as a projection gets it.
type Event struct {
	ID              envelope.ID
	Account, Stream string
	Revision        int64
	Index           int32
	At              time.Time
	Type            string
	// Value has the type that the domain declares, upcast if need be. Switch on it.
	Value decision.Value
}

// ProjectionName returns the name, which in a catalog starts with the domain's.
func (p Projection) ProjectionName() string { return p.Name }

// AddTo implements domain.Part.
func (p Projection) AddTo(d domain.Domain) {
	if p.Name == "" || p.Apply != nil && p.Reset == "" {
		d.Errors = append(d.Errors, fmt.Errorf("a projection of %s needs a Name and, with Apply, a Reset", d.Name))
	}
	p.Name = d.Name + "." + p.Name
	d.Projections = append(d.Projections, p)
}

func (s *Store) projection(name string) (Projection, bool) {
	for _, declared := range s.catalog.Projections {
		if p := declared.(Projection); p.Name == name && p.Apply != nil {
			return p, true
		}
	}
	return Projection{}, false
}

// Bundles share one lock, and each step of a rebuild takes it alone. So a bundle applies exactly
// those of its events that the rebuild has passed, and the rebuild finds the others in the table.
const (
	shareProjections = `SELECT pg_advisory_xact_lock_shared(hashtextextended($1, 0))`
	lockProjections  = `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`

	listProjections = `SELECT name, complete, stale, stream_id, revision, index FROM @.projections ORDER BY name`
	addProjection   = `INSERT INTO @.projections (name, complete) SELECT $1, NOT EXISTS (SELECT FROM @.events) ON CONFLICT DO NOTHING`
	staleProjection = `UPDATE @.projections SET stale = true WHERE name = $1`
	moveProjection  = `UPDATE @.projections SET stale = false, complete = $2, stream_id = $3, revision = $4, index = $5 WHERE name = $1`

	eventsAfter = `SELECT ` + eventColumns + `, s.account_id, s.name FROM (
		SELECT * FROM @.events WHERE (stream_id, revision, index) > ($1, $2, $3) ORDER BY stream_id, revision, index LIMIT $4) e,
		LATERAL (SELECT * FROM @.streams WHERE id = e.stream_id LIMIT 1) s ORDER BY e.stream_id, e.revision, e.index`

	rebuildStep = 5000 // events
)

// progress is how far a projection has been built.
type progress struct {
	name            string
	complete, stale bool
	last            exec.Event
}

func (p *progress) passed(e *exec.Event) bool {
	return !p.stale && (p.complete ||
		cmp.Or(cmp.Compare(e.StreamID, p.last.StreamID), cmp.Compare(e.Revision, p.last.Revision), cmp.Compare(e.Index, p.last.Index)) <= 0)
}

func scanProgress(row pgx.CollectableRow) (p progress, err error) {
	err = row.Scan(&p.name, &p.complete, &p.stale, &p.last.StreamID, &p.last.Revision, &p.last.Index)
	return p, err
}

func (s *Store) projectionsLock() string { return applicationName(s.name) + " projections" }

func (b *batch) readProjections(into *[]progress, lock string) {
	*into = nil
	b.add(lock, b.store.projectionsLock())
	collect(b, into, scanProgress, listProjections)
}

func (t *tx) shareProjections(b *batch) {
	if !t.sharing {
		t.sharing = true
		b.readProjections(&t.projections, shareProjections)
	}
}

// project applies a bundle's events, with their streams locked.
func (t *tx) project(ctx context.Context, bundle *exec.CommitBundle) error {
	if len(bundle.Events) == 0 {
		return nil
	}
	for _, built := range t.projections {
		p, known := t.store.projection(built.name)
		if !known && !built.stale {
			// This instance is older or newer than the projection, which is about to miss events.
			b := t.newBatch()
			b.add(staleProjection, built.name)
			if err := b.send(ctx, t.conn); err != nil {
				return err
			}
		}
		if !known {
			continue
		}
		events := slices.DeleteFunc(slices.Clone(bundle.Events), func(e exec.Event) bool { return !built.passed(&e) })
		if err := t.applyProjection(ctx, p, events); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) applyProjection(ctx context.Context, p Projection, stored []exec.Event) error {
	if len(stored) == 0 {
		return nil
	}
	return t.runProjection(ctx, p, func(ctx context.Context, tx pgx.Tx) error {
		events := make([]Event, len(stored))
		for i, e := range stored {
			value, err := t.store.catalog.DecodeEvent(e.Type, e.Version, e.Payload)
			if err != nil {
				return err
			}
			events[i] = Event{e.ID, e.Key.Account, e.Stream, e.Revision, e.Index, e.At, e.Type, value}
		}
		return p.Apply(ctx, tx, events)
	})
}

func (t *tx) runProjection(ctx context.Context, p Projection, run func(context.Context, pgx.Tx) error) error {
	verdict, err := t.lend(ctx, func(lent *lentTx) (err error) {
		var frame *decision.Frame
		lent.frame, frame = decision.Enter(ctx, nil)
		defer func() { err = cmp.Or(frame.Leave(), err) }()
		defer decision.Recover(&err)
		return run(lent.frame, lent)
	})
	if err == nil && verdict != nil {
		return fmt.Errorf("%w: projection %s: %w", exec.ErrUnstorable, p.Name, verdict)
	}
	return err
}

// Rebuild empties a projection and builds it again from history, while commands keep flowing. If it
// is interrupted, a running processor finishes it.
func (s *Store) Rebuild(ctx context.Context, name string, by Operator) error {
	if _, known := s.projection(name); !known {
		return fmt.Errorf("this binary has no projection %q; it has %q", name, column(s.catalog.Projections, decision.Projection.ProjectionName))
	}
	if err := s.transact(ctx, func(b *batch) {
		b.readProjections(new([]progress), lockProjections)
		b.expect(1, fmt.Errorf("projection %s has not been migrated: %w", name, ErrNotFound), staleProjection, name)
		b.record(by, "projections rebuild", name)
	}); err != nil {
		return err
	}
	return s.CatchUp(ctx)
}

// CatchUp builds every projection that is new or has missed events, and returns when all are complete.
func (s *Store) CatchUp(ctx context.Context) error {
	if len(s.catalog.Projections) == 0 {
		return nil
	}
	projections, err := query(ctx, s, scanProgress, listProjections)
	for _, built := range projections {
		p, known := s.projection(built.name)
		for done := !known || built.complete && !built.stale; !done && err == nil; {
			done, err = s.buildStep(ctx, p)
		}
	}
	return err
}

func (s *Store) buildStep(ctx context.Context, p Projection) (done bool, err error) {
	t, err := s.begin(ctx, waitForever)
	if err != nil {
		return false, err
	}
	defer t.Rollback()
	b := t.newBatch()
	b.readProjections(&t.projections, lockProjections)
	if err := b.send(ctx, t.conn); err != nil {
		return false, err
	}
	at := slices.IndexFunc(t.projections, func(built progress) bool { return built.name == p.Name && (built.stale || !built.complete) })
	if at < 0 {
		return true, nil
	}
	last := t.projections[at].last
	if t.projections[at].stale {
		last = exec.Event{}
		if err := t.runProjection(ctx, p, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, p.Reset)
			return err
		}); err != nil {
			return false, err
		}
	}

	var events []exec.Event
	b = t.newBatch()
	collect(b, &events, func(row pgx.CollectableRow) (e exec.Event, err error) {
		err = row.Scan(append(eventFields(&e), &e.Key.Account, &e.Stream)...)
		e.At = e.At.UTC()
		return e, err
	}, eventsAfter, last.StreamID, last.Revision, last.Index, rebuildStep)
	if err := b.send(ctx, t.conn); err != nil {
		return false, err
	}
	if err := t.applyProjection(ctx, p, events); err != nil {
		return false, err
	}
	if err := t.checkDeferred(ctx); err != nil {
		return false, err
	}
	if done = len(events) < rebuildStep; !done {
		last = events[len(events)-1]
	}
	b = t.newBatch()
	b.add(moveProjection, p.Name, done, last.StreamID, last.Revision, last.Index)
	b.Queue("COMMIT")
	return done, b.send(ctx, t.conn)
}
