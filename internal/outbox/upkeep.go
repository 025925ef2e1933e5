package outbox

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
)

// upkeepBatch bounds a transaction of bulk work, so that deliveries carry on between two of them.
const upkeepBatch = 1000

// LeaseChore takes a periodic job if it was last done at least an interval before now, and nobody else has it.
// The first call starts the clock.
func (o *Outbox) LeaseChore(ctx context.Context, name string, interval time.Duration, now, until time.Time) (doneUntil time.Time, ok bool, err error) {
	err = o.db.Write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO conform_outbox_chores (name, done_until) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, microsOf(now))
		if err != nil {
			return err
		}
		err = tx.QueryRowContext(ctx, `UPDATE conform_outbox_chores SET leased_until = $1 WHERE name IN (
				SELECT name FROM conform_outbox_chores WHERE name = $2 AND done_until <= $3 AND leased_until <= $4`+tables.SkipLocked(o.db)+`)
			RETURNING done_until`, microsOf(until), name, microsOf(now.Add(-interval)), microsOf(now)).Scan((*instant)(&doneUntil))
		if ok = err == nil; errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	return doneUntil, ok && err == nil, err
}

// FinishChore notes how far a job has been done, and gives up its lease.
func (o *Outbox) FinishChore(ctx context.Context, name string, doneUntil time.Time) error {
	return o.exec(ctx, `UPDATE conform_outbox_chores SET done_until = $1, leased_until = 0 WHERE name = $2 AND done_until <= $1`, microsOf(doneUntil), name)
}

// Failures counts the deliveries of one endpoint that died for one reason.
type Failures struct {
	Tenant     string `json:"-"`
	EndpointID string `json:"endpoint"`
	URL        string `json:"url"`
	Reason     string `json:"reason"`
	Count      int64  `json:"count"`
}

// Failures lists, by tenant, what died from one time until just before another and is still dead.
// Events of the excepted type do not count.
func (o *Outbox) Failures(ctx context.Context, from, until time.Time, except string) ([]Failures, error) {
	var list []Failures
	err := eachRow(ctx, o.db, func(rows *sql.Rows) error {
		var f Failures
		err := rows.Scan(&f.Tenant, &f.EndpointID, &f.URL, &f.Reason, &f.Count)
		list = append(list, f)
		return err
	}, `SELECT e.tenant, e.id, e.shown_url, d.reason, COUNT(*)
		FROM conform_outbox_endpoints e CROSS JOIN conform_outbox_deliveries d CROSS JOIN conform_outbox_events v
		WHERE e.status <> 'removed' AND d.endpoint = e.seq AND d.state = 'dead' AND d.finished_at >= $1 AND d.finished_at < $2
			AND v.seq = d.event AND v.type <> $3
		GROUP BY e.tenant, e.id, e.shown_url, d.reason ORDER BY e.tenant, e.id, d.reason`, microsOf(from), microsOf(until), except)
	return list, err
}
