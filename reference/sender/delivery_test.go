package sender_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/store"
	"github.com/webhook-conform/conform/simulator"
)

func TestOnlyCommittedEventsAreSent(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		remote, id := f.endpoint("200", sender.Registration{})
		f.run()
		var kept string
		for _, commit := range []bool{false, true} {
			tx := must(f.db.BeginTx(t.Context(), nil))(t)
			kept = must(f.Enqueue(t.Context(), tx, sender.Event{Type: "a.b", Version: 3, Data: json.RawMessage(`{ "n": 1.0 }`)}))(t).EventID
			if commit {
				check(t, tx.Commit())
			} else {
				check(t, tx.Rollback())
			}
		}
		delivery := f.await(kept, sender.Delivered)
		got := remote.Requests()
		equal(t, "requests", len(got), 1)
		equal(t, "envelope", gjson.GetBytes(got[0].Body, "[id,type,version,data]").Raw, `["`+kept+`","a.b",3,{"n":1.0}]`)
		equal(t, "payload", delivery.Payload, string(got[0].Body))
		equal(t, "stored", len(must(f.Deliveries(t.Context(), everyone, sender.DeliveryFilter{}))(t)), 1)
		h := f.health(id)
		equal(t, "totals", fmt.Sprint(h.Pending, h.Delivered, h.Dead, h.Attempts, h.Failures), "0 1 0 1 0")
	})
}

func TestAnswersDecideWhatHappens(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		f.run()
		rows := []struct {
			script, history string
			state           sender.State
			reason, event   string
			remote          *simulator.Endpoint
		}{
			{script: "204", history: "204", state: sender.Delivered},
			{script: "200:binary", history: "200", state: sender.Delivered},
			{script: "200:endless", history: "200", state: sender.Delivered},
			{script: "200:truncate", history: "200", state: sender.Delivered},
			{script: "408,429,202", history: "408client-error 429client-error 202", state: sender.Delivered},
			{script: "reset,garbage,200", history: "0network 0network 200", state: sender.Delivered},
			{script: "500:binary", history: "500server-error 500server-error 500server-error", state: sender.Dead, reason: sender.ReasonExhausted},
			{script: "422", history: "422client-error", state: sender.Dead, reason: sender.ReasonRejected},
			{script: "307:loop", history: "307redirect", state: sender.Dead, reason: sender.ReasonRejected},
			{script: "410", history: "410gone", state: sender.Dead, reason: sender.ReasonGone},
		}
		for i := range rows {
			rows[i].remote, _ = f.endpoint(rows[i].script, sender.Registration{Tenant: rows[i].script})
			rows[i].event = f.emit(sender.Event{Tenant: rows[i].script})
		}
		attemptIDs := map[string]bool{}
		for _, row := range rows {
			delivery, requests := f.await(row.event, row.state), row.remote.Requests()
			equal(t, row.script+" reason", delivery.Reason, row.reason)
			equal(t, row.script+" requests", len(requests), len(delivery.History))
			var history []string
			for i, a := range delivery.History {
				history = append(history, fmt.Sprintf("%d%s", a.Status, a.Error))
				r := requests[i]
				if !r.Signature.Valid || r.EventID != row.event || r.Header.Get(sender.AttemptHeader) != a.ID || attemptIDs[a.ID] ||
					a.BodySHA256 != sha256.Sum256(r.Body) || a.Duration <= 0 || len(a.Excerpt) > 2000 {
					t.Errorf("%s: attempt %+v does not fit request %v", row.script, a, r.GomegaString())
				}
				attemptIDs[a.ID] = true
			}
			equal(t, row.script, strings.Join(history, " "), row.history)
		}
	})
}

