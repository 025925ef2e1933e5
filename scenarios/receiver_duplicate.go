package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
)

const (
	fixInbox = "Insert the event id under a unique index, and do the work only if the insert won."
	// A race that one round misses is seldom missed by all. Sixteen copies keep every worker of a small server busy.
	raceRounds, raceCopies = 6, 16
	// Between instances a few copies will do, since each instance need only get one.
	replicaRounds, replicaCopies = 3, 8
	// raceStall is far longer than the copies of one round take to arrive.
	raceStall = 150 * time.Millisecond
	// callPatience is how long a stalled or failed call may take to come, behind a queue.
	callPatience = 30 * time.Second
)

func receiverDuplicate() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.duplicate.acknowledged", Level: harness.Must,
		Requirement: "A duplicate of a finished event gets 2xx.",
		Why:         "After a 409 or a 5xx the provider goes on retrying, and may disable the endpoint.",
		Fix:         "Catch the unique index's violation, and answer 2xx.",
		Cost:        harness.Cost{Requests: 2, Events: 1},
		Run:         duplicateAcknowledged,
	}, {
		ID: "receiver.duplicate.identical", Level: harness.Must,
		Requirement: "The same request, sent again, has no second effect.",
		Why:         "Delivery is at least once: a lost answer makes the provider send the event again.",
		Fix:         fixInbox,
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 3, Events: 1},
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			event := r.NewEvent(ctx)
			r.Sent("one request three times, byte for byte: twice in a row, and again after its effect")
			first := r.Deliver(ctx, event)
			r.Offer(ctx, event, events.Replay(first.Request))
			awaitControl(ctx, r, event, first)
			redeliver(ctx, r, event, events.Replay(first.Request))
			expectOnce(ctx, g, r, event)
		},
	}, {
		ID: "receiver.duplicate.resigned", Level: harness.Must,
		Requirement: "A retry with a new timestamp, signature and attempt id has no second effect.",
		Why:         "A provider signs each attempt afresh. Only the event id stays the same.",
		Fix:         "Deduplicate by the event id, not by the signature, the timestamp or the attempt's id. " + fixInbox,
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 2, Events: 1},
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			event := r.NewEvent(ctx)
			r.Sent("one event twice, each attempt signed afresh")
			deliverControl(ctx, r, event, firstAttempt())
			redeliver(ctx, r, event)
			expectOnce(ctx, g, r, event)
		},
	}, {
		ID: "receiver.duplicate.concurrent", Level: harness.Must,
		Requirement: "Copies of one event that arrive together have one effect.",
		Why:         "Code that looks the id up and then inserts it lets every copy past the look-up.",
		Fix:         fixInbox,
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: raceRounds*raceCopies + 4, Events: raceRounds},
		Run:         duplicateConcurrent,
	}, {
		ID: "receiver.duplicate.after-disconnect", Level: harness.Must,
		Requirement: "An event has one effect if the provider hangs up and retries while the first copy runs.",
		Why:         "That is what a timeout looks like. The first copy may finish, or be cancelled halfway.",
		Fix:         "Claim the id before the work, and give the claim up in the same transaction if the work is cancelled.",
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 6, Events: 3},
		Run:         duplicateAfterDisconnect,
	}, {
		ID: "receiver.duplicate.forged-first", Level: harness.Must,
		Requirement: "A forgery does not use up the id of the real event.",
		Why:         "Otherwise whoever can guess an id can suppress that event.",
		Fix:         "Record the id only after the signature has been verified.",
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 2, Events: 1},
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			event := r.NewEvent(ctx)
			r.Sent("a forgery, and then the real event with the same id")
			event.Label = "the forgery"
			r.Forge(ctx, event, events.WrongSecret())
			g.Expect(r.SettledEffects(ctx, event)).To(harness.NotHaveHappened())
			event.Label = "the real event"
			expect2xx(ctx, g, r, r.Deliver(ctx, event))
			g.Expect(r.AwaitedEffects(ctx, event)).To(harness.HaveHappened())
			r.Saw("the real event had its effect")
		},
	}, {
		ID: "receiver.duplicate.distinct-events", Level: harness.Must,
		Requirement: "Events that are alike but for their ids each have their effect.",
		Why:         "Too coarse a key, such as the type or the time, drops real events as duplicates.",
		Fix:         "Deduplicate by the whole event id.",
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 3, Events: 3},
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			now := time.Now()
			var alike []variant
			for _, nth := range []string{"first", "second", "third"} {
				alike = append(alike, variant{what: "the " + nth + " of three events with one type and time", shape: func(e *harness.Event) { e.Time = now }})
			}
			expectAccepted(ctx, g, r, alike...)
		},
	}, {
		ID: "receiver.duplicate.same-object", Level: harness.Should,
		Requirement: "A second event about one object has its effect.",
		Why:         "An object changes many times. Some providers do advise deduplicating by object and type, so this only warns.",
		Fix:         "Deduplicate by the event id, unless this type of event can happen only once to an object.",
		Needs:       harness.Effects,
		Run:         duplicateSameObject,
	}, {
		ID: "receiver.duplicate.after-failure", Level: harness.Must, Stage: harness.Apart,
		Requirement: "An event whose work failed is done later, once.",
		Why:         "An id that is marked done before the work succeeds turns every retry into a duplicate. A retry that starts over repeats what had succeeded.",
		Fix:         "Mark the event done only when the work has succeeded. Until then, answer 5xx or give the job more tries. Roll back or skip what an earlier try did.",
		Needs:       harness.Listen,
		Cost:        harness.Cost{Requests: 2, Events: 1},
		Run:         duplicateAfterFailure,
	}, {
		ID: "receiver.duplicate.after-restart", Level: harness.Must, Stage: harness.Last,
		Requirement: "A duplicate has no second effect after a restart.",
		Why:         "Providers retry for days, and every deployment restarts the receiver.",
		Fix:         "Keep event ids in a database, not in memory.",
		Needs:       harness.Effects | harness.Restart,
		Run:         duplicateAfterRestart,
	}, {
		ID: "receiver.duplicate.across-replicas", Level: harness.Must,
		Requirement: "A duplicate has no second effect at another instance.",
		Why:         "A load balancer sends the retry wherever it likes.",
		Fix:         "Keep event ids under a unique index in storage that all instances share. A lock inside one process does not hold the others.",
		Needs:       harness.Effects | harness.Replica,
		Cost:        harness.Cost{Requests: 3 + replicaRounds*replicaCopies, Events: 2 + replicaRounds},
		Run:         duplicateAcrossReplicas,
	}, {
		ID: "receiver.duplicate.batch", Level: harness.Should,
		Requirement: "Each event of a batch has one effect, also when batches overlap.",
		Why:         "A retry may hold old and new events together.",
		Fix:         "Loop over the batch, and deduplicate each event by its own id.",
		Needs:       harness.Effects,
		Cost:        harness.Cost{Requests: 2, Events: 3},
		Unless: func(r *harness.Receiver) string {
			return unless(!r.Scheme().Facts().Batch, "the provider sends one event in each request")
		},
		Run: duplicateBatch,
	}}
}

