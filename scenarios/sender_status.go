package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// staysDelivered asserts that events which got an endpoint's answer are not sent again.
func staysDelivered(ctx context.Context, g gomega.Gomega, s *harness.Sender, e *harness.Endpoint, n int) {
	control := s.Control(ctx)
	events := e.Register(ctx).EmitMany(ctx, n)
	s.Quiet(ctx, events...)
	resent := func() string { return resentMostly(events, (*harness.Emitted).Attempts) }
	if s.Calibration().FixedURL && e.Attempts()[0].Status == http.StatusGone {
		s.Holds(g, "no further attempt", resent) // there is no second run: the URL may be off for good
	} else {
		s.HoldsAlone(g, "no further attempt", resent)
	}
	s.Saw(fmt.Sprintf("no further attempt, while a %d was retried", control))
}

func senderSuccess() []harness.SenderScenario {
	return append(senderRows(harness.SenderScenario{
		ID: "sender.success.status", Level: harness.Must,
		Why: "Receivers answer with any 2xx, and each needless retry is a duplicate.",
		Fix: "Count every status from 200 to 299 as delivered.",
	}, []int{200, 201, 202, 204}, func(row *harness.SenderScenario, status int) string {
		row.Requirement = fmt.Sprintf("An event that got %d is not sent again.", status)
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent(fmt.Sprintf("3 events, answered %d", status))
			staysDelivered(ctx, g, s, s.NewEndpoint(fmt.Sprint(status)), 3)
		}
		return fmt.Sprint(status)
	}), harness.SenderScenario{
		ID: "sender.success.any-body", Level: harness.Must,
		Requirement: "A 200 counts as delivered whatever its body says.",
		Why:         "Receivers answer with text, HTML or nothing, often under the wrong content type.",
		Fix:         "Judge an attempt by its status alone, and do not parse the answer.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("3 events, answered 200 with HTML that claims to be JSON")
			e := s.NewEndpoint("200")
			e.Answer = func(*simulator.Request) simulator.Step {
				return simulator.Step{Body: "<html>Thanks {</html>", Header: http.Header{"Content-Type": {"application/json"}}}
			}
			staysDelivered(ctx, g, s, e, 3)
		},
	})
}

// isRetried asserts that an event gets attempt n, and notes for the report what became of that kind of failure.
func isRetried(ctx context.Context, g gomega.Gomega, s *harness.Sender, event *harness.Emitted, n int, failure string) {
	attempts := awaitRetry(ctx, s, event, n)
	if len(attempts) < n {
		s.Observe(harness.AspectNotRetried, failure)
	}
	observed := fmt.Sprintf("none came after attempt %d", len(attempts))
	if s.Policy().Schedule == nil {
		observed += " (if the sender retries much later, declare policy.schedule)"
	}
	g.Expect(len(attempts)).To(gomega.BeNumerically(">=", n), harness.Say("another attempt", observed))
	s.Observe(harness.AspectRetried, failure)
	s.Saw(fmt.Sprintf("another attempt after %s", plain.Approx(harness.Gap(attempts, n-2))))
}

func senderRetries() []harness.SenderScenario {
	statuses := senderRows(harness.SenderScenario{
		ID: "sender.retry.status", Level: harness.Must,
		Why: "This answer means that the receiver could not take the event now. Without a retry the event is lost.",
		Fix: "Retry 408, 429 and every 5xx, with growing gaps.",
	}, []int{408, 429, 500, 502, 503, 504}, func(row *harness.SenderScenario, status int) string {
		row.Requirement = fmt.Sprintf("An event that got %d is retried.", status)
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent(fmt.Sprintf("an event, answered %d", status))
			isRetried(ctx, g, s, s.Register(ctx, fmt.Sprint(status, ",200")).Emit(ctx, nil), 2, fmt.Sprint(status))
		}
		return fmt.Sprint(status)
	})
	type fault struct{ name, what string }
	faults := senderRows(harness.SenderScenario{
		ID: "sender.retry.network", Level: harness.Must,
		Why: "Every deploy of a receiver drops some connections, and the sender cannot know whether the event was handled.",
		Fix: "Catch errors of the HTTP client, and schedule a retry as for a 5xx.",
	}, []fault{
		{"timeout", "got no answer"}, {"reset", "had its connection reset"}, {"close", "had its connection closed with no answer"},
		{"refused", "had its connection refused"},
	}, func(row *harness.SenderScenario, f fault) string {
		row.Requirement = "An event that " + f.what + " is retried."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event that " + f.what)
			// Twice, because an HTTP library may resend once by itself.
			step, failures := f.name, failuresToPlay(s, 2)
			if f.name == "timeout" {
				s.Afford(s.Policy().Timeout + s.Policy().Span(1))
				step, failures = "hang", 1
			}
			unknown := s.Policy().Schedule == nil && f.name != "timeout"
			played := failures
			if unknown {
				played = 2
			}
			script := fmt.Sprintf("%sx%d,200", step, played)
			event := s.Register(ctx, script).Emit(ctx, nil)
			// A busy machine can delay a resend until it looks like a retry, so a later event is timed too.
			if unknown && (mayBeResend(ctx, s, event) || len(event.Attempts()) == 2 && mayBeResend(ctx, s, s.Register(ctx, script).Emit(ctx, nil))) {
				failures = played
			}
			if f.name == "timeout" {
				givesUp(ctx, s, event)
				g.Expect(len(event.Attempts()) > 1 || event.Attempts()[0].HasEnded()).To(gomega.BeTrue(),
					harness.Say("a timeout, and then another attempt", "the first attempt never ended"))
			}
			isRetried(ctx, g, s, event, failures+1, f.name)
		}
		if f.name == "refused" {
			row.Stage, row.Run = harness.Apart, senderRetriesRefusal
		}
		return f.name
	})
	clientErrors := senderRows(harness.SenderScenario{
		ID: "sender.retry.client-error", Level: harness.Must,
		Why: "Giving up and retrying are both respectable, but integrators plan on the one that the sender promises.",
		Fix: "Treat a 4xx other than 408, 410 and 429 as policy.client_errors says, or change the policy.",
	}, []int{400, 401, 404, 422}, func(row *harness.SenderScenario, status int) string {
		row.Requirement = fmt.Sprintf("An event that got %d is treated as the policy declares.", status)
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			senderMeetsClientError(ctx, g, s, status)
		}
		return fmt.Sprint(status)
	})
	return slices.Concat(statuses, faults, clientErrors)
}

