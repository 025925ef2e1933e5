package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"
)

// Result is what became of a Job.
type Result struct {
	Job     *Job
	Attempt *Attempt // nil if none was made
	State   State
	Reason  string    // why it is dead or cancelled
	NextAt  time.Time // when to try again; if zero, a pending job keeps its place, or waits its turn if it is Blocked
	Disable bool      // the endpoint is gone
}

var (
	// The fence uses no indexed column but id, which leaves PostgreSQL no plan but the look-up by id.
	settleJobs = bulk{
		`UPDATE conform_outbox_deliveries d SET leased_until = 0, state = r.state, reason = r.reason, next_at = NULLIF(r.next_at, 0),
			finished_at = r.finished_at, first_try_at = r.first_try_at, attempts = d.attempts + r.made, tries = d.tries + r.made
		FROM unnest($1::bigint[], $2::int[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[], $8::int[])
			AS r (id, attempts, state, reason, next_at, finished_at, first_try_at, made)
		WHERE d.id = r.id AND d.attempts = r.attempts AND d.finished_at = 0 RETURNING d.id`,
		`UPDATE conform_outbox_deliveries SET leased_until = 0, state = ?3, reason = ?4, next_at = NULLIF(?5, 0),
			finished_at = ?6, first_try_at = ?7, attempts = attempts + ?8, tries = tries + ?8
		WHERE id = ?1 AND attempts = ?2 AND finished_at = 0`,
	}
	addAttempts = bulk{
		insertAttempt + `SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[], $4::bigint[], $5::bigint[], $6::int[], $7::text[], $8::bytea[], $9::text[])`,
		insertAttempt + `VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
	}
	addHours = bulk{
		`INSERT INTO conform_outbox_hours AS h SELECT endpoint, $4, attempts, failures
			FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS r (endpoint, attempts, failures)` + sumHours,
		`INSERT INTO conform_outbox_hours AS h VALUES (?1, ?4, ?2, ?3)` + sumHours,
	}
	releaseHeads = bulk{
		`UPDATE conform_outbox_deliveries SET next_at = $3 WHERE next_at + 0 = ` + parked + ` AND id = ANY (ARRAY(
			SELECT ` + lineHead("r.endpoint", "r.resource") + ` FROM unnest($1::bigint[], $2::text[]) AS r (endpoint, resource)))`,
		`UPDATE conform_outbox_deliveries SET next_at = $3 WHERE next_at + 0 = ` + parked + ` AND id = ` + lineHead("$1", "$2"),
	}
)

const (
	insertAttempt = `INSERT INTO conform_outbox_attempts (delivery, number, id, started_at, duration, status, error_class, body_hash, excerpt) `
	sumHours      = ` ON CONFLICT (endpoint, hour) DO UPDATE SET attempts = h.attempts + excluded.attempts, failures = h.failures + excluded.failures`
)

// Record stores results in one durable transaction. A result is dropped if another attempt at its delivery has been
// recorded since it was claimed, so it is safe to record a batch again when a commit's fate is unknown.
func (o *Outbox) Record(ctx context.Context, results []Result, now time.Time) error {
	return o.write(ctx, func(tx *sql.Tx) error {
		settled, err := o.settle(ctx, tx, results, now)
		if err != nil {
			return err
		}
		changes, gone, lines := totals{}, map[int64]bool{}, map[line]bool{}
		var attempted []Result
		for _, r := range settled {
			changes.move(r.Job.Endpoint, Pending, r.State, 1)
			if r.Attempt != nil {
				attempted = append(attempted, r)
			}
			if r.Disable {
				gone[r.Job.Endpoint] = true
			}
			if r.Job.Resource.Valid {
				lines[line{r.Job.Endpoint, r.Job.Resource.String}] = true
			}
		}
		// This locks each endpoint's totals until the commit. So of two transactions that park one delivery and
		// finish the one before it, the later sees both changes when it releases heads, and nothing stays parked.
		if err := o.addTotals(ctx, tx, changes); err != nil {
			return err
		}
		if err := o.addAttempts(ctx, tx, attempted, now); err != nil {
			return err
		}
		for endpoint := range gone {
			if _, err := tx.ExecContext(ctx, `UPDATE conform_outbox_endpoints SET status = 'disabled' WHERE seq = $1 AND status = 'active'`, endpoint); err != nil {
				return err
			}
			if err := o.announce(ctx, tx, endpoint); err != nil {
				return err
			}
		}
		heads := slices.Collect(maps.Keys(lines))
		return o.bulkExec(ctx, tx, releaseHeads, len(heads), columnOf(heads, func(l *line) int64 { return l.endpoint }),
			columnOf(heads, func(l *line) string { return l.resource }), constantOf(microsOf(now)))
	})
}

// line is the deliveries to one endpoint that must arrive in order.
type line struct {
	endpoint int64
	resource string
}

// settle updates the deliveries, and returns the results that passed the fence.
func (o *Outbox) settle(ctx context.Context, tx *sql.Tx, results []Result, now time.Time) ([]Result, error) {
	passed := make(map[int64]bool, len(results))
	seen := make(map[int64]bool, len(results))
	results = slices.DeleteFunc(slices.Clone(results), func(r Result) bool {
		twice := seen[r.Job.ID] // its lease ran out, and the same worker claimed it again
		seen[r.Job.ID] = true
		return twice
	})
	err := o.bulkUpdate(ctx, tx, settleJobs, len(results), func(id int64) { passed[id] = true },
		columnOf(results, func(r *Result) int64 { return r.Job.ID }),
		columnOf(results, func(r *Result) int64 { return int64(r.Job.Attempts) }),
		columnOf(results, func(r *Result) string { return string(r.State) }),
		columnOf(results, func(r *Result) string { return r.Reason }),
		columnOf(results, (*Result).nextAt),
		columnOf(results, func(r *Result) int64 {
			if r.State == Pending {
				return 0
			}
			return microsOf(now)
		}),
		columnOf(results, func(r *Result) int64 {
			if r.Job.FirstTryAt.IsZero() && r.Attempt != nil {
				return microsOf(r.Attempt.StartedAt)
			}
			return microsOf(r.Job.FirstTryAt)
		}),
		columnOf(results, func(r *Result) int64 {
			if r.Attempt == nil {
				return 0
			}
			return 1
		}))
	return slices.DeleteFunc(results, func(r Result) bool { return !passed[r.Job.ID] }), err
}

func (r *Result) nextAt() int64 {
	switch {
	case r.State != Pending:
		return 0
	case r.Job.Blocked:
		return parkedAt
	}
	return cmp.Or(microsOf(r.NextAt), r.Job.due)
}

func (o *Outbox) addAttempts(ctx context.Context, tx *sql.Tx, results []Result, now time.Time) error {
	err := o.bulkExec(ctx, tx, addAttempts, len(results),
		columnOf(results, func(r *Result) int64 { return r.Job.ID }),
		columnOf(results, func(r *Result) int64 { return int64(r.Job.Attempts + 1) }),
		columnOf(results, func(r *Result) string { return r.Attempt.ID }),
		columnOf(results, func(r *Result) int64 { return microsOf(r.Attempt.StartedAt) }),
		columnOf(results, func(r *Result) int64 { return r.Attempt.Duration.Microseconds() }),
		columnOf(results, func(r *Result) int64 { return int64(r.Attempt.Status) }),
		columnOf(results, func(r *Result) string { return string(r.Attempt.Error) }),
		columnOf(results, func(r *Result) []byte { return r.Attempt.BodySHA256[:] }),
		columnOf(results, func(r *Result) string { return r.Attempt.Excerpt }))
	if err != nil {
		return err
	}
	attempts, failures := map[int64]int64{}, map[int64]int64{}
	for _, r := range results {
		attempts[r.Job.Endpoint]++
		if r.State != Delivered {
			failures[r.Job.Endpoint]++
		}
	}
	endpoints := slices.Sorted(maps.Keys(attempts))
	return o.bulkExec(ctx, tx, addHours, len(endpoints), columnOf(endpoints, func(e *int64) int64 { return *e }),
		columnOf(endpoints, func(e *int64) int64 { return attempts[*e] }),
		columnOf(endpoints, func(e *int64) int64 { return failures[*e] }), constantOf(microsOf(now.Truncate(time.Hour))))
}
