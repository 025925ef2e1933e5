package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

func senderIsolation() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.isolation.subscription", Level: harness.Must,
		Requirement: "An endpoint gets only the events that it subscribed to.",
		Why:         "Otherwise one tenant reads another's data.",
		Fix:         "Select endpoints by tenant and event type. If every endpoint is meant to get everything, declare policy.broadcast.",
		Unless: func(s *harness.Sender) string {
			if s.Policy().Broadcast {
				return "the policy declares that every endpoint gets every event"
			}
			return unlessFixedURL(s)
		},
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event for each of two groups, and then those of every other scenario")
			for _, e := range []*harness.Endpoint{s.Register(ctx, "200"), s.Register(ctx, "200")} {
				e.Emit(ctx, nil).First(ctx)
			}
			s.Settle(ctx)
			s.Holds(g, "no endpoint gets another group's event", func() string {
				for _, e := range s.AllEndpoints() {
					if marker := e.Foreign(); marker != "" {
						return fmt.Sprintf("%s got the event %s of another group", e.URL, marker)
					}
				}
				return ""
			})
		},
	}, {
		ID: "sender.isolation.slow-endpoint", Level: harness.Should, Stage: harness.Apart, Unless: unlessFixedURL,
		Requirement: "An endpoint that hangs does not delay the others.",
		Why:         "One subscriber's outage would become everyone's.",
		Fix:         "Deliver concurrently, and limit the workers that one endpoint may hold.",
		Run:         senderIsolatesSlowEndpoint,
	}, {
		ID: "sender.isolation.fan-out", Level: harness.Must, Unless: unlessNoRegistry,
		Requirement: "An endpoint gets no repeats because another subscriber to the event is failing.",
		Why:         "Retrying the event, and not the one delivery, floods the healthy subscribers with duplicates.",
		Fix:         "Keep a delivery, with its own state, for each event and endpoint.",
		Run:         senderFansOut,
	}, {
		ID: "sender.isolation.removed", Level: harness.Must, Needs: harness.Remove, Unless: unlessNoRegistry,
		Requirement: "Retries stop when their endpoint is removed.",
		Why:         "A subscriber who removes a URL has withdrawn it, perhaps because someone else now holds it.",
		Fix:         "Look the endpoint up again before each attempt, or cancel its deliveries when it is removed.",
		Run:         senderStopsAfterRemoval,
	}}
}

func senderIsolatesSlowEndpoint(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	const hanging = 12
	s.Sent(fmt.Sprintf("%d events to an endpoint that hangs, and then one to a healthy endpoint", hanging))
	slow, healthy := s.Register(ctx, "hang"), s.Register(ctx, "200")
	slow.Label, healthy.Label = "hanging", "healthy"
	latency := max(healthy.Time(ctx).Latency, s.Calibration().Latency)
	stuck := slow.EmitMany(ctx, hanging)
	stuck[0].First(ctx)
	// Hooks that are still starting up would compete with the healthy event's.
	s.Until(ctx, s.Slack(), func() bool {
		return !slices.ContainsFunc(stuck, func(e *harness.Emitted) bool { return e.Running() && len(e.Attempts()) == 0 })
	})
	event := healthy.Emit(ctx, nil)
	// It was held up if it came only once a hanging attempt had ended, and later than usual.
	usual := s.Margin() + 4*latency
	came := s.Until(ctx, usual+s.Slack(), func() bool { return len(event.Attempts()) > 0 })
	arrived := time.Now()
	if came {
		arrived = event.Attempts()[0].Arrived
	}
	waited := arrived.Sub(event.Started)
	hung := slow.Attempts()
	ahead := slices.IndexFunc(hung, func(r simulator.Request) bool {
		return r.HasEnded() && r.Ended.After(event.Started) && r.Ended.Before(arrived.Add(s.Margin()/3))
	})
	held := !came || ahead >= 0 && waited > usual
	if !held && ahead >= 0 && waited > hung[ahead].Ended.Sub(hung[ahead].Arrived)/2 {
		s.RetryAlone()
		s.NotChecked(fmt.Sprintf("it arrived after %s, as the hanging attempts ended, and an ordinary event may take as long", plain.Approx(waited)),
			"For the test, give the sender a longer timeout, or poll its queue more often.")
	}
	if held && came && waited-s.Delay(event.Started, arrived) <= usual {
		s.Delayed(fmt.Sprintf("it waited %s", plain.Approx(waited)))
	}
	if held {
		s.RetryAlone()
	}
	g.Expect(held).To(gomega.BeFalse(), harness.Say(
		fmt.Sprintf("it arrives as usual, after about %s", plain.Approx(latency)), fmt.Sprintf("it waited %s or more", plain.Approx(waited))))
	s.Saw(fmt.Sprintf("it arrived after %s", plain.Approx(waited)))
}

