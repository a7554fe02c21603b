package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errDenied = errors.New("the database role lacks a privilege")

// IsDenied reports whether Postgres refused a login or a privilege, or has no such database.
func IsDenied(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return errors.Is(err, errDenied) || ok && (strings.HasPrefix(refused.Code, "28") || refused.Code == "42501" || refused.Code == "3D000")
}

// History is only ever added to, so a role that cannot change events is enough.
const missingPrivileges = `SELECT format('%s on %s', privilege, name) FROM (
		SELECT $1 || '.' || name AS name, unnest(privileges) AS privilege FROM (VALUES
			('partitions', '{SELECT,INSERT,UPDATE}'::text[]), ('streams', '{SELECT,INSERT,UPDATE}'), ('journal', '{SELECT,INSERT,DELETE}'),
			('events', '{SELECT,INSERT}'), ('held', '{SELECT,INSERT,UPDATE,DELETE}'), ('dead_letters', '{SELECT,INSERT}'),
			('outbox', '{SELECT,INSERT,DELETE}'), ('relay', '{SELECT,UPDATE}'), ('vocabulary', '{SELECT,INSERT,UPDATE}'),
			('projections', '{SELECT,INSERT,UPDATE}'), ('marks', '{SELECT,INSERT,UPDATE,DELETE}')) t(name, privileges)
	) needed WHERE NOT has_table_privilege(name, privilege)
	UNION ALL SELECT format('USAGE on sequence %s.stream_ids', $1) WHERE NOT has_sequence_privilege($1 || '.stream_ids', 'USAGE')`

// CheckAccess returns an error that names what the role lacks for processing, which would otherwise
// look like an outage.
func (s *Store) CheckAccess(ctx context.Context) error {
	missing, err := query(ctx, s, pgx.RowTo[string], missingPrivileges, s.schema)
	if err == nil && len(missing) > 0 {
		return fmt.Errorf("%w: %s", errDenied, strings.Join(missing, ", "))
	}
	return err
}
