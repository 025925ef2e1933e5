// Package store wraps the database in which the reference receiver keeps its inbox and the reference sender its
// outbox: SQLite or PostgreSQL.
//
// It works on the application's own connection pool and imports no driver, so an event and the application's data
// can change in one transaction. Package connect opens a pool with suitable settings.
package store

import (
	"context"
	"database/sql"
	"fmt"
)

// Dialect names the kind of database behind a pool.
type Dialect string

// The supported databases. Both take $1, $2, … as placeholders.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgres"
)

// DB is a connection pool and its dialect.
type DB struct {
	*sql.DB
	Dialect Dialect

	// writer queues this process's SQLite transactions. SQLite's own waiting is by sleep and retry,
	// which is slow and can starve a writer.
	writer chan struct{}
}

// New wraps the application's pool. A SQLite pool needs WAL mode, synchronous=FULL, a busy timeout and immediate
// transactions.
func New(pool *sql.DB, dialect Dialect) *DB {
	return &DB{DB: pool, Dialect: dialect, writer: make(chan struct{}, 1)}
}

// Write runs work in a transaction, and commits unless work fails or panics.
// SQLite has one writer at a time, so work must be brief and must not call Write.
func (db *DB) Write(ctx context.Context, work func(*sql.Tx) error) error {
	if db.Dialect == SQLite {
		select {
		case db.writer <- struct{}{}:
			defer func() { <-db.writer }()
		case <-ctx.Done():
			return fmt.Errorf("waiting to write: %w", ctx.Err())
		}
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("starting a transaction: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("committing: %w", err)
	}
	return nil
}
