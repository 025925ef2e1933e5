package sender

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

// maxDigestLines keeps a digest under MaxPayload.
const maxDigestLines = 100

// Digest tells a tenant of the deliveries that died in one period and have not been redriven.
// It is sent as an event of TypeDigest, to the endpoints subscribed to that type or to all.
type Digest struct {
	// ID is the same each time that this digest is offered.
	ID     string    `json:"id"`
	Tenant string    `json:"tenant"`
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`
	// Failed counts them all. Failures has a line for each endpoint and reason, up to 100.
	Failed   int64      `json:"failed"`
	Failures []Failures `json:"failures"`
}

func (d *dispatcher) sendDigests(ctx context.Context, from, until time.Time) error {
	// A digest that dies is not itself reported, or one broken endpoint would be told so for ever.
	lines, err := d.outbox.Failures(ctx, from, until, TypeDigest)
	for len(lines) > 0 && err == nil {
		tenant := lines[0].Tenant
		digest := Digest{ID: derivedID("%d %d %s", from.UnixMicro(), until.UnixMicro(), tenant), Tenant: tenant, From: from, Until: until}
		for ; len(lines) > 0 && lines[0].Tenant == tenant; lines = lines[1:] {
			digest.Failed += lines[0].Count
			if len(digest.Failures) < maxDigestLines {
				digest.Failures = append(digest.Failures, lines[0])
			}
		}
		if err = d.emitDigest(ctx, digest); err == nil && d.config.OnDigest != nil && !d.offer(ctx, digest) {
			d.refusedDigests = append(d.refusedDigests, digest)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (d *dispatcher) offer(ctx context.Context, digest Digest) (taken bool) {
	return d.report(ctx, "passing on a digest", d.config.OnDigest(ctx, digest))
}

// offerDigests tries again with those that OnDigest refused. Failing the whole period instead would let one tenant's
// bad address repeat everyone else's mail.
func (d *dispatcher) offerDigests(ctx context.Context) {
	d.refusedDigests = slices.DeleteFunc(d.refusedDigests, func(digest Digest) bool {
		return d.offer(ctx, digest) || time.Since(digest.Until) > 24*time.Hour
	})
}

func (s *Sender) emitDigest(ctx context.Context, digest Digest) error {
	data, err := json.Marshal(digest)
	if err != nil {
		return err
	}
	sent, err := s.Emit(ctx, Event{ID: digest.ID, Tenant: digest.Tenant, Type: TypeDigest, Data: data})
	switch {
	case errors.Is(err, ErrConflict):
		return nil // it was sent, and its counts have changed since
	case err == nil && sent.Deliveries == 0 && !sent.Repeat && s.config.OnDigest == nil:
		s.config.Logger.Warn("a digest reached nobody: the tenant has no active endpoint subscribed to "+TypeDigest,
			"tenant", digest.Tenant, "failed", digest.Failed)
	}
	return err
}
