package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// endless is the number of attempts that is taken for no end, where no schedule is declared.
const endless = 100

func senderBounds() []harness.SenderScenario {
	type failure struct{ step, what string }
	return append([]harness.SenderScenario{{
		ID: "sender.retry.bounded", Level: harness.Must,
		Requirement: "An event that keeps failing gets its declared attempts, and then no more.",
		Why:         "Endless retries to dead endpoints fill the queue, and giving up early loses events that were promised a retry.",
		Fix:         "Count the attempts, and move the event to a dead-letter state after the last.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			status := s.Control(ctx)
			s.Sent(fmt.Sprintf("an event that always got %d", status))
			event := s.Register(ctx, fmt.Sprint(status)).Emit(ctx, nil)
			s.Observe(harness.AspectAttempts, fmt.Sprint(len(event.Exhaust(ctx))))
			expectAnEnd(ctx, g, s, event, len(s.Policy().Schedule)+1, func() int { return len(event.Attempts()) })
		},
	}}, senderRows(harness.SenderScenario{
		ID: "sender.retry.bounded-after", Level: harness.Must,
		Why: "A failure that uses up no attempt is retried for ever, and an endpoint can give it for ever.",
		Fix: "Count every kind of failure against the same limit on attempts.",
	}, []failure{{"429", "always gets 429"}, {"reset", "always has its connection reset"}}, func(row *harness.SenderScenario, f failure) string {
		row.Requirement = "An event that " + f.what + " gets no more than its declared attempts."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Control(ctx)
			s.Sent("an event that " + f.what)
			event := s.Register(ctx, f.step).Emit(ctx, nil)
			made := func() int { return len(event.Attempts()) }
			if schedule := s.Policy().Schedule; len(event.Exhaust(ctx)) > len(schedule)+1 && len(schedule) > 0 && f.step == "reset" {
				made = withoutResends(ctx, s, event)
			}
			expectAnEnd(ctx, g, s, event, 1, made)
		}
		return f.step
	})...)
}

// expectAnEnd judges an exhausted event. Where a schedule is declared, it must have had at least so many attempts.
func expectAnEnd(ctx context.Context, g gomega.Gomega, s *harness.Sender, event *harness.Emitted, least int, made func() int) {
	n, most := made(), len(s.Policy().Schedule)+1
	expected := plain.Count(most, "attempt")
	if s.Policy().Schedule == nil {
		expected, least, most = "an end to the attempts", n, n
		g.Expect(n).To(gomega.BeNumerically("<", endless), harness.Say(expected, fmt.Sprintf("%d attempts, and still going", endless)))
	}
	broken := func() string {
		n := made()
		return unless(n < least || n > most, plain.Count(n, "attempt"))
	}
	if broken() == "" {
		state := lastState(ctx, s, event)
		needGivenUp(s, state)
		if state == harness.StatePending && broken() == "" {
			s.RetryAlone()
			s.NotChecked("the declared attempts are over, but the sender shows the event as pending, so another may be due much later",
				"Mark the event as failed after its last attempt, or declare the whole schedule.")
		}
	}
	s.HoldsAlone(g, expected, broken)
	s.Saw(plain.Count(n, "attempt") + ", and then silence")
}

// lastState returns the state of an event whose attempts are over, giving the sender time to note that they are.
func lastState(ctx context.Context, s *harness.Sender, event *harness.Emitted) harness.DeliveryState {
	for deadline := time.Now().Add(s.Slack()); ; s.Sleep(ctx, s.Margin()) {
		last := time.Now().After(deadline)
		if state := event.State(ctx); state != harness.StatePending || last {
			return state
		}
	}
}

// needGivenUp ends the trial if a silence was taken for the end of a schedule that is not declared, and the sender says otherwise.
func needGivenUp(s *harness.Sender, state harness.DeliveryState) {
	if s.Policy().Schedule == nil && state == harness.StatePending {
		s.NotChecked("the attempts paused, but the sender shows the event as pending, so the next may be due much later",
			"Give the sender a short schedule for the test, and declare it as policy.schedule.")
	}
}