func TestTimeoutsAndRetryAfter(t *testing.T) {
	each(t, sender.Config{Policy: sender.Policy{Timeout: 2 * time.Second, RetryAfterMax: 1200 * time.Millisecond}}, func(t *testing.T, f *fixture) {
		f.run()
		f.endpoint("hang,200", sender.Registration{Tenant: "hangs"})
		asks, _ := f.endpoint("503:retry-after=99999,200", sender.Registration{Tenant: "asks"})
		hung := f.emit(sender.Event{Tenant: "hangs"})
		f.await(f.emit(sender.Event{Tenant: "asks"}), sender.Delivered)
		got := asks.Requests()
		if gap := got[1].Arrived.Sub(got[0].Answered); gap < 1200*time.Millisecond {
			t.Errorf("retried after %v", gap)
		}
		if !got[1].Signature.Time.After(got[0].Signature.Time) {
			t.Error("the retry has the first attempt's timestamp")
		}
		equal(t, "class", f.await(hung, sender.Delivered).History[0].Error, sender.ErrorTimeout)
	})
}

func TestFanOutFollowsSubscriptions(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		_, all := f.endpoint("200", sender.Registration{Tenant: "a"})
		_, paid := f.endpoint("200", sender.Registration{Tenant: "a", Types: []string{"paid", "sent", "paid"}})
		_, other := f.endpoint("200", sender.Registration{Tenant: "b", Types: []string{"paid"}})
		for _, event := range []sender.Event{{Tenant: "a", Type: "paid"}, {Tenant: "a", Type: "pai"}, {Tenant: "c", Type: "paid"}} {
			f.emit(event)
		}
		equal(t, "pending", fmt.Sprint(f.health(all).Pending, f.health(paid).Pending, f.health(other).Pending), "2 1 0")
		if _, err := f.Emit(t.Context(), sender.Event{Tenant: "a", Type: "paid", Endpoint: other}); !errors.Is(err, sender.ErrNotFound) {
			t.Errorf("an event for another tenant's endpoint: %v", err)
		}
	})
}

func TestAGivenIDMakesEmitRepeatable(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		_, id := f.endpoint("200", sender.Registration{})
		event := sender.Event{ID: "order-1", Type: "paid", Data: json.RawMessage(`{"n":1}`)}
		equal(t, "first", must(f.Emit(t.Context(), event))(t), sender.Receipt{EventID: "order-1", Deliveries: 1})
		equal(t, "second", must(f.Emit(t.Context(), event))(t), sender.Receipt{EventID: "order-1", Repeat: true})
		event.Data = json.RawMessage(`{"n":2}`)
		if _, err := f.Emit(t.Context(), event); !errors.Is(err, sender.ErrConflict) {
			t.Errorf("other content under the same id: %v", err)
		}
		event.Tenant = "another"
		equal(t, "another tenant", must(f.Emit(t.Context(), event))(t), sender.Receipt{EventID: "order-1"})
		equal(t, "pending", f.health(id).Pending, 1)
	})
}

// gate is an endpoint that holds every request until it is opened.
type gate struct {
	*simulator.Endpoint
	open func()
}

func (f *fixture) gate(status int) gate {
	opened := make(chan struct{})
	remote := must(f.sim.Handle(simulator.EndpointConfig{Respond: func(ctx context.Context, _ *simulator.Request) simulator.Step {
		select {
		case <-opened:
		case <-ctx.Done():
		}
		return simulator.Step{Status: status}
	}}))(f.t)
	return gate{remote, sync.OnceFunc(func() { close(opened) })}
}

func TestHangingEndpointsDelayNoOther(t *testing.T) {
	config := sender.Config{Concurrency: 4, EndpointConcurrency: 3, Policy: sender.Policy{Timeout: 5 * time.Minute}}
	each(t, config, func(t *testing.T, f *fixture) {
		slow := f.gate(200)
		defer slow.open()
		f.register(slow.Endpoint, sender.Registration{Tenant: "slow"})
		for range 10 {
			f.emit(sender.Event{Tenant: "slow"})
		}
		f.run()
		slow.Wait(t, 3)
		others := f.gate(200)
		defer others.open()
		for range 5 {
			f.register(others.Endpoint, sender.Registration{Tenant: "others"})
		}
		f.emit(sender.Event{Tenant: "others"})
		others.Wait(t, 5)

		f.endpoint("200", sender.Registration{Tenant: "quick"})
		f.await(f.emit(sender.Event{Tenant: "quick"}), sender.Delivered)
		equal(t, "open requests to one endpoint", len(slow.Requests()), 3)
		slow.open()
		slow.Wait(t, 10)
	})
}

