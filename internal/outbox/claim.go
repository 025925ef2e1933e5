package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/tables"
	"github.com/webhook-conform/conform/reference/store"
)

// parked is the next_at of a delivery that waits for an earlier one of its resource. It is beyond every real time,
// so claims never pass over such rows, however many there are.
const (
	parkedAt = 4611686018427387904
	parked   = `4611686018427387904`
)

// Job is a delivery under lease.
type Job struct {
	ID, Endpoint       int64
	Attempts, Tries    int // in all, and since the last redrive
	FirstTryAt         time.Time
	Resource           sql.NullString
	Blocked            bool // an earlier delivery of its resource is pending
	EventID, EventType string
	Event              int64
	Size               int
	Body               []byte // a claim leaves out one that is Large
	due                int64
}

// Large reports whether the body must be read with [Outbox.Body].
func (j *Job) Large() bool { return j.Size > bodies.Small }

// Body returns the body of a job's event.
func (o *Outbox) Body(ctx context.Context, event int64) (body []byte, err error) {
	err = o.db.QueryRowContext(ctx, `SELECT body FROM conform_outbox_events WHERE seq = $1`, event).Scan(&body)
	return body, err
}

// Want asks for up to Count deliveries of an endpoint.
type Want struct {
	Endpoint int64
	Count    int
}

// Claimed is what a Want got.
type Claimed struct {
	Destination Destination
	Jobs        []Job
	// Next is when the earliest delivery that is not leased is due. It is zero if there is none.
	Next time.Time
}

// lineHead finds the first pending delivery of a resource. BETWEEN in place of = leaves resource in the sort order,
// which only the right index can then provide.
func lineHead(endpoint, resource string) string {
	return `(SELECT h.id FROM conform_outbox_deliveries h WHERE h.endpoint = ` + endpoint + ` AND h.resource BETWEEN ` + resource + ` AND ` + resource + `
		AND h.next_at IS NOT NULL ORDER BY h.resource, h.id LIMIT 1)`
}

// dueNow finds an endpoint's next jobs. One that is not active gives up everything, for the dispatcher to close.
func dueNow(column, endpoint, count string) string {
	return `SELECT ` + column + ` FROM conform_outbox_deliveries
		WHERE endpoint = ` + endpoint + ` AND leased_until <= $3 AND next_at <= (
			SELECT CASE WHEN e.status = 'active' THEN $3 ELSE ` + parked + ` END FROM conform_outbox_endpoints e WHERE e.seq = ` + endpoint + `)
		ORDER BY next_at, id LIMIT ` + count
}

var (
	jobColumns = `d.id, d.endpoint, d.next_at, d.attempts, d.tries, d.first_try_at, d.resource,
		CASE WHEN d.resource IS NULL THEN FALSE ELSE d.id <> ` + lineHead("d.endpoint", "d.resource") + ` END, v.id, v.type,
		d.event, length(v.body), ` + tables.IfSmall("v.body")

	// In SQLite the rows are only read here, and leased by leaseJobs: RETURNING would copy every body.
	takeJobs = bulk{
		`UPDATE conform_outbox_deliveries d SET leased_until = $4 FROM conform_outbox_events v
		WHERE v.seq = d.event + 0 AND d.ctid = ANY (ARRAY(
			SELECT due.ctid FROM unnest($1::bigint[], $2::int[]) AS w (endpoint, count),
				LATERAL (` + dueNow("ctid", "w.endpoint", "w.count") + ` FOR UPDATE SKIP LOCKED) due))
		RETURNING ` + jobColumns,
		`SELECT ` + jobColumns + ` FROM conform_outbox_deliveries d CROSS JOIN conform_outbox_events v ON v.seq = d.event
		WHERE d.id IN (` + dueNow("id", "$1", "$2") + `)`,
	}
	leaseJobs = bulk{sqlite: `UPDATE conform_outbox_deliveries SET leased_until = $4 WHERE id IN (` + dueNow("id", "$1", "$2") + `)`}
)

const lookAheadOf = `SELECT ` + destinationColumns + `, (
		SELECT CASE WHEN e.status <> 'active' THEN $2 WHEN next_at < ` + parked + ` THEN next_at END FROM conform_outbox_deliveries
		WHERE endpoint = e.seq AND next_at IS NOT NULL AND leased_until <= $2 ORDER BY next_at LIMIT 1)
	FROM conform_outbox_endpoints e WHERE `

var lookAhead = bulk{lookAheadOf + `e.seq = ANY ($1::bigint[])`, lookAheadOf + `e.seq = $1`}

