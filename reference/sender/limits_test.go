package sender_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

func TestLargePayloadsAreBoundedAndStopNoOtherEndpoint(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		const room, sent = bodies.Total / sender.MaxPayload, bodies.Total/sender.MaxPayload + 2
		body := []byte(`"` + strings.Repeat("x", sender.MaxPayload-2) + `"`)
		var open, whole atomic.Int32
		proceed := make(chan struct{})
		slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if size, _ := io.Copy(io.Discard, r.Body); size == sender.MaxPayload {
				open.Add(1)
				<-proceed
				whole.Add(1)
			}
		}))
		t.Cleanup(slow.Close)
		must(f.Register(t.Context(), sender.Registration{URL: slow.URL, Scheme: "github", Types: []string{"slow"}}))(t)
		f.endpoint("200", sender.Registration{Types: []string{"quick"}})
		for range sent {
			f.emit(sender.Event{Type: "slow", Body: body})
		}
		claims := must(f.Outbox().Claim(t.Context(), []outbox.Want{{Endpoint: 1, Count: 1}}, time.Now(), time.Now()))(t)
		equal(t, "bytes in a claim", len(claims[1].Jobs[0].Body), 0)

		f.run()
		eventually(t, "the budget to fill", func() bool { return open.Load() >= room })
		f.await(f.emit(sender.Event{Type: "quick", Body: body}), sender.Delivered)
		equal(t, "open requests", open.Load(), room)
		close(proceed)
		eventually(t, "the rest", func() bool { return whole.Load() >= sent })
	})
}

func TestAClaimHoldsOneBodyForAllOfAnEventsEndpoints(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		f.endpoint("200", sender.Registration{})
		f.endpoint("200", sender.Registration{})
		for _, body := range []string{"1", "2"} {
			f.emit(sender.Event{Type: "t", Body: []byte(body)})
		}
		claims := must(f.Outbox().Claim(t.Context(), []outbox.Want{{Endpoint: 1, Count: 2}, {Endpoint: 2, Count: 2}}, time.Now(), time.Now()))(t)
		for i, want := range []string{"1", "2"} {
			one, other := claims[1].Jobs[i].Body, claims[2].Jobs[i].Body
			equal(t, "the body", string(other), want)
			equal(t, "its address", &other[0], &one[0])
		}
	})
}

func TestADeliveryCommittedAfterItsEndpointWasPrunedIsPrunedToo(t *testing.T) {
	each(t, sender.Config{Retention: time.Microsecond}, func(t *testing.T, f *fixture) {
		if f.db.Dialect == store.SQLite {
			return // its one writer cannot overlap a removal
		}
		_, id := f.endpoint("200", sender.Registration{})
		tx := must(f.db.BeginTx(t.Context(), nil))(t)
		must(f.Enqueue(t.Context(), tx, sender.Event{Type: "t"}))(t)
		check(t, errors.Join(f.Remove(t.Context(), everyone, id), f.Prune(t.Context()), tx.Commit()))
		rows := func() (count int) {
			check(t, f.db.QueryRow(`SELECT (SELECT COUNT(*) FROM conform_outbox_events) + (SELECT COUNT(*) FROM conform_outbox_deliveries) +
				(SELECT COUNT(*) FROM conform_outbox_endpoints) + (SELECT COUNT(*) FROM conform_outbox_totals)`).Scan(&count))
			return count
		}
		equal(t, "rows left behind", rows(), 2)
		f.run()
		eventually(t, "pruning", func() bool { return rows() == 0 })
	})
}

func TestAChallengeFollowsNoRedirect(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		f.config.Guard.MaxRedirects = 3
		elsewhere := httptest.NewServer(http.RedirectHandler(f.sim.Endpoint("200").URL, http.StatusTemporaryRedirect))
		t.Cleanup(elsewhere.Close)
		_, err := f.process().Register(t.Context(), sender.Registration{URL: elsewhere.URL, Secret: secret})
		if !errors.Is(err, sender.ErrUnverified) || !strings.Contains(err.Error(), "307") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStandardKeyHasTheSpecifiedLength(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		for size, allowed := range map[int]bool{23: false, 24: true, 64: true, 65: false} {
			key := signature.Secret("whsec_" + base64.StdEncoding.EncodeToString(make([]byte, size)))
			_, err := f.Register(t.Context(), sender.Registration{URL: f.sim.Endpoint("200").URL, Secret: key, VerifyLater: true})
			equal(t, fmt.Sprint(size, " bytes: ", err), err == nil, allowed)
		}
	})
}
