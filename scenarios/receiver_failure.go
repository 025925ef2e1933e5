package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
)

// mostFailed is how many of an event's outside calls are each failed, on an event of its own.
const mostFailed = 5

// duplicateAfterFailure fails each call in turn: only a later one shows a retry that repeats the calls before it.
func duplicateAfterFailure(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	r.NeedSecret()
	downstream := r.Config().Downstream
	for nth := 0; nth < min(downstream.CallsPerEvent(), mostFailed); nth++ {
		event := r.NewEvent(ctx)
		if r.Config().Logs != nil {
			event.Text = plantedText(r) // a failure is when a payload gets logged
		}
		r.Sent(fmt.Sprintf("an event whose outside call %d of %d was answered 500, retried as a provider would", nth+1, downstream.CallsPerEvent()))
		expectDoneLater(ctx, g, r, event, downstream.FailAfter(event, nth))
	}
	r.Saw("the work was done on a later try")
}

func expectDoneLater(ctx context.Context, g gomega.Gomega, r *harness.Receiver, event *harness.Event, failure *harness.Interference) {
	first := r.Once(ctx, event, firstAttempt())
	awaitCall(ctx, r, failure)
	retryUnlessAccepted(ctx, r, event, first)
	within := retryWithin(r)
	effects := r.EffectsWithin(ctx, event, within)
	if effects.Short() && r.Config().RetryWithin == 0 {
		const own = "If the receiver retries failed work itself, say how long that may take with --retry-within."
		if first.Accepted() {
			r.Advise(own + " If it does not, the event is lost.")
			r.Abort(fmt.Errorf("the event got %s, and its failed call was not made again in %s", first, within))
		}
		r.Hint(own)
	}
	event.Label = fmt.Sprintf("an event that first got %s, in %s", first, within)
	g.Expect(effects).To(harness.HaveHappenedOnce())
	// With two probes, a second effect on one could make up for a lost call on the other.
	g.Expect(servedWithin(ctx, failure, within)).To(gomega.BeTrue(),
		harness.Say("the failed call, made again", fmt.Sprintf("another effect was repeated, and the call was not made again in %s", within)))
}

func retryUnlessAccepted(ctx context.Context, r *harness.Receiver, event *harness.Event, first harness.Answer) {
	if first.Accepted() {
		return
	}
	if retry := r.Deliver(ctx, event); !retry.Accepted() {
		r.Abort(fmt.Errorf("the retry keeps getting %s; a provider would go on for longer than a run can", retry))
	}
}

func retryWithin(r *harness.Receiver) time.Duration {
	return cmp.Or(r.Config().RetryWithin, 10*time.Second)
}
