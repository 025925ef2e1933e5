package sender

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/store"
)

// withPgx lends one of the pool's connections, for what database/sql cannot do.
func withPgx(ctx context.Context, db *store.DB, use func(*pgx.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = errors.New("a PostgreSQL pool must use the driver github.com/jackc/pgx/v5/stdlib")
	_ = conn.Raw(func(raw any) error {
		if wrapper, ok := raw.(interface{ Conn() *pgx.Conn }); ok {
			if err = use(wrapper.Conn()); wrapper.Conn().IsClosed() {
				return driver.ErrBadConn // so that the pool drops it
			}
		}
		return nil
	})
	return err
}

func pipeline(ctx context.Context, db *store.DB, statements ...outbox.Statement) error {
	var batch pgx.Batch
	for _, statement := range statements {
		batch.Queue(statement.SQL, statement.Args...).Query(func(rows pgx.Rows) error {
			for statement.Scan != nil && rows.Next() {
				if err := statement.Scan(rows); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return withPgx(ctx, db, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}
