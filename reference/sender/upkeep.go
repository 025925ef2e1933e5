package sender

import (
	"context"
	"errors"
	"time"
)

const (
	pruneInterval = time.Hour
	// choreLease is how long a chore waits after its process has died. Running one twice at once is harmless.
	choreLease = 10 * time.Minute
)

// Prune deletes what is older than Config.Retention. Run calls it every hour.
func (s *Sender) Prune(ctx context.Context) error {
	now := time.Now()
	return s.outbox.Prune(ctx, now.Add(-s.config.Retention), now)
}

func (d *dispatcher) keepUp(ctx context.Context) {
	prune, digest := min(pruneInterval, d.config.Retention), d.config.DigestInterval
	look := min(time.Minute, prune/4)
	if digest > 0 {
		look = min(look, digest/4)
	}
	for live := true; live; live = pause(ctx, max(look, 10*time.Millisecond), nil) {
		if digest > 0 {
			d.offerDigests(ctx)
			d.report(ctx, "sending digests", d.chore(ctx, "digest", digest, d.sendDigests))
		}
		d.report(ctx, "pruning", d.chore(ctx, "prune", prune, func(ctx context.Context, _, _ time.Time) error { return d.Prune(ctx) }))
	}
}

// chore does periodic work in whichever process comes first. A period that fails is tried again.
func (d *dispatcher) chore(ctx context.Context, name string, interval time.Duration, work func(ctx context.Context, from, until time.Time) error) error {
	now := time.Now()
	// The margin lets results that were stamped within the period commit.
	margin := min(interval/2, time.Minute)
	from, ok, err := d.outbox.LeaseChore(ctx, name, interval+margin, now, now.Add(choreLease))
	if !ok {
		return err
	}
	until := from.Add((now.Sub(from) - margin) / interval * interval) //nolint:durationcheck // whole intervals
	if err = work(ctx, from, until); err != nil {
		until = from
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), d.slack)
	defer cancel()
	return errors.Join(err, d.outbox.FinishChore(ctx, name, until))
}
