package outbox

import (
	"context"
	"database/sql"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
)

// RedriveFilter selects dead deliveries. An empty field selects all.
type RedriveFilter struct {
	DeliveryID int64     `json:"delivery,omitempty"`
	EventID    string    `json:"event_id,omitempty"`
	EndpointID string    `json:"endpoint,omitempty"`
	Since      time.Time `json:"since,omitzero"` // those that died at or after this time
}

// Redrive makes dead deliveries of active endpoints pending again. It calls moved after each batch that it commits.
func (o *Outbox) Redrive(ctx context.Context, scope Scope, f RedriveFilter, now time.Time, moved func(endpoint int64, count int)) error {
	var p parameters
	query := `SELECT e.seq FROM conform_outbox_endpoints e WHERE e.status = 'active' AND ` + p.within(scope)
	if f.EndpointID != "" {
		query += ` AND e.id = ` + p.add(f.EndpointID)
	}
	if narrow := o.narrow(f, &p); narrow != "" {
		query += ` AND e.seq ` + tables.Among(o.db, `SELECT endpoint FROM conform_outbox_deliveries WHERE `+narrow)
	} else {
		query += ` AND e.seq IN (SELECT endpoint FROM conform_outbox_totals WHERE dead > 0)`
	}
	var endpoints []int64
	if err := o.query(ctx, appendTo(&endpoints), query, p...); err != nil {
		return err
	}
	for _, endpoint := range endpoints {
		// Going by id, a delivery that dies again meanwhile is not redriven twice.
		for after, full := int64(0), true; full; {
			ids, err := o.redriveBatch(ctx, endpoint, f, after, now)
			if err != nil {
				return err
			}
			for _, id := range ids {
				after = max(after, id)
			}
			full = len(ids) == upkeepBatch
			moved(endpoint, len(ids))
		}
	}
	return nil
}

// narrow is the condition for a filter that names a delivery or an event.
func (o *Outbox) narrow(f RedriveFilter, p *parameters) (condition string) {
	if f.DeliveryID != 0 {
		condition = `id = ` + p.add(f.DeliveryID)
	}
	if f.EventID != "" {
		if condition != "" {
			condition += ` AND `
		}
		condition += `event ` + tables.Among(o.db, `SELECT seq FROM conform_outbox_events WHERE id = `+p.add(f.EventID))
	}
	return condition
}

func (o *Outbox) redriveBatch(ctx context.Context, endpoint int64, f RedriveFilter, after int64, now time.Time) (ids []int64, err error) {
	p := parameters{microsOf(now), endpoint, after, microsOf(f.Since), upkeepBatch}
	which := `endpoint = $2 AND state = 'dead' AND id > $3 AND finished_at >= $4 ORDER BY id`
	if narrow := o.narrow(f, &p); narrow != "" {
		which = narrow + ` AND endpoint + 0 = $2 AND state || '' = 'dead' AND id + 0 > $3 AND finished_at >= $4`
	}
	chosen := `SELECT id FROM conform_outbox_deliveries WHERE ` + which + ` LIMIT $5`
	err = o.write(ctx, func(tx *sql.Tx) error {
		err := eachRow(ctx, tx, appendTo(&ids), `
			UPDATE conform_outbox_deliveries SET state = 'pending', reason = '', next_at = $1, tries = 0, first_try_at = 0, finished_at = 0
			WHERE id `+tables.Among(o.db, chosen+tables.SkipLocked(o.db))+` RETURNING id`, p...)
		if err != nil || len(ids) == 0 {
			return err
		}
		changes := totals{}
		changes.move(endpoint, Dead, Pending, int64(len(ids)))
		if err := o.addTotals(ctx, tx, changes); err != nil {
			return err
		}
		return o.announce(ctx, tx, endpoint)
	})
	return ids, err
}
