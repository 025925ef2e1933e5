// Package inbox holds the SQL and the migrations of the reference receiver.
package inbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"embed"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
	"github.com/webhook-conform/conform/reference/store"
)

// State says where a received event stands.
type State string

// The states of a received event.
const (
	Pending State = "pending" // waiting, running, or to be retried
	Done    State = "done"    // handled; its body is no longer kept
	Ignored State = "ignored" // no handler takes its type or version
	Failed  State = "failed"  // out of attempts; kept until it is redriven
)

// Event is one received event.
type Event struct {
	ID, Type, Version string
	ObjectID          string
	// ObjectVersion orders the events about an object that have the same ObjectClock, such as "version" or "time".
	// Without a clock there is no order.
	ObjectVersion int64
	ObjectClock   string
	ContentType   string
	Body          []byte
	// Fingerprint, if set, is a second identity: an event that shares it with a stored one is a duplicate.
	// It is not read back.
	Fingerprint string
}

// Row is a stored event and its progress.
type Row struct {
	Event
	State      State
	Attempts   int
	LastError  string
	ReceivedAt time.Time
	// Size is that of the stored body, in bytes.
	Size int64

	seq, lease int64
}

// Inbox holds the events of one source. Sources share tables, and nothing else.
type Inbox struct {
	db     *store.DB
	source string
}

//go:embed migrations
var migrations embed.FS

// Migrate creates or upgrades the receiver's tables. Several processes may call it at once.
func Migrate(ctx context.Context, db *store.DB) error {
	return tables.Migrate(ctx, db, "inbox", migrations)
}

// Of returns the inbox of a source, such as "stripe".
func Of(db *store.DB, source string) Inbox { return Inbox{db, source} }

