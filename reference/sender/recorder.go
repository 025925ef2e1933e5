package sender

import (
	"context"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
)

const (
	// linger lets results gather into one commit. A crash repeats the requests of about this long.
	linger    = 25 * time.Millisecond
	maxRecord = 2048
)

// finish hands a result to the recorder. The caller holds the mutex.
func (d *dispatcher) finish(l *lane, r outbox.Result) {
	r.Job.Body = nil
	if r.Disable {
		l.goneUntil = time.Now().Add(longestGap)
	}
	if len(d.results) == 0 {
		d.waitingSince = time.Now()
		signal(d.recordSignal)
	}
	d.results = append(d.results, r)
	// The next event of an ordered resource waits for this record.
	if r.Disable || r.Job.Resource.Valid && r.State != Pending || len(d.results) == maxRecord {
		signal(d.urgentSignal)
	}
}

// recordResults writes results until ctx ends, and then what is left.
func (d *dispatcher) recordResults(ctx context.Context) {
	for live := true; live; {
		select {
		case <-d.recordSignal:
		case <-ctx.Done():
		}
		live = pause(ctx, linger, d.urgentSignal)

		d.mu.Lock()
		batch := d.results
		d.results, d.writingSince, d.waitingSince = nil, d.waitingSince, time.Time{}
		d.mu.Unlock()
		if len(batch) == 0 {
			continue
		}
		record := func(ctx context.Context) error { return d.outbox.Record(ctx, batch, time.Now()) }
		for !d.call(context.WithoutCancel(ctx), "recording attempts", record) {
			if !pause(ctx, databasePause, nil) {
				return // their leases will run out, and they will be sent again
			}
		}
		d.recorded(batch)
	}
}

func (d *dispatcher) recorded(batch []outbox.Result) {
	for _, r := range batch {
		d.metrics.observe(r)
	}
	now := time.Now()
	d.mu.Lock()
	for _, r := range batch {
		l := d.lanes[r.Job.Endpoint]
		l.held--
		l.dueBy(r.NextAt)
		if r.Disable {
			l.goneUntil, l.changed = now, true
		}
		if r.Disable || r.Job.Resource.Valid || r.State == Pending && r.Attempt == nil {
			l.dueBy(now)
		}
	}
	d.writingSince = time.Time{}
	d.mu.Unlock()
	signal(d.claimSignal)
}
