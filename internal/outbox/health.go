package outbox

import (
	"context"
	"database/sql"
	"time"
)

// EndpointHealth is the state of one endpoint's queue.
type EndpointHealth struct {
	Endpoint
	// The number of stored deliveries in each state.
	Pending   int64 `json:"pending"`
	Delivered int64 `json:"delivered"`
	Dead      int64 `json:"dead"`
	// OldestPending is when the oldest pending delivery was enqueued, and NextAt when the first is due.
	OldestPending time.Time `json:"oldest_pending,omitzero"`
	NextAt        time.Time `json:"next_at,omitzero"`
	// Attempts and Failures cover this hour and the 24 before it.
	Attempts int64 `json:"attempts"`
	Failures int64 `json:"failures"`
}

// FailureRate is the share of recent attempts that failed, from 0 to 1.
func (h EndpointHealth) FailureRate() float64 {
	return float64(h.Failures) / float64(max(h.Attempts, 1))
}

// Health reports on each endpoint in a scope that has not been removed, oldest first. It reads running totals,
// so its cost does not grow with the number of deliveries.
func (o *Outbox) Health(ctx context.Context, scope Scope, now time.Time) ([]EndpointHealth, error) {
	var p parameters
	recent := ` FROM conform_outbox_hours WHERE endpoint = e.seq AND hour >= ` + p.add(microsOf(now.Truncate(time.Hour).Add(-24*time.Hour))) + `)`
	query := `SELECT ` + endpointColumns + `, COALESCE(t.pending, 0) + COALESCE(n.count, 0), COALESCE(t.delivered, 0), COALESCE(t.dead, 0),
			(SELECT created_at FROM conform_outbox_events WHERE seq = (SELECT event FROM conform_outbox_deliveries
				WHERE endpoint = e.seq AND ` + o.pick(`state BETWEEN 'pending' AND 'pending'`, `state = 'pending'`) + ` ORDER BY state, id LIMIT 1)),
			` + firstDue("e.seq") + `,
			(SELECT CAST(COALESCE(SUM(attempts), 0) AS BIGINT)` + recent + `, (SELECT CAST(COALESCE(SUM(failures), 0) AS BIGINT)` + recent + `
		FROM conform_outbox_endpoints e LEFT JOIN conform_outbox_totals t ON t.endpoint = e.seq
		LEFT JOIN (SELECT endpoint, COUNT(*) AS count FROM conform_outbox_arrivals GROUP BY endpoint) n ON n.endpoint = e.seq
		WHERE e.status <> 'removed' AND ` + p.within(scope) + ` ORDER BY e.seq`
	list := []EndpointHealth{}
	err := eachRow(ctx, o.db, func(rows *sql.Rows) error {
		var h EndpointHealth
		err := scanEndpoint(rows, &h.Endpoint, &h.Pending, &h.Delivered, &h.Dead, (*instant)(&h.OldestPending), (*instant)(&h.NextAt), &h.Attempts, &h.Failures)
		list = append(list, h)
		return err
	}, query, p...)
	return list, err
}
