package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// betweenTries is a pause in a receiver's calls that shows it to be waiting for a retry, and not in the middle of one.
const betweenTries = 100 * time.Millisecond

func receiverDurability() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.durability.restart", Level: harness.Must, Stage: harness.Last,
		Requirement: "An event whose work is waiting for a retry survives a restart, and has one effect.",
		Why:         "After a 2xx the provider never sends it again, so each deployment would lose the work that was only in memory.",
		Fix:         "Store the event itself before you answer, and have the worker pick up what is unfinished when it starts, skipping what was done. If it waits for a lease first, let --retry-within cover that.",
		Needs:       harness.Listen | harness.Restart,
		Cost:        harness.Cost{Requests: 3, Events: 2},
		Run:         durabilityRestart,
	}}
}

// durabilityRestart fails the event's calls, and does not stall them. A worker that is stopped inside a call leaves a lease,
// which a correct queue may take minutes to let go.
func durabilityRestart(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	event := r.NewEvent(ctx)
	outage := r.Config().Downstream.Fail(event, math.MaxInt)
	defer outage.Release()
	r.Sent("an event whose outside calls were answered 500 until the receiver had been restarted")
	began := time.Now()
	first := r.Once(ctx, event, firstAttempt())
	awaitCall(ctx, r, outage)
	// Calibration's answer may have been a cold start, and a look that long would take in the next retry each time.
	calls, look := 0, betweenTries+min(r.Latency(), first.Took)
	for looks := 0; looks < 5 && calls != outage.Calls(); looks++ {
		calls = outage.Calls()
		r.Sleep(ctx, look)
	}
	seen := r.Restart(ctx, outage.Release)
	retryUnlessAccepted(ctx, r, event, first)

	if !servedWithin(ctx, outage, retryWithin(r)) {
		// The control fails as often, with no restart. It shows that a retry was still due, and how long it takes.
		control := r.NewEvent(ctx)
		control.Label = "an event that fails as often, as a control"
		failure := r.Config().Downstream.Fail(control, outage.Calls())
		r.Deliver(ctx, control)
		// Its time runs from its first call, since a worker that has just started may be slow to take it up.
		awaitCall(ctx, r, failure)
		if !servedWithin(ctx, failure, time.Since(began)+retryWithin(r)) {
			r.NotChecked(fmt.Sprintf("work that has failed %s is not tried again even with no restart", plain.Count(outage.Calls(), "time")),
				"Give the job more tries, with a wait between them, and say how long one may take with --retry-within.")
		}
	}
	// Jitter may have made the event's wait longer than the control's.
	served := servedWithin(ctx, outage, retryWithin(r))
	if !served {
		r.RetryAlone()
	}
	lost := fmt.Sprintf("the event got %s, and a failed call was not made again in %s, though those of a later event were", first, plain.Approx(time.Since(began)))
	// A job that retries its own calls holds its lease through the pause, and from outside that looks like lost work.
	if !served && (r.Config().RetryWithin == 0 || outage.Calls() > calls) {
		r.Advise("If a job that was running at the restart waits for a lease, let --retry-within cover the lease. If not, the event is lost: store it before you answer.")
		r.Abort(errors.New(lost))
	}
	g.Expect(served).To(gomega.BeTrue(), harness.Say("the work, after the restart", lost))
	// Too few is no finding here, since the probe's own counts may have gone with the process.
	effects := r.SettledEffects(ctx, event)
	g.Expect(effects.Surplus()).To(gomega.BeFalse(), harness.Say("the effects of one event", "what had been done before the restart was done again"))
	r.Saw("the work was done after the restart" + unless(!seen, ", though there was no sign of one"))
}

func duplicateAfterRestart(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	r.Sent("an event, and the same event again after a restart")
	// A worker that is stopped between an effect and its record may rightly repeat it.
	event := r.FinishedEvent(ctx)
	earlier := r.EffectsNow(ctx, event)
	seen := r.Restart(ctx, func() {})
	// The probe's own counts may have gone with the process.
	before := r.EffectsNow(ctx, event)
	if before.Total() > earlier.Total() {
		// The control gets as long with no restart, in case this is an effect that always comes late.
		control, age := r.NewEvent(ctx), time.Since(event.Time)
		deliverControl(ctx, r, control)
		r.Sleep(ctx, age)
		late := r.EffectsNow(ctx, control).Total() >= before.Total()
		if !late {
			r.Advise("Record durably which events are finished, and skip those when the worker starts.")
		}
		g.Expect(late).To(gomega.BeTrue(), harness.Say("no second effect", "the restart itself made a finished event have its effect again"))
	}
	r.Forgive(event)
	redeliver(ctx, r, event)
	g.Expect(r.SettledEffects(ctx, event)).To(harness.HaveNotGrownSince(before))
	r.Saw("no second effect" + unless(!seen, ", though there was no sign of a restart"))
}

func servedWithin(ctx context.Context, failure *harness.Interference, limit time.Duration) bool {
	select {
	case <-failure.Served:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}
