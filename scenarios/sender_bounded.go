package scenarios

import (
	"context"
	"fmt"
	"slices"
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

// withoutResends returns a count of the attempts of an event that is always reset, and has had more requests than are declared:
// an HTTP library may resend each attempt once by itself.
func withoutResends(ctx context.Context, s *harness.Sender, event *harness.Emitted) func() int {
	declared, events := len(s.Policy().Schedule)+1, []*harness.Emitted{event}
	requests := len(event.Await(ctx, 2*declared+1))
	surely := func(gaps []time.Duration, least, usual time.Duration) bool {
		// Wide jitter gives one quick gap by chance, but not one in every attempt.
		soon := min(usual/4, atOnce)
		if requests == 2*declared {
			soon = max(usual/2, atOnce)
		}
		return slices.Min(gaps) < least-clockGrain || len(gaps) > resendSamples/2 && medianOf(gaps) < soon
	}
	perhaps := func(gaps []time.Duration, least, usual time.Duration) bool {
		return slices.Min(gaps) < max(least-clockGrain, usual/2, atOnce, s.Calibration().Latency)
	}
	made := func() int { return attemptsMade(s, events, surely) }
	if requests > 2*declared || made() <= declared {
		return made
	}
	// Further events, which start apart, do not all meet a delay or a quirk of jitter at the same place.
	for len(events) < resendSamples {
		events = append(events, s.Register(ctx, fmt.Sprintf("resetx%d,200", requests-1)).Emit(ctx, nil))
		s.Sleep(ctx, s.Margin())
	}
	for _, other := range events[1:] {
		other.Await(ctx, requests)
	}
	if made() > declared && attemptsMade(s, events, perhaps) <= declared {
		s.RetryAlone()
		s.NotChecked(fmt.Sprintf("there came %d requests, and their gaps do not tell retries from the HTTP library's own resends", requests),
			"For the test, use gaps well above the time that a new event takes to arrive, with narrow jitter, and declare both.")
	}
	return made
}

// attemptsMade counts the first event's requests, but for those that follow a reset as resends do. isResend is given that gap
// of each event, and the least and the usual gap that are declared there.
func attemptsMade(s *harness.Sender, events []*harness.Emitted, isResend func(gaps []time.Duration, least, usual time.Duration) bool) (n int) {
	p := s.Policy()
	for i := 0; i < len(events[0].Attempts()); i, n = i+1, n+1 {
		var gaps []time.Duration
		for _, event := range events {
			if requests := event.Attempts(); i+1 < len(requests) {
				gaps = append(gaps, harness.Gap(requests, i))
			}
		}
		if least, _ := p.Gap(n); len(gaps) > 0 && isResend(gaps, least, p.Schedule[min(n, len(p.Schedule)-1)]) {
			i++
		}
	}
	return n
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