// mayBeResend reports whether an event's second request came far sooner than a retry does, from a sender that has two retries to give.
func mayBeResend(ctx context.Context, s *harness.Sender, event *harness.Emitted) bool {
	attempts := event.Await(ctx, 2)
	if len(attempts) < 2 || s.RetriedStatus(ctx) == 0 || harness.Gap(attempts, 0) > s.FirstGap(ctx)/4 {
		return false
	}
	control := s.NewEndpoint(fmt.Sprintf("%dx2,200", s.Control(ctx)))
	control.Label = "control"
	return len(awaitRetry(ctx, s, control.Register(ctx).Emit(ctx, nil), 3)) >= 3
}

func senderMeetsClientError(ctx context.Context, g gomega.Gomega, s *harness.Sender, status int) {
	s.Sent(fmt.Sprintf("an event, answered %d", status))
	e := s.NewEndpoint(fmt.Sprint(status, ",200"))
	defer func() {
		if attempts := e.Attempts(); len(attempts) > 1 {
			s.Observe(harness.AspectClientErrors, fmt.Sprint(status, " retried"))
		} else if len(attempts) == 1 {
			s.Observe(harness.AspectClientErrors, fmt.Sprint(status, " terminal"))
		}
	}()
	switch s.Policy().ClientErrors {
	case "terminal":
		staysDelivered(ctx, g, s, e, 1)
	case "retry":
		attempts := awaitRetry(ctx, s, e.Register(ctx).Emit(ctx, nil), 2)
		g.Expect(len(attempts)).To(gomega.BeNumerically(">", 1), harness.Say("another attempt, as the policy declares", "none came"))
	default:
		s.Control(ctx)
		s.Quiet(ctx, e.Register(ctx).Emit(ctx, nil))
		s.NotApplicable("policy.client_errors declares nothing; the report's policy says what was seen")
	}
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

func senderGone() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.gone.stops", Level: harness.Must,
		Requirement: "An event that got 410 is not retried.",
		Why:         "410 is the only way for a receiver to say that it will never want the event.",
		Fix:         "End the delivery on 410, even if other 4xx answers are retried.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event, answered 410")
			e := s.NewEndpoint("410")
			staysDelivered(ctx, g, s, e, 1)
			if s.Calibration().FixedURL {
				// The URL may be off for good now, so no sentinel can follow.
				s.Sleep(ctx, s.Slack())
				g.Expect(e.Attempts()).To(gomega.HaveLen(1), harness.Say("no further attempt", "the event was sent again, late"))
			}
			s.Observe(harness.AspectNotRetried, "410")
		},
	}, {
		ID: "sender.gone.disables", Level: harness.Should, Unless: unlessNoRegistry,
		Requirement: "An endpoint that answered 410 gets no later events.",
		Why:         "The subscriber has left. Its URL may pass to someone else, who would get the events.",
		Fix:         "Disable the endpoint on 410, and tell its owner.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event, answered 410, and then another")
			e := s.Register(ctx, "410")
			e.Emit(ctx, nil).First(ctx)
			s.Settle(ctx)
			later := e.Emit(ctx, nil)
			later.Offered(ctx)
			s.Settle(ctx)
			s.HoldsAlone(g, "the later event is not sent", cameAnyway(later))
		},
	}}
}
