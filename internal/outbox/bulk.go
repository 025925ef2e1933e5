package outbox

import (
	"context"
	"database/sql"

	"github.com/webhook-conform/conform/reference/store"
)

// bulk is one statement for many rows. PostgreSQL is slow by the round trip, so it gets one call whose parameters
// are arrays. SQLite is in this process, so it gets a plain statement, prepared once and run for each row.
type bulk struct{ postgres, sqlite string }

// bulkColumn is one parameter of a bulk statement.
type bulkColumn struct {
	whole any
	at    func(row int) any
}

func columnOf[R, V any](rows []R, value func(*R) V) bulkColumn {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = value(&rows[i])
	}
	return bulkColumn{values, func(row int) any { return values[row] }}
}

func constantOf(value int64) bulkColumn { return bulkColumn{value, func(int) any { return value }} }

// bulkQuery runs a bulk statement over count rows, and calls scan for each row that comes back.
func (o *Outbox) bulkQuery(ctx context.Context, tx *sql.Tx, b bulk, count int, scan func(*sql.Rows) error, columns ...bulkColumn) error {
	if o.db.Dialect == store.PostgreSQL {
		return eachRow(ctx, tx, scan, b.postgres, wholeColumns(columns)...)
	}
	return rowByRow(ctx, tx, b.sqlite, count, columns, func(ctx context.Context, stmt *sql.Stmt, args []any) error {
		rows, err := stmt.QueryContext(ctx, args...)
		if err != nil {
			return err
		}
		return drainRows(rows, scan)
	})
}

// bulkExec runs a bulk statement over count rows.
func (o *Outbox) bulkExec(ctx context.Context, tx *sql.Tx, b bulk, count int, columns ...bulkColumn) error {
	if count == 0 {
		return nil
	}
	if o.db.Dialect == store.PostgreSQL {
		_, err := tx.ExecContext(ctx, b.postgres, wholeColumns(columns)...)
		return err
	}
	return rowByRow(ctx, tx, b.sqlite, count, columns, func(ctx context.Context, stmt *sql.Stmt, args []any) error {
		_, err := stmt.ExecContext(ctx, args...)
		return err
	})
}

// bulkUpdate runs a bulk statement whose first column is an id, and reports each id whose row changed.
// The PostgreSQL statement returns those ids.
func (o *Outbox) bulkUpdate(ctx context.Context, tx *sql.Tx, b bulk, count int, changed func(id int64), columns ...bulkColumn) error {
	if o.db.Dialect == store.PostgreSQL {
		return o.bulkQuery(ctx, tx, b, count, func(rows *sql.Rows) error {
			var id int64
			err := rows.Scan(&id)
			changed(id)
			return err
		}, columns...)
	}
	return rowByRow(ctx, tx, b.sqlite, count, columns, func(ctx context.Context, stmt *sql.Stmt, args []any) error {
		result, err := stmt.ExecContext(ctx, args...)
		if err != nil {
			return err
		}
		affected, err := result.RowsAffected()
		if affected > 0 {
			changed(args[0].(int64))
		}
		return err
	})
}

func wholeColumns(columns []bulkColumn) []any {
	args := make([]any, len(columns))
	for i, column := range columns {
		args[i] = column.whole
	}
	return args
}

func rowByRow(ctx context.Context, tx *sql.Tx, statement string, count int, columns []bulkColumn, run func(context.Context, *sql.Stmt, []any) error) error {
	// The driver starts a goroutine for each call that can be cancelled. The transaction as a whole still can be.
	ctx = context.WithoutCancel(ctx)
	stmt, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer stmt.Close()
	args := make([]any, len(columns))
	for row := range count {
		for i, column := range columns {
			args[i] = column.at(row)
		}
		if err := run(ctx, stmt, args); err != nil {
			return err
		}
	}
	return nil
}
