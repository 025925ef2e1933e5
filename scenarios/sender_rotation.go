package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/simulator"
)

// workersToMeet is how many events go out together, so that each of a few workers with a cache of its own takes some.
const workersToMeet = 12

func senderRotates(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	s.Sent(fmt.Sprintf("%d events, a rotation, and as many again", workersToMeet))
	// Only a declared schedule shows beforehand that a retry can be afforded.
	failures := 0
	if p := s.Policy(); len(p.Schedule) > 0 && p.Span(1) < s.Budget() {
		failures = failuresToPlay(s, 3)
	}
	e := s.NewEndpoint("200")
	answerByArrival(e, func(nth int, attempt *simulator.Request) simulator.Step {
		if nth == workersToMeet && attempt.Attempt <= failures {
			return simulator.Step{Status: http.StatusServiceUnavailable, Delay: holdFor(s, 500*time.Millisecond)}
		}
		return simulator.Step{}
	})
	for _, event := range e.Register(ctx).EmitMany(ctx, workersToMeet) {
		needSignature(s, event.First(ctx))
	}
	waiting := e.Emit(ctx, nil)
	waiting.First(ctx)
	e.Rotate(ctx)

	stale := staleSignatures(ctx, s, e)
	if stale != "" {
		s.Sleep(ctx, s.Slack()) // workers may take a moment to hear of the change
		stale = staleSignatures(ctx, s, e)
	}
	g.Expect(stale).To(gomega.BeEmpty(), harness.Say("a signature under the new secret", stale))

	heard := time.Now().Add(s.Margin() / 3)
	attempts := waiting.Await(ctx, failures+1)
	if last := attempts[len(attempts)-1]; last.Arrived.After(heard) && last.Signature.Valid && !signedWith(s, e.Secrets()[0], last).Valid() {
		s.Warn("retries under the new secret too", "an event from before the rotation was retried without it, which a subscriber who has dropped the old one refuses")
	}
}

// staleSignatures emits events, and says what is wrong if some lack a signature under the endpoint's current secret.
func staleSignatures(ctx context.Context, s *harness.Sender, e *harness.Endpoint) string {
	stale, why := 0, ""
	for _, event := range e.EmitMany(ctx, workersToMeet) {
		if verdict := signedWith(s, e.Secrets()[0], event.First(ctx)); !verdict.Valid() {
			stale, why = stale+1, verdict.Text
		}
	}
	return unless(stale > 0, fmt.Sprintf("%d of %d events had none: %s", stale, workersToMeet, why))
}
