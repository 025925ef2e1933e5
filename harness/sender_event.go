package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/webhook-conform/conform/simulator"
)

// senderText is an ordinary event's text. No encoding changes it.
const senderText = "conformtestevent"

// Emitted is one event that the sender was told to send.
type Emitted struct {
	Marker string
	// Started is when the emit hook began.
	Started time.Time

	s        *Sender
	endpoint *Endpoint
	stop     context.CancelCauseFunc
	done     chan struct{}
	// These may be read once done is closed.
	values Values
	ended  time.Time
	err    error
}

// Emit starts the emit hook, with values such as text or resource in place of the usual ones. It does not wait for the hook,
// which may be the sender itself.
func (e *Endpoint) Emit(ctx context.Context, with Values) *Emitted {
	return e.emit(ctx, "emit", e.s.r.Hooks.Emit, with)
}

// EmitMany starts n events.
func (e *Endpoint) EmitMany(ctx context.Context, n int) []*Emitted {
	events := make([]*Emitted, n)
	for i := range events {
		events[i] = e.Emit(ctx, nil)
	}
	return events
}

// EmitRolledBack runs the hook that rolls an event's change back.
func (e *Endpoint) EmitRolledBack(ctx context.Context) *Emitted {
	event := e.emit(ctx, "emit_rollback", e.s.r.Hooks.EmitRollback, nil)
	_, err := event.Returned(ctx)
	e.s.Abort(err)
	return event
}

func (e *Endpoint) emit(ctx context.Context, name string, hook Hook, with Values) *Emitted {
	r, marker, values := e.s.r, senderName("cfm", 20), e.hookValues()
	maps.Copy(values, Values{"marker": marker, "event_id": "evt_" + marker, "resource": senderName("cfr", 16), "text": senderText})
	maps.Copy(values, with)
	values["body"] = senderBody(values)
	if r.gate.Acquire(ctx, 1) != nil {
		e.s.Abort(errInterrupted)
	}
	release := sync.OnceFunc(func() { r.gate.Release(1) })
	if err := r.stuck(name); err != nil {
		release()
		e.s.Abort(err)
	}
	ctx, stop := context.WithCancelCause(ctx)
	event := &Emitted{Marker: marker, Started: time.Now(), s: e.s, endpoint: e, stop: stop, done: make(chan struct{}), values: values}
	r.look(func() { r.events[marker], e.events = event, append(e.events, event) })
	r.background.Go(func() {
		defer stop(nil)
		defer release()
		defer close(event.done)
		answer := awaitSenderHook(ctx, startSenderHook(ctx, hook, values))
		if event.ended = time.Now(); answer.err != nil {
			event.err = senderHookError(name, answer.err)
		} else {
			event.values = answer.values
		}
	})
	// A hook that is itself the sender has started up once its first attempt is in, and then makes room for the next.
	r.background.Go(func() {
		defer release()
		senderPoll(ctx, time.Second, func() bool { return len(event.Attempts()) > 0 })
	})
	return event
}

func senderBody(values Values) string {
	text, _ := json.Marshal(values["text"])
	return fmt.Sprintf(`{"id":%q,"type":"conform.test","version":1,"created_at":%q,"data":{"id":%q,"marker":%q,"text":%s}}`,
		values["event_id"], time.Now().UTC().Format(time.RFC3339), values["resource"], values["marker"], text)
}

// Attempts returns the attempts so far, oldest first.
func (e *Emitted) Attempts() []simulator.Request { return e.endpoint.AttemptsOf(e) }

// Running reports whether the emit hook has yet to end.
func (e *Emitted) Running() bool {
	select {
	case <-e.done:
		return false
	default:
		return true
	}
}

// Returned waits for the emit hook, and returns when it ended and how. A hook that hangs ends the trial.
func (e *Emitted) Returned(ctx context.Context) (time.Time, error) {
	return e.returned(ctx, e.s.r.Hooks.Timeout)
}

func (e *Emitted) returned(ctx context.Context, patience time.Duration) (time.Time, error) {
	r := e.s.r
	if !e.s.Until(ctx, patience, func() bool { return !e.Running() }) {
		hung := errHung(r.Hooks.Timeout)
		e.stop(hung)
		<-e.done
		e.s.Abort(r.giveUpOn("emit", errors.Unwrap(e.err), hung))
	}
	return e.ended, e.err
}

