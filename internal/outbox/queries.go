package outbox

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"math"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/tables"
)

// State says how far a delivery has come.
type State string

// The states of a delivery.
const (
	Pending   State = "pending"
	Delivered State = "delivered"
	Dead      State = "dead"      // given up, until it is redriven
	Cancelled State = "cancelled" // its endpoint was removed
)

// ErrorClass says how an attempt failed. It is empty for one that succeeded.
type ErrorClass string

// Delivery is one event on its way to one endpoint.
type Delivery struct {
	ID           int64      `json:"id"`
	EventID      string     `json:"event_id"`
	EventType    string     `json:"type"`
	EventVersion int        `json:"version"`
	Tenant       string     `json:"tenant"`
	EndpointID   string     `json:"endpoint"`
	URL          string     `json:"url"` // masked, as in Endpoint
	State        State      `json:"state"`
	Reason       string     `json:"reason,omitempty"` // why it is dead or cancelled
	Attempts     int        `json:"attempts"`
	LastStatus   int        `json:"last_status,omitempty"`
	LastError    ErrorClass `json:"last_error,omitempty"`
	CreatedAt    time.Time  `json:"created_at"`
	// NextAt is zero once the delivery has finished, and while it waits for an earlier event of its resource.
	NextAt     time.Time `json:"next_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Attempt is the record of one request.
type Attempt struct {
	ID         string        `json:"id"`
	Number     int           `json:"number"`
	StartedAt  time.Time     `json:"started_at"`
	Duration   time.Duration `json:"duration_ns"`
	Status     int           `json:"status,omitempty"` // 0 if there was no answer
	Error      ErrorClass    `json:"error,omitempty"`
	BodySHA256 BodyHash      `json:"body_sha256"` // of the body that was sent
	// Excerpt is the redacted start of the answer, or of the error. It is valid UTF-8, but a stranger wrote it.
	Excerpt string `json:"excerpt,omitempty"`
}

// BodyHash is a SHA-256 sum, shown in hex.
type BodyHash [sha256.Size]byte

func (h BodyHash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText gives the hash in hex.
func (h BodyHash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// DeliveryFilter selects deliveries. An empty field selects all.
type DeliveryFilter struct {
	EndpointID string
	EventID    string
	State      State
	Before     int64 // the ID that ended the previous page
	Limit      int
}

const selectDeliveries = `
	SELECT d.id, v.id, v.type, v.version, e.tenant, e.id, e.shown_url, d.state, d.reason, d.attempts,
		COALESCE(a.status, 0), COALESCE(a.error_class, ''), v.created_at, NULLIF(d.next_at, ` + parked + `), d.finished_at
	FROM conform_outbox_deliveries d
	JOIN conform_outbox_events v ON v.seq = d.event JOIN conform_outbox_endpoints e ON e.seq = d.endpoint
	LEFT JOIN conform_outbox_attempts a ON a.delivery = d.id AND a.number = d.attempts WHERE `

func (o *Outbox) deliveries(ctx context.Context, condition string, args parameters) ([]Delivery, error) {
	list := []Delivery{}
	err := o.query(ctx, func(rows *sql.Rows) error {
		var d Delivery
		err := rows.Scan(&d.ID, &d.EventID, &d.EventType, &d.EventVersion, &d.Tenant, &d.EndpointID, &d.URL, &d.State, &d.Reason,
			&d.Attempts, &d.LastStatus, &d.LastError, (*instant)(&d.CreatedAt), (*instant)(&d.NextAt), (*instant)(&d.FinishedAt))
		list = append(list, d)
		return err
	}, selectDeliveries+condition, args...)
	return list, err
}

// Deliveries returns a page of deliveries, newest first. Its cost does not grow with the number stored.
func (o *Outbox) Deliveries(ctx context.Context, scope Scope, f DeliveryFilter) ([]Delivery, error) {
	if f.Before == 0 {
		f.Before = math.MaxInt64
	}
	var p parameters
	endpoints := p.within(scope)
	if f.EndpointID != "" {
		endpoints += " AND e.id = " + p.add(f.EndpointID)
	}
	states := []string{`'pending'`, `'delivered'`, `'dead'`, `'cancelled'`}
	if f.State != "" {
		states = []string{"CAST(" + p.add(string(f.State)) + " AS TEXT)"}
	}
	before, limit := p.add(f.Before), " LIMIT "+p.add(f.Limit)
	newest := " ORDER BY d.id DESC" + limit

	var page string
	switch {
	case f.EventID != "":
		// The sums and the || leave the planner no index but the event's.
		page = `SELECT d.id FROM conform_outbox_deliveries d WHERE d.event ` + tables.Among(o.db, `SELECT seq FROM conform_outbox_events WHERE id = `+p.add(f.EventID)) + `
			AND (SELECT ` + endpoints + ` FROM conform_outbox_endpoints e WHERE e.seq = d.endpoint)
			AND d.state || '' IN (` + strings.Join(states, ", ") + `) AND d.id + 0 < ` + before + ` ORDER BY d.id + 0 DESC` + limit
	case endpoints == "TRUE" && f.State == "":
		page = `SELECT d.id FROM conform_outbox_deliveries d WHERE d.id < ` + before + newest
	default:
		// The newest of each endpoint and state, merged. SQLite does that by itself; BETWEEN is as in lineHead.
		page = o.pick(`SELECT d.id FROM conform_outbox_endpoints e, unnest(ARRAY[`+strings.Join(states, ", ")+`]) AS s (state), LATERAL (
				SELECT h.id FROM conform_outbox_deliveries h WHERE h.endpoint = e.seq AND h.state >= s.state AND (h.state, h.id) < (s.state, `+before+`)
				ORDER BY h.state DESC, h.id DESC`+limit+`) d WHERE `+endpoints+newest,
			`SELECT d.id FROM conform_outbox_deliveries d INDEXED BY conform_outbox_history
			WHERE d.endpoint IN (SELECT e.seq FROM conform_outbox_endpoints e WHERE `+endpoints+`)
				AND d.state IN (`+strings.Join(states, ", ")+`) AND d.id < `+before+newest)
	}
	return o.deliveries(ctx, `d.id `+tables.Among(o.db, page)+` ORDER BY d.id DESC`, p)
}

// DeliveryDetail is a delivery with its body and its attempts, oldest first.
type DeliveryDetail struct {
	Delivery
	Payload string    `json:"payload"`
	History []Attempt `json:"history"`
}

// historyLimit bounds what a delivery that was redriven without end shows.
const historyLimit = 1000

// Delivery finds one delivery within a scope, or returns sql.ErrNoRows.
func (o *Outbox) Delivery(ctx context.Context, scope Scope, id int64) (DeliveryDetail, error) {
	found, err := o.deliveries(ctx, `d.id = $1`, parameters{id})
	if err != nil {
		return DeliveryDetail{}, err
	}
	if len(found) == 0 || !scope.Covers(found[0].Tenant) {
		return DeliveryDetail{}, sql.ErrNoRows
	}
	detail := DeliveryDetail{Delivery: found[0], History: []Attempt{}}
	err = o.db.QueryRowContext(ctx, `SELECT v.body FROM conform_outbox_deliveries d JOIN conform_outbox_events v ON v.seq = d.event WHERE d.id = $1`,
		id).Scan(&detail.Payload)
	if err != nil {
		return DeliveryDetail{}, err
	}
	err = eachRow(ctx, o.db, func(rows *sql.Rows) error {
		var a Attempt
		var hash []byte
		var micros int64
		err := rows.Scan(&a.ID, &a.Number, (*instant)(&a.StartedAt), &micros, &a.Status, &a.Error, &hash, &a.Excerpt)
		a.Duration = time.Duration(micros) * time.Microsecond
		copy(a.BodySHA256[:], hash)
		detail.History = append(detail.History, a)
		return err
	}, `SELECT id, number, started_at, duration, status, error_class, body_hash, excerpt FROM conform_outbox_attempts
		WHERE delivery = $1 AND number > $2 AND number <= $3 ORDER BY number`, id, detail.Attempts-historyLimit, detail.Attempts)
	return detail, err
}
