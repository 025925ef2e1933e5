package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// resendSamples is how many events must all wait before a request that follows a dropped one is taken for a retry.
const resendSamples = 5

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

// senderRetriesDrop drops an event's connection twice, because an HTTP library may resend once by itself. Where a second retry
// is not known to come in time, it does so only if the first may have been such a resend.
func senderRetriesDrop(step string) func(context.Context, gomega.Gomega, *harness.Sender) {
	return func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
		dropped := func(times int) *harness.Emitted {
			return s.Register(ctx, fmt.Sprintf("%sx%d,200", step, times)).Emit(ctx, nil)
		}
		drops := failuresToPlay(s, 2)
		event := dropped(drops)
		if drops == 1 && mayBeResend(ctx, s, event, func() *harness.Emitted { return dropped(1) }) {
			drops, event = 2, dropped(2)
			if len(awaitRetry(ctx, s, event, 3)) == 2 && !retriesTwice(ctx, s) {
				s.NotChecked("the one further request came so soon that it may be the HTTP library's own, and no second retry was seen",
					"For the test, give the sender a short schedule of two retries or more, and declare it.")
			}
		}
		isRetried(ctx, g, s, event, drops+1, step)
	}
}

// soonestRetry returns the gap after attempt i (from 0) below which a request is not taken for a retry, given the usual gap.
func soonestRetry(s *harness.Sender, i int, usual time.Duration) time.Duration {
	least, _ := s.Policy().Gap(i)
	return max(least-clockGrain, usual/2, atOnce)
}

// mayBeResend reports whether an event's second request comes far sooner than a retry does. A delay of the machine's makes a
// resend look like a retry, and never the reverse, so the least gap of several events decides.
func mayBeResend(ctx context.Context, s *harness.Sender, event *harness.Emitted, another func() *harness.Emitted) bool {
	for i := range resendSamples {
		if i > 0 {
			event = another()
		}
		attempts := event.Await(ctx, 2)
		if len(attempts) < 2 || s.RetriedStatus(ctx) == 0 {
			return false
		}
		soon := soonestRetry(s, 0, s.FirstGap(ctx)/2)
		if gap := harness.Gap(attempts, 0); gap < soon || gap >= longestDelay(s) {
			return gap < soon
		}
	}
	return false
}

func retriesTwice(ctx context.Context, s *harness.Sender) bool {
	control := s.NewEndpoint(fmt.Sprintf("%dx2,200", s.Control(ctx)))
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
	refused := time.Since(event.Started)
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
	s.Observe(harness.AspectRetried, "refused")
}
