package pgstore

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/envelope"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

const core = "onceward" // the owner of the built-in migrations

func coreMigrations() (steps []string, err error) {
	names, err := fs.Glob(migrationFiles, "migrations/*.sql")
	for _, name := range names {
		step, readErr := migrationFiles.ReadFile(name)
		steps, err = append(steps, string(step)), errors.Join(err, readErr)
	}
	return steps, err
}

// Migrate brings the schema up to date, in one transaction. Instances that start together take
// turns. A schema that is newer is left as it is, so that an older instance can still restart in
// a rolling deploy.
func (s *Store) Migrate(ctx context.Context) error {
	steps, err := coreMigrations()
	if err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, applicationName(s.name)); err != nil {
			return err
		}
		if err := s.createSchema(ctx, tx); err != nil {
			return err
		}
		if err := s.migrate(ctx, tx, core, column(steps, s.sql)); err != nil {
			return err
		}
		return s.migrateUsersTables(ctx, tx)
	})
}

// createSchema looks first, since IF NOT EXISTS needs the right to create even when there is nothing to do.
func (s *Store) createSchema(ctx context.Context, tx pgx.Tx) error {
	var hasSchema, hasTable bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'onceward_migrations')`, s.name).Scan(&hasSchema, &hasTable); err != nil || hasTable {
		return err
	}
	if !hasSchema {
		if _, err := tx.Exec(ctx, "CREATE SCHEMA "+s.schema); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, s.sql(`CREATE TABLE @.onceward_migrations (
		owner text, version int, checksum uuid NOT NULL, applied_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (owner, version))`))
	return err
}

func (s *Store) migrateUsersTables(ctx context.Context, tx pgx.Tx) error {
	if len(s.catalog.Projections) == 0 {
		return nil
	}
	if _, err := tx.Exec(ctx, lockProjections, s.projectionsLock()); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, s.useSchema()); err != nil {
		return err
	}
	for _, declared := range s.catalog.Projections {
		p := declared.(Projection)
		if err := s.migrate(ctx, tx, p.Name, p.Migrations); err != nil {
			return err
		}
		if p.Apply == nil {
			continue
		}
		if _, err := tx.Exec(ctx, s.sql(addProjection), p.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) migrate(ctx context.Context, tx pgx.Tx, owner string, steps []string) error {
	rows, _ := tx.Query(ctx, s.sql(`SELECT checksum::text FROM @.onceward_migrations WHERE owner = $1 ORDER BY version`), owner)
	applied, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for version := 1; version <= len(steps); version++ {
		checksum := envelope.Derive("migration", strings.Fields(steps[version-1])...).String()
		// The built-in ones name the schema, which a restore may have renamed.
		if version <= len(applied) && owner != core && applied[version-1] != checksum {
			return fmt.Errorf("migration %d of %s has changed since it ran; put it back, and add the change as a new one", version, owner)
		} else if version <= len(applied) {
			continue
		}
		if _, err := tx.Exec(ctx, steps[version-1]); err != nil {
			return fmt.Errorf("migration %d of %s: %w", version, owner, err)
		}
		if _, err := tx.Exec(ctx, s.sql(`INSERT INTO @.onceward_migrations (owner, version, checksum) VALUES ($1, $2, $3)`), owner, version, checksum); err != nil {
			return err
		}
	}
	return nil
}

// CheckExists returns an error that says so if the database has no deployment of this name.
func (s *Store) CheckExists(ctx context.Context) error {
	var exists bool
	if err := s.pool.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, s.schema+".journal").Scan(&exists); err != nil || exists {
		return err
	}
	return fmt.Errorf("this database has no deployment named %s; check --name and --database-url, or run migrate", s.name)
}
