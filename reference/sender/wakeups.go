package sender

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/webhook-conform/conform/internal/outbox"
)

const recoveryInterval = time.Second

// recoverLost finds the work of which no wake-up tells: its notice was lost, its worker died, or another
// process wrote it to SQLite.
func (d *dispatcher) recoverLost(ctx context.Context) {
	for live := true; live; {
		start := time.Now()
		d.call(ctx, "looking for due deliveries", func(ctx context.Context) error {
			waiting, err := d.outbox.Waiting(ctx)
			d.mu.Lock()
			for endpoint, due := range waiting {
				if due.Sub(start) < laneMemory {
					d.lane(endpoint).dueBy(due)
				}
			}
			d.mu.Unlock()
			signal(d.claimSignal)
			return err
		})
		// With very many endpoints waiting, the pass keeps to a tenth of the time.
		rest := min(max(recoveryInterval, 10*time.Since(start)), laneMemory/2)
		d.call(ctx, "counting new deliveries", d.outbox.CountArrivals)
		live = pause(ctx, rest, nil)
	}
}

// listen hears of the commits of other transactions and processes on PostgreSQL.
func (d *dispatcher) listen(ctx context.Context) {
	for live := true; live; live = pause(ctx, time.Second, nil) {
		d.report(ctx, "listening for events", withPgx(ctx, d.db, func(conn *pgx.Conn) error {
			defer conn.Close(ctx) // a connection that listens must not be used again
			return d.hear(ctx, conn)
		}))
	}
}

func (d *dispatcher) hear(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, "LISTEN "+outbox.Channel); err != nil {
		return err
	}
	for {
		notice, err := conn.WaitForNotification(ctx)
		if err != nil {
			return fmt.Errorf("waiting for a notice: %w", err)
		}
		text, changed := strings.CutPrefix(notice.Payload, "!")
		if endpoint, err := strconv.ParseInt(text, 10, 64); err == nil {
			d.wake(changed, endpoint)
		}
	}
}
