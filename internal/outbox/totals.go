package outbox

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/webhook-conform/conform/reference/store"
)

// totals holds changes to the number of deliveries in each state, by endpoint.
type totals map[int64]map[State]int64

// move counts deliveries that change state. The empty state is "not stored".
func (t totals) move(endpoint int64, from, to State, count int64) {
	if t[endpoint] == nil {
		t[endpoint] = map[State]int64{}
	}
	t[endpoint][from] -= count
	t[endpoint][to] += count
}

const sumTotals = ` ON CONFLICT (endpoint) DO UPDATE SET pending = t.pending + excluded.pending, delivered = t.delivered + excluded.delivered,
	dead = t.dead + excluded.dead, cancelled = t.cancelled + excluded.cancelled`

var addTotals = bulk{
	`INSERT INTO conform_outbox_totals AS t SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])` + sumTotals,
	`INSERT INTO conform_outbox_totals AS t VALUES (?, ?, ?, ?, ?)` + sumTotals,
}

func (o *Outbox) addTotals(ctx context.Context, tx *sql.Tx, changes totals) error {
	endpoints := slices.Sorted(maps.Keys(changes)) // one order of locking, so no deadlock
	columns := []bulkColumn{columnOf(endpoints, func(e *int64) int64 { return *e })}
	for _, state := range []State{Pending, Delivered, Dead, Cancelled} {
		columns = append(columns, columnOf(endpoints, func(e *int64) int64 { return changes[*e][state] }))
	}
	return o.bulkExec(ctx, tx, addTotals, len(endpoints), columns...)
}

// CountArrivals adds new deliveries to the running totals, which keeps Health cheap.
func (o *Outbox) CountArrivals(ctx context.Context) error {
	for full := o.db.Dialect == store.PostgreSQL; full; {
		const batch = 20 * upkeepBatch
		err := o.db.Write(ctx, func(tx *sql.Tx) error {
			changes, all := totals{}, int64(0)
			err := eachRow(ctx, tx, func(rows *sql.Rows) error {
				var endpoint, count int64
				err := rows.Scan(&endpoint, &count)
				changes.move(endpoint, "", Pending, count)
				all += count
				return err
			}, `WITH counted AS (
					DELETE FROM conform_outbox_arrivals
					WHERE ctid = ANY (ARRAY(SELECT ctid FROM conform_outbox_arrivals LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING endpoint)
				SELECT endpoint, COUNT(*) FROM counted GROUP BY endpoint`, batch)
			if full = all == batch; err != nil {
				return err
			}
			return o.addTotals(ctx, tx, changes)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
