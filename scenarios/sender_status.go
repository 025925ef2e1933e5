package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"slices"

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
	return slices.Concat(statuses, senderNetworkFaults(), clientErrors)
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
