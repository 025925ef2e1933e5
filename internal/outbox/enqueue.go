package outbox

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/webhook-conform/conform/reference/store"
)

// Event is an event ready to be stored.
type Event struct {
	ID, Tenant, Type  string
	Version           int
	Resource          string
	Endpoint          string // if set, the one endpoint that gets it, whatever its subscriptions
	CreatedAt         time.Time
	Fingerprint, Body []byte
}

// The reasons for which Enqueue stores nothing. They leave the transaction usable.
var (
	ErrEventIDReused = errors.New("the id belongs to an earlier event with other content")
	ErrNoAddressee   = errors.New("the tenant has no active endpoint with that id")
)

const (
	insertEvent = `INSERT INTO conform_outbox_events (id, tenant, type, version, created_at, fingerprint, body)
		VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id, tenant) DO NOTHING RETURNING seq`
	subscribers = `e.seq IN (SELECT endpoint FROM conform_outbox_subscriptions WHERE tenant = $2 AND type IN ($9, '*'))`
	addressee   = `e.id = $9 AND e.tenant = $2`
)

// Enqueue stores an event and a delivery for each of its endpoints, whose Seqs it returns. A repeat of an event
// stores nothing. With announce, PostgreSQL's listeners hear of it when tx commits.
func (o *Outbox) Enqueue(ctx context.Context, tx *sql.Tx, e Event, announce bool) (endpoints []int64, repeat bool, err error) {
	recipients, selector := subscribers, e.Type
	if e.Endpoint != "" {
		recipients, selector = addressee, e.Endpoint
		var found []int64
		err := eachRow(ctx, tx, appendTo(&found), `SELECT seq FROM conform_outbox_endpoints WHERE id = $1 AND tenant = $2 AND status = 'active'`, e.Endpoint, e.Tenant)
		if err != nil || len(found) == 0 {
			return nil, false, cmp.Or(err, ErrNoAddressee)
		}
	}
	fanOut := func(event string) string {
		return `INSERT INTO conform_outbox_deliveries (event, endpoint, next_at, resource)
			SELECT ` + event + `, e.seq, $5, CASE WHEN e.ordered THEN CAST($8 AS TEXT) END FROM conform_outbox_endpoints e
			WHERE ` + event + ` IS NOT NULL AND e.status = 'active' AND ` + recipients + ` RETURNING endpoint`
	}
	args := []any{e.ID, e.Tenant, e.Type, e.Version, microsOf(e.CreatedAt), e.Fingerprint, e.Body, e.Resource, selector}

	if o.db.Dialect == store.PostgreSQL {
		repeat = true
		err = eachRow(ctx, tx, func(rows *sql.Rows) error {
			var endpoint sql.NullInt64
			err := rows.Scan(&endpoint, new(sql.RawBytes))
			if repeat = false; endpoint.Valid {
				endpoints = append(endpoints, endpoint.Int64)
			}
			return err
		}, `WITH event AS (`+insertEvent+`), delivery AS (`+fanOut(`(SELECT seq FROM event)`)+`),
				arrival AS (INSERT INTO conform_outbox_arrivals SELECT endpoint FROM delivery)
			SELECT endpoint, CASE WHEN $10 AND endpoint IS NOT NULL THEN pg_notify('`+Channel+`', endpoint::text)::text END
			FROM event LEFT JOIN delivery ON TRUE`, append(args, announce)...)
	} else {
		endpoints, repeat, err = o.enqueueSQLite(ctx, tx, fanOut("$10"), args)
	}
	if err != nil || !repeat {
		return endpoints, false, err
	}
	var earlier []byte
	err = tx.QueryRowContext(ctx, `SELECT fingerprint FROM conform_outbox_events WHERE id = $1 AND tenant = $2`, e.ID, e.Tenant).Scan(&earlier)
	if err == nil && !bytes.Equal(earlier, e.Fingerprint) {
		err = ErrEventIDReused
	}
	return nil, true, err
}

func (o *Outbox) enqueueSQLite(ctx context.Context, tx *sql.Tx, fanOut string, args []any) (endpoints []int64, repeat bool, err error) {
	var event int64
	if err := tx.QueryRowContext(ctx, insertEvent, args[:7]...).Scan(&event); errors.Is(err, sql.ErrNoRows) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, err
	}
	if err := eachRow(ctx, tx, appendTo(&endpoints), fanOut, append(args, event)...); err != nil {
		return nil, false, err
	}
	changes := totals{}
	for _, endpoint := range endpoints {
		changes.move(endpoint, "", Pending, 1)
	}
	return endpoints, false, o.addTotals(ctx, tx, changes)
}
