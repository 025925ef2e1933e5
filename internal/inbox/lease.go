package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
)

// ErrLeaseLost means that another worker has claimed the event since. The transaction must be rolled back.
var ErrLeaseLost = errors.New("another worker has taken the event over")

// NextDue returns when the next pending event may be claimed, or false if none is pending. It takes no write lock.
func (in Inbox) NextDue(ctx context.Context) (time.Time, bool, error) {
	var due sql.NullInt64
	err := in.db.QueryRowContext(ctx, `SELECT min(due_at) FROM conform_inbox WHERE source = $1 AND state = 'pending'`, in.source).Scan(&due)
	if err != nil {
		return time.Time{}, false, fmt.Errorf("looking for due events: %w", err)
	}
	return time.UnixMilli(due.Int64), due.Valid, nil
}

// Claim leases up to limit due events. The attempt is counted now, so that an event which kills its worker
// still runs out of attempts. A large body is left for [Inbox.Body].
func (in Inbox) Claim(ctx context.Context, limit int, lease time.Duration) (claimed []Row, err error) {
	err = in.db.Write(ctx, func(tx *sql.Tx) error {
		now := time.Now()
		claimed, err = scanRows(tx.QueryContext(ctx, `UPDATE conform_inbox SET attempts = attempts + 1, lease = lease + 1, due_at = $4
			WHERE seq `+tables.Among(in.db, `SELECT seq FROM conform_inbox WHERE source = $1 AND state = 'pending' AND due_at <= $2
				ORDER BY due_at, seq LIMIT $3`+tables.SkipLocked(in.db))+`
			RETURNING `+rowColumns+`, `+tables.IfSmall("body"),
			in.source, now.UnixMilli(), limit, now.Add(lease).UnixMilli()))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("claiming events: %w", err)
	}
	return claimed, nil
}

// Body returns the body of a claimed event.
func (in Inbox) Body(ctx context.Context, row *Row) (body []byte, err error) {
	err = in.db.QueryRowContext(ctx, `SELECT body FROM conform_inbox WHERE seq = $1 AND lease = $2`, row.seq, row.lease).Scan(&body)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrLeaseLost
	}
	if err != nil {
		return nil, fmt.Errorf("reading an event's body: %w", err)
	}
	return body, nil
}

// Renew extends the leases on claimed events. Those that have been settled or taken over are left alone.
func (in Inbox) Renew(ctx context.Context, claimed []*Row, lease time.Duration) error {
	return in.db.Write(ctx, func(tx *sql.Tx) error {
		for _, row := range claimed {
			if _, err := tx.ExecContext(ctx, `UPDATE conform_inbox SET due_at = $1 WHERE seq = $2 AND lease = $3`,
				time.Now().Add(lease).UnixMilli(), row.seq, row.lease); err != nil {
				return fmt.Errorf("renewing a lease: %w", err)
			}
		}
		return nil
	})
}

// Settle ends the attempt on a claimed event, in the transaction that holds its effects. With Pending,
// at is the time of the next attempt; otherwise it is the present. The reason must be valid UTF-8 without NUL.
//
// Call it last: on PostgreSQL a duplicate's insert waits for the lock that it takes.
func (in Inbox) Settle(ctx context.Context, tx *sql.Tx, row *Row, state State, at time.Time, reason string) error {
	dropBody := ""
	if state == Done {
		dropBody = `, body = ''`
	}
	changed, err := rowsChanged(tx.ExecContext(ctx, `UPDATE conform_inbox SET state = $1, due_at = $2, last_error = $3, lease = lease + 1`+dropBody+`
		WHERE seq = $4 AND lease = $5`, string(state), at.UnixMilli(), reason, row.seq, row.lease))
	if err != nil {
		return fmt.Errorf("marking an event %s: %w", state, err)
	}
	if changed == 0 {
		return ErrLeaseLost
	}
	return nil
}

// Advance records the version of an event's object, and reports false if a higher one was recorded before.
// Other transactions on the same object wait until tx ends.
func (in Inbox) Advance(ctx context.Context, tx *sql.Tx, kind string, e Event) (bool, error) {
	changed, err := rowsChanged(tx.ExecContext(ctx, `INSERT INTO conform_inbox_objects (object_key, version) VALUES ($1, $2)
		ON CONFLICT (object_key) DO UPDATE SET version = excluded.version WHERE conform_inbox_objects.version <= excluded.version`,
		in.key(kind, e.ObjectClock, e.ObjectID), e.ObjectVersion))
	if err != nil {
		return false, fmt.Errorf("recording an object's version: %w", err)
	}
	return changed > 0, nil
}