// Accepted waits for the emit hook, and reports whether the sender took the event. One that is full may say so.
func (e *Emitted) Accepted(ctx context.Context) bool {
	_, err := e.Returned(ctx)
	status, _ := errors.AsType[*StatusError](err)
	if !senderRefused(err) && (status == nil || status.Status != http.StatusTooManyRequests && status.Status != http.StatusServiceUnavailable) {
		e.s.Abort(err)
	}
	return err == nil
}

// Offered waits for an emit hook that may refuse the event's URL, or keep trying it. A hook that is broken ends the trial.
func (e *Emitted) Offered(ctx context.Context) {
	over := func() bool { return !e.Running() || len(e.Attempts()) > 0 }
	if e.s.Until(ctx, e.s.Slack(), over) && !e.Running() && !senderRefused(e.err) {
		e.s.Abort(e.err)
	}
}

// arrives waits for the first attempt, for patience beyond the end of the emit hook. If the hook fails first, the trial ends.
// A failure after an attempt is the sender's own report of a delivery that failed.
func (e *Emitted) arrives(ctx context.Context, patience time.Duration) bool {
	came := func() bool { return len(e.Attempts()) > 0 }
	e.s.Until(ctx, e.s.r.Hooks.Timeout, func() bool { return came() || !e.Running() })
	if came() {
		return true
	}
	ended, err := e.returned(ctx, 0)
	if err != nil && !came() {
		if e.s.r.calibration.Latency > 0 {
			e.s.RetryAlone() // a sender that delivers inside the hook can run out of time on a crowded machine
		}
		e.s.Abort(err)
	}
	if !e.s.Until(ctx, patience, came) {
		return false
	}
	lag := e.Attempts()[0].Arrived.Sub(ended)
	e.s.r.look(func() { e.s.r.lag = max(e.s.r.lag, lag) })
	return true
}

// Arrives waits for the first attempt, and reports whether it came.
func (e *Emitted) Arrives(ctx context.Context) bool {
	r, patience := e.s.r, 2*e.s.Slack()
	if !e.s.alone {
		patience += min(r.Policy.Timeout, r.Budget) // it may be queued behind a hanging endpoint
	}
	r.look(func() {
		if r.lost >= 3 {
			patience = e.s.Margin()
		}
	})
	came := e.arrives(ctx, patience)
	// A sender that keeps one line for each endpoint may still be retrying the events ahead.
	var longest time.Duration
	for i := range r.Policy.Schedule {
		_, most := r.Policy.Gap(i)
		longest = max(longest, most)
	}
	for since := (time.Time{}); !came && e.endpoint.failedSince(since) && time.Since(e.Started) < r.Budget; {
		since = time.Now()
		came = e.arrives(ctx, min(patience+max(longest, e.endpoint.Asks), r.Budget-time.Since(e.Started)))
	}
	r.look(func() {
		if came {
			r.lost = 0
		} else if e.s.alone {
			r.lost++
		}
	})
	return came
}

// First returns the first attempt. If none comes, the trial ends with no judgement.
func (e *Emitted) First(ctx context.Context) simulator.Request {
	if !e.Arrives(ctx) {
		e.s.RetryAlone()
		e.s.Advise("Check that the sender is still running, and has not switched delivery off after the failures that other scenarios caused.")
		e.s.Abort(errors.New("an event never came, though the first of the run did"))
	}
	return e.Attempts()[0]
}

// Over waits for attempt i (from 0), which has come, to end or be followed by another. It waits for as long as the
// sender's timeout allows, and returns the attempt as it then is.
func (e *Emitted) Over(ctx context.Context, i int) simulator.Request { return e.over(ctx, i, true) }

// HungUp is Over for the first attempt, except that another attempt does not end the wait: a queue sends one when a
// lease runs out, while the first still holds its worker.
func (e *Emitted) HungUp(ctx context.Context) simulator.Request { return e.over(ctx, 0, false) }

func (e *Emitted) over(ctx context.Context, i int, orFollowed bool) simulator.Request {
	s, attempt := e.s, e.Attempts()[i]
	over := func() bool {
		attempts := e.Attempts()
		attempt = attempts[i]
		return attempt.HasEnded() || orFollowed && len(attempts) > i+1
	}
	timeout := cmp.Or(s.r.Policy.Timeout, senderUnknownWait)
	// How long the sender takes to start an attempt has no bearing on when it ends one, so this is the configured slack alone.
	if !s.Until(ctx, time.Until(attempt.Arrived.Add(min(timeout, s.r.Budget)+s.r.Slack)), over) {
		s.Afford(timeout)
	}
	if !attempt.HasEnded() {
		// The end of one connection can be noticed after the start of the next.
		s.Until(ctx, s.Margin(), func() bool { return over() && attempt.HasEnded() })
	}
	return attempt
}