// Sources returns the sources that have events.
func Sources(ctx context.Context, db *store.DB) ([]string, error) {
	rows, err := db.QueryContext(ctx, `SELECT DISTINCT source FROM conform_inbox ORDER BY source`)
	if err != nil {
		return nil, fmt.Errorf("listing the inbox's sources: %w", err)
	}
	defer rows.Close()
	var sources []string
	for rows.Next() {
		var source string
		if err := rows.Scan(&source); err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, rows.Err()
}

// key digests parts under the source, so that text of any length and content fits an index.
func (in Inbox) key(parts ...string) []byte {
	var framed []byte
	for _, part := range append([]string{in.source}, parts...) {
		framed = append(binary.AppendUvarint(framed, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(framed)
	return sum[:]
}

// insertRows bounds a PostgreSQL insert, and so the number of statements that a driver has to cache.
const insertRows = 64

// Add stores the events that are not stored already. When it returns nil, every one of them is durable.
// After an error some may be stored; adding them again is harmless.
func (in Inbox) Add(ctx context.Context, events []Event) error {
	now := time.Now().UnixMilli()
	rows := make([][]any, len(events))
	for i, e := range events {
		var replayKey any
		if e.Fingerprint != "" {
			replayKey = in.key(e.Fingerprint)
		}
		body := e.Body
		if body == nil {
			body = []byte{} // nil would be NULL
		}
		rows[i] = []any{in.key(e.ID), replayKey, in.source, []byte(e.ID), []byte(e.Type), []byte(e.Version),
			[]byte(e.ObjectID), e.ObjectVersion, e.ObjectClock, []byte(e.ContentType), body, string(Pending), now, now}
	}
	insert := in.insertInTransaction
	if in.db.Dialect == store.PostgreSQL {
		insert = in.insertInStatements
	}
	if err := insert(ctx, rows); err != nil {
		return fmt.Errorf("adding to the inbox: %w", err)
	}
	return nil
}

// insertInTransaction suits SQLite, where a commit is dear and a statement is cheap.
func (in Inbox) insertInTransaction(ctx context.Context, rows [][]any) error {
	return in.db.Write(ctx, func(tx *sql.Tx) error {
		statement, err := tx.PrepareContext(ctx, insertSQL(1))
		if err != nil {
			return err
		}
		defer statement.Close()
		for _, row := range rows {
			// The transaction watches ctx already; the driver would start a goroutine for each row to do so again.
			if _, err := statement.ExecContext(context.WithoutCancel(ctx), row...); err != nil {
				return err
			}
		}
		return nil
	})
}

// insertInStatements suits PostgreSQL, where each statement is a round trip.
func (in Inbox) insertInStatements(ctx context.Context, rows [][]any) error {
	// Replicas that insert the same events take their locks in the same order.
	slices.SortStableFunc(rows, func(a, b []any) int { return bytes.Compare(a[0].([]byte), b[0].([]byte)) })
	for chunk := range slices.Chunk(rows, insertRows) {
		if _, err := in.db.ExecContext(ctx, insertSQL(len(chunk)), slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

func insertSQL(rows int) string {
	const columns = 14
	tuples := make([]string, rows)
	for i := range tuples {
		tuples[i] = "(" + placeholders(i*columns+1, columns) + ")"
	}
	return `INSERT INTO conform_inbox (event_key, replay_key, source, event_id, event_type, event_version,
		object_id, object_version, object_clock, content_type, body, state, received_at, due_at)
		VALUES ` + strings.Join(tuples, ",") + ` ON CONFLICT DO NOTHING`
}

func placeholders(first, count int) string {
	var list []byte
	for i := range count {
		list = strconv.AppendInt(append(list, ",$"...), int64(first+i), 10)
	}
	return string(list[1:])
}

const rowColumns = `seq, lease, event_id, event_type, event_version, object_id, object_version, object_clock, content_type,
	state, attempts, last_error, received_at, length(body)`

// scanRows reads rowColumns and then a body.
func scanRows(rows *sql.Rows, err error) ([]Row, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []Row
	for rows.Next() {
		var r Row
		var received int64
		if err := rows.Scan(&r.seq, &r.lease, &r.ID, &r.Type, &r.Version, &r.ObjectID, &r.ObjectVersion, &r.ObjectClock,
			&r.ContentType, &r.State, &r.Attempts, &r.LastError, &received, &r.Size, &r.Body); err != nil {
			return nil, err
		}
		r.ReceivedAt = time.UnixMilli(received)
		found = append(found, r)
	}
	return found, rows.Err()
}

// List returns the latest events in a state, newest first, without their bodies.
func (in Inbox) List(ctx context.Context, state State, limit int) ([]Row, error) {
	found, err := scanRows(in.db.QueryContext(ctx, `SELECT `+rowColumns+`, NULL FROM conform_inbox
		WHERE source = $1 AND state = $2 ORDER BY due_at DESC, seq DESC LIMIT $3`, in.source, string(state), limit))
	if err != nil {
		return nil, fmt.Errorf("listing %s events: %w", state, err)
	}
	return found, nil
}

// Count returns the number of events in a state.
func (in Inbox) Count(ctx context.Context, state State) (int64, error) {
	var count int64
	err := in.db.QueryRowContext(ctx, `SELECT count(*) FROM conform_inbox WHERE source = $1 AND state = $2`,
		in.source, string(state)).Scan(&count)
	if err != nil {
		return 0, fmt.Errorf("counting %s events: %w", state, err)
	}
	return count, nil
}

const redriveWhere = `UPDATE conform_inbox SET state = 'pending', attempts = 0, due_at = $1 WHERE `

// Redrive gives a failed or ignored event a fresh set of attempts. It reports whether there was such an event.
func (in Inbox) Redrive(ctx context.Context, id string) (bool, error) {
	changed, err := in.change(ctx, "redriving an event", redriveWhere+`event_key = $2 AND state IN ('failed', 'ignored')`,
		time.Now().UnixMilli(), in.key(id))
	return changed > 0, err
}

// RedriveFailed redrives every failed event, and returns their number.
func (in Inbox) RedriveFailed(ctx context.Context) (int64, error) {
	return in.change(ctx, "redriving failed events", redriveWhere+`source = $2 AND state = 'failed'`, time.Now().UnixMilli(), in.source)
}

// Prune forgets the events that reached a state before a time. It works in short transactions, so intake goes on.
func (in Inbox) Prune(ctx context.Context, state State, before time.Time) error {
	const step = 1000
	for {
		deleted, err := in.change(ctx, "pruning the inbox", `DELETE FROM conform_inbox WHERE state = $2 AND seq `+
			tables.Among(in.db, `SELECT seq FROM conform_inbox WHERE source = $1 AND state = $2 AND due_at < $3 LIMIT $4`),
			in.source, string(state), before.UnixMilli(), step)
		if err != nil || deleted < step {
			return err
		}
	}
}

// change commits one statement, and returns the number of rows that it changed.
func (in Inbox) change(ctx context.Context, doing, statement string, args ...any) (changed int64, err error) {
	err = in.db.Write(ctx, func(tx *sql.Tx) error {
		changed, err = rowsChanged(tx.ExecContext(ctx, statement, args...))
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", doing, err)
	}
	return changed, nil
}

func rowsChanged(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
