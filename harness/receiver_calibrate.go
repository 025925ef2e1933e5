package harness

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/plain"
)

// Calibrate is the body of the first scenario. It shows that a valid event is accepted and moves the probe, and learns the
// scheme, the number of effects that one event has, and how long answers and effects take.
func (r *Receiver) Calibrate(ctx context.Context, g gomega.Gomega) {
	r.NeedsNoSecret()
	r.timeout = r.firstTimeout()
	r.Sent("a connection to the target")
	if err := r.awaitPort(ctx, r.config.patience()); err != nil {
		r.refuse(g, "a server that takes connections", err.Error(), "Start the receiver and check --target. If it is slow to start, give --wait.")
	}
	r.awaitApplication(ctx)
	if r.config.Logs != nil {
		// A log that does not exist yet is an empty one. If the hook is broken, the log scenarios say so.
		r.logAtStart, _ = r.config.Logs(ctx, r.values(nil))
		r.earlierLog = r.logAtStart
	}
	r.checkProbeIsZero(ctx, g)
	if r.config.Secret == "" {
		r.Sent("an unsigned event")
		if answer := r.Send(ctx, r.NewEvent(ctx), events.Without(events.SignatureHeaders(r.scheme)...)); misplaced(answer) != "" {
			r.refuse(g, "an answer from a webhook endpoint", answer.String(), misplaced(answer))
		}
		r.notes = append(r.notes, "No secret was given, so only unsigned and forged requests were sent, and nothing can pass.")
		r.NeedSecret()
	}
	if r.config.Scheme == nil {
		r.findScheme(ctx, g)
	}

	event, answer := r.firstEvent(ctx, g)
	// Overlapping scenarios queue up behind one another at a receiver that serves one request at a time.
	r.latency, r.timeout = answer.Took, r.timeout+64*answer.Took
	if r.HasProbe() {
		r.learnEffects(ctx, g, event, answer)
		r.checkProbeIsZero(ctx, g)
		r.Sent("a valid event")
		r.Saw(fmt.Sprintf("%s, and %s", answer, plain.Count(r.ledger.perEvent, "effect")))
		return
	}
	if misplaced(answer) != "" && r.Send(ctx, r.NewEvent(ctx), events.WrongSecret()).Accepted() {
		r.refuse(g, "an answer from a webhook endpoint", answer.String(), misplaced(answer))
	}
	second := r.NewEvent(ctx)
	if usual := gist(event, answer); usual == gist(second, r.Deliver(ctx, second)) {
		r.usual = &usual
	}
	r.Saw(answer.String())
}

// awaitApplication spends a long Wait on a server that opens its port before it has loaded the application. It asks with unsigned
// events, since a valid one that timed out and was sent again could have two effects, and be taken as the measure of one.
func (r *Receiver) awaitApplication(ctx context.Context) {
	for r.config.Wait-time.Since(r.began) > r.timeout {
		if !r.Send(ctx, r.Track(r.template.New()), events.Without(events.SignatureHeaders(r.scheme)...)).TimedOut() {
			return
		}
	}
}

// refuse ends calibration.
func (r *Receiver) refuse(g gomega.Gomega, expected, observed, fix string) {
	r.Advise(fix)
	g.Expect(false).To(gomega.BeTrue(), Say(expected, observed))
}

// firstTimeout is a little over the deadline, so that a late answer reaches its own scenario. Unless the user has asked for a
// long one, it is short enough to give up quickly on a target that hangs.
func (r *Receiver) firstTimeout() time.Duration {
	deadline := cmp.Or(r.config.Deadline, min(cmp.Or(r.scheme.Facts().Deadline.Value, time.Hour), 8*time.Second))
	return max(deadline+2*time.Second, 5*time.Second)
}

func (r *Receiver) checkProbeIsZero(ctx context.Context, g gomega.Gomega) {
	if !r.HasProbe() {
		return
	}
	r.Sent("nothing: the effect probe was asked about an event that does not exist")
	unsent := r.Track(r.template.New())
	err := r.ledger.count(ctx, unsent)
	// The probe may be served by a program that is still starting.
	for err != nil && r.config.Wait > 0 && time.Since(r.began) < r.config.Wait {
		r.Sleep(ctx, 100*time.Millisecond)
		err = r.ledger.count(ctx, unsent)
	}
	r.ledger.forget(unsent)
	if err != nil {
		r.Advise("Try the probe by hand. It must succeed, and give 0 for a marker that it has never seen.")
		r.Abort(err)
	}
	if unsent.count != 0 {
		r.refuse(g, "a count of 0", "the effect probe counts "+plain.Count(unsent.count, "effect")+" for a marker that was never sent",
			"Make the probe count one event's effects alone: use {marker} in a URL, or $CONFORM_MARKER in a command.")
	}
}