// firstAttempt signs a second back, so that the retry which follows has another timestamp and signature, as a provider's has.
func firstAttempt() events.Twist { return events.Shift(-time.Second) }

// deliverControl delivers an event and waits for its effect. If that fails, the scenario has nothing to stand on.
func deliverControl(ctx context.Context, r *harness.Receiver, event *harness.Event, twists ...events.Twist) harness.Answer {
	answer := r.Deliver(ctx, event, twists...)
	awaitControl(ctx, r, event, answer)
	return answer
}

func awaitControl(ctx context.Context, r *harness.Receiver, event *harness.Event, answer harness.Answer) {
	what := cmp.Or(event.Label, "the first copy")
	if !answer.Accepted() {
		r.Attribute(ctx, answer)
		r.RetryAlone()
		r.Abort(fmt.Errorf("%s, a valid event, got %s", what, answer))
	}
	if r.HasProbe() && r.AwaitedEffects(ctx, event).Total() == 0 {
		r.Abort(fmt.Errorf("%s, a valid event, had no effect that the probe could see", what))
	}
}

// redeliver sends a duplicate. One that is turned away at the door has not met the deduplication.
func redeliver(ctx context.Context, r *harness.Receiver, event *harness.Event, twists ...events.Twist) {
	if answer := r.Offer(ctx, event, twists...); answer.Shed() || answer.TimedOut() {
		r.Attribute(ctx, answer)
		r.Warn("an answer to the duplicate", answer.String())
	}
}

func expectOnce(ctx context.Context, g gomega.Gomega, r *harness.Receiver, delivered ...*harness.Event) {
	g.Expect(r.SettledEffects(ctx, delivered...)).To(harness.HaveHappenedOnce())
	r.Saw("the effect of one event, and no more")
}

func duplicateAcknowledged(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	event := r.NewEvent(ctx)
	r.Sent("an event, and the same event again once it was done")
	deliverControl(ctx, r, event, firstAttempt())
	event.Label = "the duplicate"
	answer := r.Deliver(ctx, event)
	if !answer.Accepted() && !r.HasProbe() {
		// Nothing shows when the work is done, and until then a 409 is right.
		r.Sleep(ctx, cmp.Or(r.Config().Settle, 3*time.Second))
		answer = r.Deliver(ctx, event)
	}
	expect2xx(ctx, g, r, answer)
	r.Saw(answer.String())
}

