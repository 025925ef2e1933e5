package outbox

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

// EndpointStatus says whether an endpoint gets events. Only an active one does.
type EndpointStatus string

// The statuses of an endpoint.
const (
	Unverified EndpointStatus = "unverified"
	Active     EndpointStatus = "active"
	Disabled   EndpointStatus = "disabled"
	Removed    EndpointStatus = "removed"
)

// AnyType is the subscription to every type of event.
const AnyType = "*"

// Endpoint describes a destination. It holds no credential, so it is safe to show.
type Endpoint struct {
	Seq    int64  `json:"-"`
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	// URL has its user, query and token-like path segments masked.
	URL       string         `json:"url"`
	Scheme    string         `json:"scheme"`
	Types     []string       `json:"types"`
	Ordered   bool           `json:"ordered"`
	Status    EndpointStatus `json:"status"`
	CreatedAt time.Time      `json:"created_at"`
}

// Destination is an endpoint with what it takes to send to it.
type Destination struct {
	Endpoint
	FullURL, Secret, PreviousSecret string    `json:"-"`
	PreviousUntil                   time.Time `json:"-"`
}

const (
	endpointColumns    = `e.seq, e.id, e.tenant, e.shown_url, e.scheme, e.types, e.ordered, e.status, e.created_at`
	destinationColumns = endpointColumns + `, e.url, e.secret, e.previous_secret, e.previous_until`
)

func scanEndpoint(rows Row, e *Endpoint, more ...any) error {
	var types string
	err := rows.Scan(append([]any{&e.Seq, &e.ID, &e.Tenant, &e.URL, &e.Scheme, &types, &e.Ordered, &e.Status, (*instant)(&e.CreatedAt)}, more...)...)
	e.Types = strings.Split(types, "\n")
	return err
}

func scanDestination(rows Row, d *Destination, more ...any) error {
	return scanEndpoint(rows, &d.Endpoint, append([]any{&d.FullURL, &d.Secret, &d.PreviousSecret, (*instant)(&d.PreviousUntil)}, more...)...)
}

var subscribe = bulk{
	`INSERT INTO conform_outbox_subscriptions SELECT e.tenant, unnest($1::text[]), e.seq FROM conform_outbox_endpoints e WHERE e.seq = $2`,
	`INSERT INTO conform_outbox_subscriptions SELECT e.tenant, ?1, e.seq FROM conform_outbox_endpoints e WHERE e.seq = ?2`,
}

// AddEndpoint saves a destination and its subscriptions, and sets its Seq.
func (o *Outbox) AddEndpoint(ctx context.Context, d *Destination) error {
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `
			INSERT INTO conform_outbox_endpoints (id, tenant, url, shown_url, scheme, types, ordered, status, secret, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING seq`,
			d.ID, d.Tenant, d.FullURL, d.URL, d.Scheme, strings.Join(d.Types, "\n"), d.Ordered, string(d.Status), d.Secret,
			microsOf(d.CreatedAt)).Scan(&d.Seq)
		if err != nil {
			return err
		}
		return o.bulkExec(ctx, tx, subscribe, len(d.Types), columnOf(d.Types, func(t *string) string { return *t }), constantOf(d.Seq))
	})
}

// Destination finds an endpoint that has not been removed, or returns sql.ErrNoRows.
func (o *Outbox) Destination(ctx context.Context, id string) (Destination, error) {
	var d Destination
	err := eachRow(ctx, o.db, func(rows *sql.Rows) error { return scanDestination(rows, &d) },
		`SELECT `+destinationColumns+` FROM conform_outbox_endpoints e WHERE e.id = $1 AND e.status <> 'removed'`, id)
	if err == nil && d.Seq == 0 {
		err = sql.ErrNoRows
	}
	return d, err
}

// SetStatus changes an endpoint's status. Removal is final, and erases the endpoint's credentials.
func (o *Outbox) SetStatus(ctx context.Context, e Endpoint, status EndpointStatus) error {
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		erase := ""
		if status == Removed {
			erase = `, url = '', secret = '', previous_secret = ''`
			if _, err := tx.ExecContext(ctx, `DELETE FROM conform_outbox_subscriptions WHERE tenant = $1 AND endpoint = $2`, e.Tenant, e.Seq); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `UPDATE conform_outbox_endpoints SET status = $1`+erase+` WHERE seq = $2 AND status <> 'removed'`, string(status), e.Seq)
		if err != nil {
			return err
		}
		return o.announce(ctx, tx, e.Seq)
	})
}

// Rotate replaces an endpoint's secret, keeping the old one until the given time.
// Repeating a rotation keeps the old secret, and can only shorten its life.
func (o *Outbox) Rotate(ctx context.Context, endpoint int64, secret string, until time.Time) error {
	return o.db.Write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `
			UPDATE conform_outbox_endpoints SET secret = $1,
				previous_secret = CASE WHEN secret = $1 THEN previous_secret ELSE secret END,
				previous_until = CASE WHEN secret = $1 AND previous_until < $2 THEN previous_until ELSE $2 END
			WHERE seq = $3 AND status <> 'removed'`, secret, microsOf(until), endpoint)
		if err != nil {
			return err
		}
		return o.announce(ctx, tx, endpoint)
	})
}