func (r *Receiver) firstEvent(ctx context.Context, g gomega.Gomega) (*Event, Answer) {
	event := r.NewEvent(ctx)
	r.Sent(fmt.Sprintf("a valid %s event of type %s", r.scheme.Name(), event.Type))
	answer := r.sendOnceUp(ctx, event)
	if !answer.Accepted() || answer.Err != nil {
		fix := misplaced(answer)
		if fix == "" {
			fix = r.whyRefused(ctx, answer)
		}
		r.refuse(g, "a 2xx answer", answer.String(), fix)
	}
	g.Expect(answer.Accepted()).To(gomega.BeTrue())
	r.ledger.owe(event, answer)
	return event, answer
}

// sendOnceUp allows for a proxy, or a container's published port, that opens before the program behind it does.
func (r *Receiver) sendOnceUp(ctx context.Context, event *Event) Answer {
	for {
		answer := r.Send(ctx, event)
		if !starting(answer) || time.Since(r.began) > r.config.patience() {
			return answer
		}
		r.Sleep(ctx, max(r.config.patience()/20, 100*time.Millisecond))
	}
}

func starting(a Answer) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](a.Err)
	return a.Status == 0 && !a.TimedOut() && !untrusted || a.Status == http.StatusBadGateway || a.Status == http.StatusServiceUnavailable
}

// learnEffects waits for the control's effects, and then until their number stands still.
func (r *Receiver) learnEffects(ctx context.Context, g gomega.Gomega, event *Event, answer Answer) {
	l := r.ledger
	l.control, l.lag = event, answer.Took
	patience := max(queuePatience, r.config.Settle)
	if misplaced(answer) != "" {
		patience = max(stragglerPatience, r.config.Settle)
	}
	slow := time.AfterFunc(2*time.Second, func() { r.run.note("The event was accepted. Waiting for its effect.") })
	defer slow.Stop()
	// Each probe must move by itself, or a dead one would hide behind the other.
	all := l.probe
	for _, probe := range r.config.probes() {
		l.probe, event.count = sumOf([]Probe{probe}), 0
		arrived, err := l.await(ctx, patience, event)
		l.probe = all
		r.Abort(err)
		if !arrived {
			r.refuse(g, "at least 1 effect", fmt.Sprintf("%s, but no effect in %s (the probe is %s)", answer, patience, probe.Name), cmp.Or(misplaced(answer), r.whyNoEffect(probe, event)))
		}
	}
	slow.Stop()
	if l.lag > time.Second && r.config.Settle == 0 {
		r.run.note(fmt.Sprintf("The effect took %s, and each wait is at least as long. A worker that polls more often, such as Laravel's with --sleep=0.1, shortens the run.", plain.Approx(l.lag)))
	}
	r.Abort(l.count(ctx, event))
	l.perEvent = event.count
	const rounds = 6
	for round, grew := 0, true; grew; round++ {
		r.Abort(l.outwait(ctx, leastWait))
		var err error
		grew, err = l.relearn(ctx)
		r.Abort(err)
		if event.count < l.perEvent || round == rounds {
			r.refuse(g, "a count that stands still", fmt.Sprintf("the count for one event keeps changing, and is now %d", event.count),
				"The probe must count without changing anything, and must not count its own requests. If the receiver repeats the work, mark it done.")
		}
	}
	if r.config.Downstream != nil {
		r.config.Downstream.learn(event)
	}
}

// gist is an answer without what it repeats of the event.
func gist(event *Event, a Answer) string {
	text := string(a.Body)
	for _, trace := range Values(event.Values()).traces() {
		text = strings.ReplaceAll(text, trace, "")
	}
	return fmt.Sprint(a.Status, text)
}

// Unusual reports whether an answer differs from the one that valid events always get. It is known only with no probe.
func (r *Receiver) Unusual(event *Event, a Answer) bool {
	return r.usual != nil && gist(event, a) != *r.usual
}