func duplicateConcurrent(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	r.Sent(fmt.Sprintf("%d copies of one event at once, in each of %d rounds", raceCopies, raceRounds))
	var rounds []*harness.Event
	mostRaced := 0
	for round := range raceRounds {
		event := r.NewEvent(ctx)
		event.Label = fmt.Sprintf("%d copies of %s", raceCopies, cmp.Or(event.ID(), event.Marker))
		// Holding the first copy inside its work makes the race certain.
		if downstream := r.Config().Downstream; downstream != nil && round == 0 {
			stall := downstream.Stall(event)
			defer stall.Release()
			go func() {
				select {
				case <-stall.Called:
					time.AfterFunc(raceStall, stall.Release)
				case <-ctx.Done():
				}
			}()
		}
		mostRaced = max(mostRaced, r.DeliverTogether(ctx, event, raceCopies))
		rounds = append(rounds, event)
	}
	expectOnce(ctx, g, r, rounds...)
	// A 503 may be a losing copy's or a rate limit's. Only the limit also gives it to copies of a finished event.
	if mostRaced < 2 && r.DeliverTogether(ctx, rounds[0], raceCopies) < 2 {
		r.RetryAlone()
		r.Abort(errors.New("no two copies were let in together, so there was no race; raise the receiver's rate limit for the run"))
	}
	// With replicas, another scenario has the race.
	if len(r.Replicas()) == 0 && r.TakesTurns(ctx, rounds[0]) {
		r.Advise("Run the receiver with several workers or threads, as in production. With one, code that has a race passes.")
		r.Warn("a server that takes requests together", "1 event's effect, but the server takes one request at a time, so the copies could not race")
	}
}

func duplicateAcrossReplicas(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	event := r.NewEvent(ctx)
	r.Sent("an event to the target and then to each replica; and copies of others to all instances at once")
	deliverControl(ctx, r, event, firstAttempt())
	for _, replica := range r.Replicas() {
		control := r.NewEvent(ctx)
		control.Label = "a new event at a replica"
		deliverControl(ctx, replica, control)
		redeliver(ctx, replica, event)
	}
	delivered := []*harness.Event{event}
	for range replicaRounds {
		raced := r.NewEvent(ctx)
		raced.Label = fmt.Sprintf("%d copies shared among the instances", replicaCopies)
		r.DeliverTogether(ctx, raced, replicaCopies, r.Replicas()...)
		delivered = append(delivered, raced)
	}
	expectOnce(ctx, g, r, delivered...)
}

func duplicateAfterDisconnect(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	r.Sent("an event whose connection was closed before the answer, and its retry at once")
	var retried []*harness.Event
	// Nothing outside shows where the first copy has got to, so the moment varies.
	for i, pause := range []time.Duration{0, r.Latency() / 4, r.Latency() / 2} {
		event := r.NewEvent(ctx)
		event.Label = fmt.Sprintf("an event cut off after %s, and retried", pause.Round(10*time.Microsecond))
		wait := func() { r.Sleep(ctx, pause) }
		if downstream := r.Config().Downstream; downstream != nil && i == 0 {
			event.Label = "an event cut off in the middle of its work, and retried"
			stall := downstream.Stall(event)
			defer stall.Release()
			wait = func() {
				awaitCall(ctx, r, stall)
				time.AfterFunc(raceStall, stall.Release)
			}
		}
		r.HangUp(ctx, event, wait, firstAttempt())
		if answer := r.Deliver(ctx, event); !answer.Accepted() && r.AwaitedEffects(ctx, event).Total() == 0 {
			r.Abort(fmt.Errorf("the retry keeps getting %s, and has had no effect; a provider would go on for longer than a run can", answer))
		}
		retried = append(retried, event)
	}
	expectOnce(ctx, g, r, retried...)
}

// awaitCall waits until the receiver has made the call that conform means to stall or fail.
func awaitCall(ctx context.Context, r *harness.Receiver, interference *harness.Interference) {
	select {
	case <-interference.Called:
	case <-ctx.Done():
		r.Abort(ctx.Err())
	case <-time.After(max(callPatience, r.Config().Settle)):
		r.RetryAlone()
		r.Abort(errors.New("the receiver made no call for this event"))
	}
}

func duplicateSameObject(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	first := r.NewEvent(ctx)
	first.Time = first.Time.Add(-time.Second)
	r.Sent("two events about one object, with ids of their own")
	deliverControl(ctx, r, first)
	second := r.Track(first.Next())
	second.Label = "the second event"
	// The effect may be filed under either event's marker, since the object's id holds the first.
	before := r.EffectsNow(ctx, first, second).Total()
	expect2xx(ctx, g, r, r.Offer(ctx, second))
	after := r.SettledEffects(ctx, first, second).Total()
	if after == before {
		// Only an effect that is owed is waited for as long as it may take.
		r.Deliver(ctx, second)
		after = r.SettledEffects(ctx, first, second).Total()
	}
	g.Expect(after).To(gomega.BeNumerically(">", before), harness.Say("an effect from the second event", "no new effect"))
	r.Saw("both had their effect")
}

func duplicateBatch(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	items, bodies := make([]*harness.Event, 3), make([][]byte, 3)
	for i := range items {
		items[i] = r.NewEvent(ctx)
		items[i].Label, bodies[i] = fmt.Sprint("event ", i+1), items[i].Body()
	}
	r.Sent("a batch of events 1 and 2, and then a batch of events 1, 2 and 3")
	for size := 2; size <= 3; size++ {
		// The last item carries the batch, and so is waited for.
		carrier := items[size-1]
		carrier.Edit(func([]byte) []byte { return r.Scheme().Batch(bodies[:size]...) })
		expect2xx(ctx, g, r, r.Deliver(ctx, carrier))
	}
	expectOnce(ctx, g, r, items...)
}