func TestOrderedEndpointsGetEachResourceInTurn(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		const resources, steps = 4, 6
		var mu sync.Mutex
		finished := map[string]int64{}
		remote := must(f.sim.Handle(simulator.EndpointConfig{Respond: func(_ context.Context, r *simulator.Request) simulator.Step {
			mu.Lock()
			defer mu.Unlock()
			resource, step := gjson.GetBytes(r.Body, "data.resource").Raw, gjson.GetBytes(r.Body, "data.step").Int()
			equal(t, "step of resource "+resource, step, finished[resource])
			if step%2 == 0 && r.Attempt == 1 {
				return simulator.Step{Status: 503}
			}
			if finished[resource]++; step == 3 {
				return simulator.Step{Status: 400} // a dead event does not hold up the rest
			}
			return simulator.Step{}
		}}))(t)
		id := f.register(remote, sender.Registration{Ordered: true})
		f.run()
		f.process().run()
		for step := range steps {
			for resource := range resources {
				f.emit(sender.Event{Resource: fmt.Sprint(resource), Data: fmt.Appendf(nil, `{"resource":%d,"step":%d}`, resource, step)})
			}
		}
		eventually(t, "all to finish", func() bool { return f.health(id).Pending == 0 })
		equal(t, "delivered", f.health(id).Delivered, resources*(steps-1))
	})
}

func TestProcessesShareTheWorkWithoutRepeats(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		const events = 300
		remote, id := f.endpoint("200", sender.Registration{})
		for range 3 {
			f.process().run()
		}
		tx := must(f.db.BeginTx(t.Context(), nil))(t)
		for range events {
			must(f.Enqueue(t.Context(), tx, sender.Event{Type: "t"}))(t)
		}
		check(t, tx.Commit())
		eventually(t, "all to be delivered", func() bool { return f.health(id).Delivered == events })
		equal(t, "requests", len(remote.Requests()), events)
		equal(t, "pending", f.health(id).Pending, 0)
	})
}

func TestALostLeaseIsRecoveredAndFenced(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		remote, id := f.endpoint("200", sender.Registration{})
		event := f.emit(sender.Event{})
		box, seq := f.Outbox(), f.health(id).Seq
		expiry := time.Now().Add(300 * time.Millisecond)
		lost := must(box.Claim(t.Context(), []outbox.Want{{Endpoint: seq, Count: 5}}, time.Now(), expiry))(t)[seq].Jobs
		f.run()
		f.await(event, sender.Delivered)
		if arrived := remote.Requests()[0].Arrived; arrived.Before(expiry) {
			t.Errorf("sent %v before the lease ran out", expiry.Sub(arrived))
		}
		check(t, box.Record(t.Context(), []outbox.Result{{Job: &lost[0], State: sender.Dead, Attempt: &sender.Attempt{}}}, time.Now()))
		equal(t, "attempts", f.await(event, sender.Delivered).Attempts, 1)
		equal(t, "dead", f.health(id).Dead, 0)
	})
}

func TestStoppingRecordsOpenRequests(t *testing.T) {
	each(t, sender.Config{}, func(t *testing.T, f *fixture) {
		slow := f.gate(200)
		id := f.register(slow.Endpoint, sender.Registration{})
		stop := f.run()
		f.emit(sender.Event{})
		slow.Wait(t, 1)
		time.AfterFunc(100*time.Millisecond, slow.open)
		stop()
		equal(t, "delivered", f.health(id).Delivered, 1)
	})
}

// The pool is the application's, so a claim's settings must end with the claim.
func TestClaimsLeaveCommitsDurable(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t, pgtest.Location(t, store.PostgreSQL))
	s := must(sender.New(t.Context(), db, sender.Config{}))(t)
	db.SetMaxOpenConns(1)
	must(s.Outbox().Claim(t.Context(), []outbox.Want{{Endpoint: 1, Count: 1}}, time.Now(), time.Now()))(t)
	var settings string
	check(t, db.QueryRow(`SELECT current_setting('synchronous_commit') || ' ' || current_setting('enable_seqscan')`).Scan(&settings))
	equal(t, "settings", settings, "on on")
}