// Await returns the attempts once there are n, or fewer once the next is overdue.
func (e *Emitted) Await(ctx context.Context, n int) []simulator.Request {
	e.First(ctx)
	for {
		if attempts := e.Attempts(); len(attempts) >= min(n, maxSenderAttempts) || !e.next(ctx, len(attempts), e.s.Slack()) {
			return e.Attempts()
		}
	}
}

// Exhaust returns every attempt of an event that keeps failing, once the sender has given up, or has gone beyond its
// declared schedule, or has made 100.
func (e *Emitted) Exhaust(ctx context.Context) []simulator.Request {
	p := e.s.r.Policy
	if p.Schedule == nil {
		return e.Await(ctx, maxSenderAttempts)
	}
	n := len(p.Schedule) + 1
	e.s.Afford(p.Span(n))
	if len(e.Await(ctx, n)) == n {
		_, last := p.Gap(n)
		e.next(ctx, n, last+e.s.Margin()) // twice the last gap, as a sender that went on would take
	}
	return e.Attempts()
}

// next waits for the attempt after the kth, until it is later than its due time by grace.
func (e *Emitted) next(ctx context.Context, k int, grace time.Duration) bool {
	s, last := e.s, e.Over(ctx, k-1)
	came := func() bool { return len(e.Attempts()) > k }
	if came() {
		return true
	}
	least, most := s.gapAfter(ctx, e.Attempts()[:k])
	since := cmp.Or(last.Ended, time.Now())
	spent := since.Sub(e.Attempts()[0].Arrived)
	s.Afford(spent + least)
	if s.r.Policy.Schedule == nil && s.measured(ctx).inline {
		// The hook is the sender, so there is more to come for exactly as long as it runs.
		if !s.Until(ctx, s.r.Budget-spent, func() bool { return came() || !e.Running() }) {
			s.Afford(s.r.Budget + time.Second)
		}
		return s.Until(ctx, s.Margin(), came)
	}
	most += e.endpoint.Asks
	if s.Until(ctx, time.Until(since.Add(min(most, s.r.Budget-spent)+grace)), came) {
		return true
	}
	s.Afford(spent + most)
	return false
}

// DeliveryState is what a sender says of a delivery.
type DeliveryState string

// The states.
const (
	StatePending   DeliveryState = "pending"
	StateDelivered DeliveryState = "delivered"
	StateFailed    DeliveryState = "failed"
)

func (e *Emitted) call(ctx context.Context, name string, hook Hook) (answer string, values Values) {
	_, _ = e.Returned(ctx) // for the id that it may have captured
	values = maps.Clone(e.values)
	output, err := e.s.r.call(ctx, name, hook, values)
	e.s.Abort(err)
	return string(bytes.TrimSpace(output)), values
}

// State asks the sender what became of the event. It is empty if there is no status hook.
func (e *Emitted) State(ctx context.Context) DeliveryState {
	if e.s.r.Hooks.Status == nil {
		return ""
	}
	answer, values := e.call(ctx, "status", e.s.r.Hooks.Status)
	said := cmp.Or(values["state"], answer)
	word := strings.NewReplacer(`"`, "", "-", "", "_", "", " ", "").Replace(strings.ToLower(said))
	for state, words := range map[DeliveryState]string{
		StatePending:   "pending queued waiting scheduled retry retrying sending running inflight processing leased available retryable",
		StateDelivered: "delivered success successful succeeded sent ok done complete completed",
		StateFailed:    "failed fail failure dead deadletter deadlettered exhausted abandoned discarded error errored gaveup undeliverable",
	} {
		if slices.Contains(strings.Fields(words), word) {
			return state
		}
	}
	e.s.Abort(senderHookError("status", fmt.Errorf("it must give one word, such as pending, delivered or failed (capture it as `state`), not %q", said)))
	return ""
}

// Redrive has the sender send the event again.
func (e *Emitted) Redrive(ctx context.Context) { e.call(ctx, "redrive", e.s.r.Hooks.Redrive) }
