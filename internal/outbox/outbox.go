// Package outbox holds the SQL and the migrations of the reference sender, which validates what goes in.
package outbox

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
	"github.com/webhook-conform/conform/reference/store"
)

// Outbox is the reference sender's tables.
type Outbox struct {
	db       *store.DB
	pipeline Pipeline
}

// Pipeline runs PostgreSQL statements as one transaction, in one round trip. database/sql has no way to do that,
// and this package imports no driver, so the caller supplies it.
type Pipeline func(ctx context.Context, db *store.DB, statements ...Statement) error

// Statement is a step of a Pipeline. Scan, if set, is called for each row that comes back.
type Statement struct {
	SQL  string
	Args []any
	Scan func(Row) error
}

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

//go:embed migrations
var migrations embed.FS

// Open creates or upgrades the sender's tables. Several processes may call it at once.
func Open(ctx context.Context, db *store.DB, pipeline Pipeline) (*Outbox, error) {
	if err := tables.Migrate(ctx, db, "outbox", migrations); err != nil {
		return nil, err
	}
	return &Outbox{db, pipeline}, nil
}

// Channel is the PostgreSQL channel on which an endpoint's Seq is announced when it has new work.
// A "!" before it says that the endpoint itself may have changed.
const Channel = "conform_outbox"

// Scope limits an operation to one tenant, or to none. The zero Scope is the tenant whose name is empty.
type Scope struct {
	Tenant string
	All    bool
}

// Covers reports whether the scope includes a tenant.
func (s Scope) Covers(tenant string) bool { return s.All || s.Tenant == tenant }

// pick chooses between the two spellings of a statement.
func (o *Outbox) pick(postgres, sqlite string) string {
	if o.db.Dialect == store.PostgreSQL {
		return postgres
	}
	return sqlite
}

// pinPlans makes PostgreSQL walk the indexes whatever its statistics say. A queue goes from empty to a million rows
// faster than it is analysed, and a plan that suits the one is ruinous for the other.
const pinPlans = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

// write runs a transaction with pinned plans.
func (o *Outbox) write(ctx context.Context, work func(*sql.Tx) error) error {
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		if o.db.Dialect == store.PostgreSQL {
			if _, err := tx.ExecContext(ctx, pinPlans); err != nil {
				return err
			}
		}
		return work(tx)
	})
}

// query is eachRow with pinned plans. It does not take SQLite's write lock.
func (o *Outbox) query(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	if o.db.Dialect == store.SQLite {
		return eachRow(ctx, o.db, scan, query, args...)
	}
	return o.write(ctx, func(tx *sql.Tx) error { return eachRow(ctx, tx, scan, query, args...) })
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// eachRow runs a query and calls scan for each row.
func eachRow(ctx context.Context, q querier, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	return drainRows(rows, scan)
}

func drainRows(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return errors.Join(rows.Err(), rows.Close())
}

// appendTo scans rows of one column.
func appendTo[T any](list *[]T) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		*list = append(*list, value)
		return err
	}
}

// parameters holds statement parameters whose SQL is put together piece by piece.
type parameters []any

func (p *parameters) add(value any) string {
	*p = append(*p, value)
	return fmt.Sprintf("$%d", len(*p))
}

// within is the condition that keeps a query on the endpoints e to a scope.
func (p *parameters) within(scope Scope) string {
	if scope.All {
		return "TRUE"
	}
	return "e.tenant = " + p.add(scope.Tenant)
}

// microsOf and instant convert between time.Time and a column. The zero time is 0.
func microsOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

type instant time.Time

func (i *instant) Scan(value any) error {
	micros, ok := value.(int64)
	if !ok && value != nil {
		return fmt.Errorf("a time is stored as %T", value)
	}
	*i = instant{}
	if micros != 0 {
		*i = instant(time.UnixMicro(micros).UTC())
	}
	return nil
}

// announce tells the dispatchers of other processes, when tx commits, that an endpoint has changed.
func (o *Outbox) announce(ctx context.Context, tx *sql.Tx, endpoint int64) error {
	if o.db.Dialect != store.PostgreSQL {
		return nil
	}
	_, err := tx.ExecContext(ctx, `SELECT pg_notify($1, '!' || $2::bigint)`, Channel, endpoint)
	return err
}

func (o *Outbox) exec(ctx context.Context, statement string, args ...any) error {
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}
