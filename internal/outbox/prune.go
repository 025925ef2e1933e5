package outbox

import (
	"context"
	"database/sql"
	"math"
	"time"
)

// Prune deletes deliveries that finished before the cutoff, with their attempts, and events that have none left.
// It also erases what has expired: old secrets, tokens, and endpoints left unverified for a day.
func (o *Outbox) Prune(ctx context.Context, cutoff, now time.Time) error {
	for after, more := int64(0), true; more; {
		var err error
		if after, more, err = o.pruneBatch(ctx, after, cutoff); err != nil {
			return err
		}
	}
	dayAgo := now.Add(-24 * time.Hour)
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		for _, step := range []struct {
			statement string
			before    time.Time
		}{
			{`UPDATE conform_outbox_endpoints SET previous_secret = '' WHERE previous_secret <> '' AND previous_until < $1`, now},
			{`DELETE FROM conform_outbox_tokens WHERE expires_at < $1`, now},
			{`DELETE FROM conform_outbox_hours WHERE hour < $1`, dayAgo.Add(-time.Hour)},
			{`DELETE FROM conform_outbox_endpoints WHERE status = 'unverified' AND created_at < $1`, dayAgo},
			{`DELETE FROM conform_outbox_endpoints AS e WHERE status = 'removed' AND created_at < $1
				AND NOT EXISTS (SELECT 1 FROM conform_outbox_deliveries WHERE endpoint = e.seq)`, cutoff},
		} {
			if _, err := tx.ExecContext(ctx, step.statement, microsOf(step.before)); err != nil {
				return err
			}
		}
		return pruneOrphans(ctx, tx)
	})
}

// pruneOrphans deletes the rows of endpoints that no longer exist. Those include deliveries: on PostgreSQL a
// transaction can enqueue one, and commit only after its endpoint has been removed and pruned. Counting such a
// delivery gives the endpoint totals again, which is how it is found.
func pruneOrphans(ctx context.Context, tx *sql.Tx) error {
	const orphaned = ` AS o WHERE NOT EXISTS (SELECT 1 FROM conform_outbox_endpoints e WHERE e.seq = o.endpoint)`
	if _, err := tx.ExecContext(ctx, `DELETE FROM conform_outbox_subscriptions`+orphaned); err != nil {
		return err
	}
	var endpoints []int64
	if err := eachRow(ctx, tx, appendTo(&endpoints), `DELETE FROM conform_outbox_totals`+orphaned+` RETURNING endpoint`); err != nil {
		return err
	}
	for _, endpoint := range endpoints {
		if _, err := tx.ExecContext(ctx, `DELETE FROM conform_outbox_deliveries WHERE endpoint = $1`, endpoint); err != nil {
			return err
		}
	}
	return nil
}

var deleteAttempts = bulk{
	`DELETE FROM conform_outbox_attempts WHERE delivery = ANY ($1::bigint[])`,
	`DELETE FROM conform_outbox_attempts WHERE delivery = ?`,
}

// pruneBatch handles the events that follow after. Events are numbered in about the order of their creation,
// so the walk needs no index on time, and ends at a batch in which none is old.
func (o *Outbox) pruneBatch(ctx context.Context, after int64, cutoff time.Time) (last int64, more bool, err error) {
	err = o.write(ctx, func(tx *sql.Tx) error {
		var oldest int64
		err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(seq), 0), COALESCE(MIN(created_at), $3)
			FROM (SELECT seq, created_at FROM conform_outbox_events WHERE seq > $1 ORDER BY seq LIMIT $2) batch`,
			after, upkeepBatch, int64(math.MaxInt64)).Scan(&last, &oldest)
		if more = oldest < microsOf(cutoff); err != nil || !more {
			return err
		}
		var ids []int64
		changes := totals{}
		err = eachRow(ctx, tx, func(rows *sql.Rows) error {
			var id, endpoint int64
			var state State
			err := rows.Scan(&id, &endpoint, &state)
			ids = append(ids, id)
			changes.move(endpoint, state, "", 1)
			return err
		}, `DELETE FROM conform_outbox_deliveries WHERE event > $1 AND event <= $2 AND finished_at > 0 AND finished_at < $3 RETURNING id, endpoint, state`,
			after, last, microsOf(cutoff))
		if err != nil {
			return err
		}
		if err := o.bulkExec(ctx, tx, deleteAttempts, len(ids), columnOf(ids, func(id *int64) int64 { return *id })); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM conform_outbox_events AS v WHERE seq > $1 AND seq <= $2 AND created_at < $3
			AND NOT EXISTS (SELECT 1 FROM conform_outbox_deliveries WHERE event = v.seq LIMIT 1 OFFSET 0)`, after, last, microsOf(cutoff))
		if err != nil {
			return err
		}
		return o.addTotals(ctx, tx, changes)
	})
	return last, more, err
}
