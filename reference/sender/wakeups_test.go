package sender

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/store"
)

// The recovery pass would hide a lost wake-up from the other tests, so this one runs without it.
func TestACommitWakesTheDispatcher(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var listening sync.WaitGroup
		defer listening.Wait()
		defer cancel()
		s, err := New(ctx, pgtest.Open(t, location), Config{})
		if err != nil {
			t.Fatal(err)
		}
		endpoint := outbox.Destination{ID: "ep", Types: []string{"t"}, Status: Active}
		if err := s.outbox.AddEndpoint(ctx, &endpoint); err != nil {
			t.Fatal(err)
		}
		d := newDispatcher(s)
		if s.db.Dialect == store.SQLite {
			s.dispatch.Store(d)
		} else {
			listening.Go(func() { d.listen(ctx) }) // s does not know of d, as if it were another process
		}
		for len(d.claimSignal) == 0 { // the first commits may come before LISTEN
			err := s.db.Write(ctx, func(tx *sql.Tx) error {
				_, err := s.Enqueue(ctx, tx, Event{Type: "t"})
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		if wants, _ := d.plan(time.Now()); len(wants) != 1 || wants[0].Endpoint != endpoint.Seq {
			t.Errorf("it would claim %v", wants)
		}
	})
}

func TestOnlyARefusedDigestIsOfferedAgain(t *testing.T) {
	var offered []string
	s := &Sender{config: Config{Logger: slog.New(slog.DiscardHandler), OnDigest: func(_ context.Context, digest Digest) error {
		if offered = append(offered, digest.Tenant); digest.Tenant != "good" {
			return errors.New("no such mailbox")
		}
		return nil
	}}}
	s.metrics = newMetrics(s)
	d := newDispatcher(s)
	d.refusedDigests = []Digest{{Tenant: "bad", Until: time.Now()}, {Tenant: "good", Until: time.Now()}, {Tenant: "old"}}
	d.offerDigests(t.Context())
	d.offerDigests(t.Context())
	if want := []string{"bad", "good", "old", "bad"}; !slices.Equal(offered, want) {
		t.Errorf("got %v, want %v", offered, want)
	}
}