func senderFansOut(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	const single = "an event goes to only one endpoint of its group"
	status := s.Control(ctx)
	s.Sent(fmt.Sprintf("3 events for three endpoints, the second of which answered %d at first", status))
	// A loop that ends at the first failure repeats only the endpoints that it takes before it, in whichever order it goes.
	first, failing, last := s.Register(ctx, "200"), s.NewEndpoint(fmt.Sprint(status, ",200")), s.NewEndpoint("200")
	first.Label, failing.Label, last.Label = "healthy", "failing", "healthy too"
	if failing.Join(first); !failing.Offer(ctx) {
		s.RetryAlone()
		s.NotApplicable("the sender refuses a second endpoint in one group")
	}
	last.Join(first)
	last.Offer(ctx) // two may be the sender's limit
	events := failing.EmitMany(ctx, 3)
	healthy := func() bool { return len(first.Attempts())+len(last.Attempts()) > 0 }
	if !s.Until(ctx, 2*s.Slack(), func() bool { return len(failing.Attempts()) > 0 && healthy() }) {
		s.RetryAlone()
		if !healthy() {
			events[0].First(ctx)
		}
		s.NotApplicable(single)
	}
	for _, event := range events {
		needRetries(ctx, s, event, 2)
	}
	s.Sleep(ctx, s.Margin())
	s.HoldsAlone(g, "each event once at a healthy endpoint", func() string {
		return cmp.Or(resentMostly(events, first.AttemptsOf), resentMostly(events, last.AttemptsOf))
	})
}

func senderStopsAfterRemoval(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	status := s.Control(ctx)
	s.Sent(fmt.Sprintf("an event that kept getting %d, and the removal of its endpoint", status))
	// Slow answers, and Retry-After where it is heeded, keep some retries for after the removal.
	script := fmt.Sprintf("%d:retry-after=1:delay=%dms", status, holdFor(s, 500*time.Millisecond).Milliseconds())
	removed, kept := s.Register(ctx, script), s.NewEndpoint(script)
	kept.Label, kept.Asks = "control", time.Second
	kept.Register(ctx)
	event := removed.Emit(ctx, nil)
	event.First(ctx)
	removed.Remove(ctx)
	// An attempt that was on its way is no defect.
	since, before := time.Now().Add(s.Margin()/3), len(event.Attempts())
	if schedule := s.Policy().Schedule; schedule != nil && before > len(schedule) {
		s.RetryAlone()
		s.NotChecked("the retries were over before the remove hook was", "Give the sender a longer schedule for the test.")
	}
	// The control starts later, so when it has had as many attempts, the removed endpoint would have.
	awaitRetry(ctx, s, kept.Emit(ctx, nil), min(before+2, max(before+1, failuresToPlay(s, before+1)+1)))
	s.Sleep(ctx, s.Margin())
	late := func() string {
		if i := slices.IndexFunc(event.Attempts(), func(r simulator.Request) bool { return r.Arrived.After(since) }); i >= 0 {
			return fmt.Sprintf("attempt %d came after the removal", i+1)
		}
		return ""
	}
	if late() == "" && len(kept.Attempts()) <= before {
		s.NotChecked("the retries were over before the remove hook was", "Give the sender a longer schedule for the test.")
	}
	s.HoldsAlone(g, "no attempt after the removal", late)
}