// Claim leases due deliveries until the given time, oldest first, and reports by endpoint.
// A Want for none still learns the endpoint's present state.
func (o *Outbox) Claim(ctx context.Context, wants []Want, now, until time.Time) (map[int64]Claimed, error) {
	claims := make(map[int64]Claimed, len(wants))
	endpoints := columnOf(wants, func(w *Want) int64 { return w.Endpoint })
	columns := []bulkColumn{endpoints, columnOf(wants, func(w *Want) int { return w.Count }), constantOf(microsOf(now)), constantOf(microsOf(until))}
	ahead := []bulkColumn{endpoints, constantOf(microsOf(now))}

	jobs := map[int64][]Job{}
	shared := map[int64][]byte{} // an event's body is held once, however many endpoints it goes to
	var j Job
	fields := []any{&j.ID, &j.Endpoint, &j.due, &j.Attempts, &j.Tries, (*instant)(&j.FirstTryAt), &j.Resource, &j.Blocked, &j.EventID, &j.EventType,
		&j.Event, &j.Size, &j.Body}
	scanJob := func(row Row) error {
		j = Job{}
		err := row.Scan(fields...)
		if body, seen := shared[j.Event]; seen {
			j.Body = body
		} else if len(wants) > 1 {
			shared[j.Event] = j.Body
		}
		jobs[j.Endpoint] = append(jobs[j.Endpoint], j)
		return err
	}
	scanClaim := func(row Row) error {
		var c Claimed
		err := scanDestination(row, &c.Destination, (*instant)(&c.Next))
		c.Jobs = jobs[c.Destination.Seq]
		slices.SortFunc(c.Jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.ID, b.ID)) })
		claims[c.Destination.Seq] = c
		return err
	}

	var err error
	if o.db.Dialect == store.PostgreSQL {
		// A claim is all that stands between a commit and its request, so it takes one round trip. Nor does it wait for
		// the disk, as events and results do: a lease that is lost in a crash costs at most a repeat.
		err = o.pipeline(ctx, o.db, Statement{SQL: pinPlans + `, set_config('synchronous_commit', 'off', true)`},
			Statement{takeJobs.postgres, wholeColumns(columns), scanJob}, Statement{lookAhead.postgres, wholeColumns(ahead), scanClaim})
	} else {
		err = o.db.Write(ctx, func(tx *sql.Tx) error {
			err := o.bulkQuery(ctx, tx, takeJobs, len(wants), func(rows *sql.Rows) error { return scanJob(rows) }, columns...)
			if err == nil && len(jobs) > 0 {
				err = o.bulkExec(ctx, tx, leaseJobs, len(wants), columns...)
			}
			if err != nil {
				return err
			}
			return o.bulkQuery(ctx, tx, lookAhead, len(wants), func(rows *sql.Rows) error { return scanClaim(rows) }, ahead...)
		})
	}
	if err != nil {
		return nil, err
	}
	return claims, nil
}

// Waiting returns the endpoints that have pending deliveries, each with the time at which its first is due.
// Those of an endpoint that is not active are long overdue, so that they are closed even if its wake-up was lost.
// It hops from one endpoint to the next in the index, so its cost does not depend on the length of their queues.
func (o *Outbox) Waiting(ctx context.Context) (map[int64]time.Time, error) {
	const first = `SELECT endpoint FROM conform_outbox_deliveries WHERE next_at IS NOT NULL`
	waiting := map[int64]time.Time{}
	err := o.query(ctx, func(rows *sql.Rows) error {
		var endpoint int64
		var due time.Time
		err := rows.Scan(&endpoint, (*instant)(&due))
		if !due.IsZero() {
			waiting[endpoint] = due
		}
		return err
	}, `WITH RECURSIVE hop (seq) AS (
				SELECT (`+first+` ORDER BY endpoint, next_at LIMIT 1)
				UNION ALL SELECT (`+first+` AND endpoint > hop.seq ORDER BY endpoint, next_at LIMIT 1) FROM hop WHERE seq IS NOT NULL)
			SELECT seq, CASE WHEN (SELECT e.status FROM conform_outbox_endpoints e WHERE e.seq = hop.seq) <> 'active' THEN 1
				ELSE `+firstDue("hop.seq")+` END FROM hop WHERE seq IS NOT NULL`)
	return waiting, err
}

func firstDue(endpoint string) string {
	return `(SELECT next_at FROM conform_outbox_deliveries WHERE endpoint = ` + endpoint + ` AND next_at < ` + parked + ` ORDER BY next_at LIMIT 1)`
}
