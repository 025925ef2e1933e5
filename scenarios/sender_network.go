package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

func senderNetworkFaults() []harness.SenderScenario {
	type fault struct {
		name, what string
		run        func(context.Context, gomega.Gomega, *harness.Sender)
	}
	return senderRows(harness.SenderScenario{
		ID: "sender.retry.network", Level: harness.Must,
		Why: "Every deploy of a receiver drops some connections, and the sender cannot know whether the event was handled.",
		Fix: "Catch errors of the HTTP client, and schedule a retry as for a 5xx.",
	}, []fault{
		{"timeout", "got no answer", senderRetriesTimeout},
		{"reset", "had its connection reset", senderRetriesDrop("reset")},
		{"close", "had its connection closed with no answer", senderRetriesDrop("close")},
		{"refused", "had its connection refused", senderRetriesRefusal},
	}, func(row *harness.SenderScenario, f fault) string {
		row.Requirement = "An event that " + f.what + " is retried."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event that " + f.what)
			f.run(ctx, g, s)
		}
		if f.name == "refused" {
			row.Stage = harness.Apart
		}
		return f.name
	})
}

func senderRetriesTimeout(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	s.Afford(s.Policy().Timeout + s.Policy().Span(1))
	event := s.Register(ctx, "hang,200").Emit(ctx, nil)
	givesUp(ctx, s, event)
	g.Expect(len(event.Attempts()) > 1 || event.Attempts()[0].HasEnded()).To(gomega.BeTrue(),
		harness.Say("a timeout, and then another attempt", "the first attempt never ended"))
	isRetried(ctx, g, s, event, 2, "timeout")
}

// senderRetriesDrop drops an event's connection twice, because an HTTP library may resend once by itself.
func senderRetriesDrop(step string) func(context.Context, gomega.Gomega, *harness.Sender) {
	return func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
		dropped := func(times int) *harness.Emitted {
			return s.Register(ctx, fmt.Sprintf("%sx%d,200", step, times)).Emit(ctx, nil)
		}
		if failuresToPlay(s, 2) == 2 {
			isRetried(ctx, g, s, dropped(2), 3, step)
			return
		}
		// A second retry is not known to come in time, so it is asked for only where the first may have been a resend.
		event, quick := quickestAfterDrop(ctx, s, dropped)
		attempts, owed, declared := event.Attempts(), 2, s.Policy().Schedule != nil
		if quick || !declared && len(attempts) > 1 && harness.Gap(attempts, 0) < longestDelay {
			twice := dropped(2)
			if declared {
				twice.Await(ctx, 2)
				s.Until(ctx, s.FirstGap(ctx)+s.Slack(), func() bool { return len(twice.Attempts()) > 2 }) // the first retry, after a resend
			} else {
				twice.Await(ctx, 3)
			}
			// A resend, from a sender with retries to give, is a failure. A wait, from one with a single retry, is a pass.
			stopped := len(twice.Attempts()) == 2
			if stopped && (declared || quick != retriesTwice(ctx, s)) {
				s.RetryAlone()
				s.NotChecked("one further request came, which may be a retry or the HTTP library's own resend",
					"For the test, give the sender a short schedule of two retries or more, and declare it.")
			}
			if quick || !stopped {
				event, owed = twice, 3
			}
		}
		isRetried(ctx, g, s, event, owed, step)
	}
}

// quickestAfterDrop drops events once each, and returns the first whose second request is missing or comes sooner than a retry
// does, or else the last. A delay makes a resend look like a retry, so one short wait settles nothing.
func quickestAfterDrop(ctx context.Context, s *harness.Sender, dropped func(times int) *harness.Emitted) (event *harness.Emitted, quick bool) {
	delayed := 0
	for range resendSamples {
		event = dropped(1)
		attempts := event.Await(ctx, 2)
		if len(attempts) < 2 || harness.Gap(attempts, 0) >= longestDelay {
			break
		}
		least, _ := s.Policy().Gap(0)
		if least == 0 && s.RetriedStatus(ctx) != 0 {
			least = s.FirstGap(ctx) / 4
		}
		if harness.Gap(attempts, 0) < max(least-clockGrain, atOnce) {
			return event, true
		}
		if from, to := gapEnds(attempts, 0); mostlyDelay(s, from, to) {
			if delayed++; delayed == resendSamples {
				s.Delayed("a wait before the second request")
			}
		}
	}
	return event, false
}

// retriesTwice reports whether the sender is seen to retry a status a second time.
func retriesTwice(ctx context.Context, s *harness.Sender) bool {
	status := s.RetriedStatus(ctx)
	if status == 0 {
		return false
	}
	control := s.NewEndpoint(fmt.Sprintf("%dx2,200", status))
	control.Label = "control"
	return len(control.Register(ctx).Emit(ctx, nil).Await(ctx, 3)) >= 3
}

// senderRetriesRefusal cannot see the attempt that is refused. It keeps the port shut until an event that was emitted later
// has arrived on another, and then for a part of the schedule that leaves the sender some retries.
func senderRetriesRefusal(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	s.Control(ctx)
	gap := s.FirstGap(ctx)
	shut := gap / 4
	if p := s.Policy(); p.Schedule != nil {
		shut = min(p.Span(3)/4, p.Span(1)+s.Margin())
	}
	s.Afford(shut + gap)
	own := s.OwnPort()
	e := s.Register(ctx, "200")
	// Calibration's times will not do: if the machine was busy then, they would keep the port shut beyond the last retry.
	usual := e.Time(ctx)
	var witness *harness.Endpoint
	if own {
		s.Elsewhere(func() { witness = s.Register(ctx, "200") })
	}

	e.Port().Refuse()
	defer func() { _ = e.Port().Resume() }() // for a trial that ends early; the call below reports an error
	event := e.Emit(ctx, nil)
	if own {
		witness.Emit(ctx, nil).First(ctx)
	} else {
		// The time that the hook takes to start must not use up the sender's retries.
		if s.Until(ctx, 2*usual.Latency, func() bool { return !event.Running() }) {
			s.Sleep(ctx, 2*max(0, usual.Latency-usual.EmitTook))
		}
		s.Sleep(ctx, 75*time.Millisecond)
	}
	s.Sleep(ctx, shut)
	s.Abort(e.Port().Resume())
	opened := time.Now()
	refused := opened.Sub(event.Started)
	s.Sent(fmt.Sprintf("an event whose port refused connections for %s", plain.Approx(refused)))

	_, longest := s.Policy().Gap(2)
	came := s.Until(ctx, min(max(longest, 4*gap), s.Budget())+s.Slack(), func() bool { return len(event.Attempts()) > 0 })
	if !came {
		s.RetryAlone()
		var lasts time.Duration
		for i := range s.Policy().Schedule {
			least, _ := s.Policy().Gap(i)
			lasts += max(least, s.Policy().Schedule[i]/2)
		}
		if lasts > 0 && refused-min(usual.Latency, usual.EmitTook) > lasts {
			s.NotChecked("the retries may have been over before the port was open again", "Give the sender a longer schedule for the test, and declare it.")
		}
		s.Observe(harness.AspectNotRetried, "refused")
	}
	g.Expect(came).To(gomega.BeTrue(), harness.Say("the event, once the port is open again", "it never came"))
	if delay := s.Delay(event.Started, opened); delay > max(shut, atOnce)/2 && delay > refused/4 {
		s.Delayed("the event came, perhaps at its first attempt")
	}
	s.Observe(harness.AspectRetried, "refused")
}
