package scenarios

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

func senderDurability() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.durability.burst", Level: harness.Must, Stage: harness.Apart, Needs: harness.Disruptive,
		Requirement: "Every event of a burst that the sender accepted is delivered.",
		Why:         "A queue in memory that drops what does not fit loses events just when there are most.",
		Fix:         "Store each event before accepting it, or refuse it when the queue is full.",
		Run:         senderSurvivesBurst,
	}, {
		ID: "sender.durability.restart", Level: harness.Must, Stage: harness.Last, Needs: harness.Restart,
		Requirement: "An event that is waiting for a retry survives a restart.",
		Why:         "Every deploy would lose the events of the subscribers who were down at the time.",
		Fix:         "Keep deliveries and their due times in a database, and pick them up on starting.",
		Run:         senderSurvivesRestart,
	}, {
		ID: "sender.durability.rollback", Level: harness.Must, Needs: harness.EmitRollback,
		Requirement: "No event is sent for a change that was rolled back.",
		Why:         "Subscribers would act on something that never happened.",
		Fix:         "Write the event to an outbox table inside the same transaction, and send it only after the commit.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("a change that was rolled back, and then one that was not")
			e := s.Register(ctx, "200")
			undone := e.EmitRolledBack(ctx)
			e.Emit(ctx, nil).First(ctx)
			s.Sleep(ctx, s.Margin())
			s.Holds(g, "only the second event", cameAnyway(undone))
		},
	}, {
		ID: "sender.durability.dead-letter", Level: harness.Must, Needs: harness.Status,
		Requirement: "An event on which the sender has given up is shown as failed.",
		Why:         "Nobody can mend a loss that nobody can see.",
		Fix:         "Keep an exhausted delivery, in a state that operators can list.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			control := s.Register(ctx, "200").Emit(ctx, nil)
			_, _, state := exhaust(ctx, s)
			if state != harness.StateFailed {
				s.RetryAlone()
			}
			g.Expect(state).To(gomega.Equal(harness.StateFailed), harness.Say("the state failed", "the state "+string(state)))
			control.First(ctx)
			g.Expect(control.State(ctx)).NotTo(gomega.Equal(harness.StateFailed), harness.Say("only that event has failed", "a delivered event is shown as failed too"))
		},
	}, {
		ID: "sender.durability.redrive", Level: harness.Must, Needs: harness.Redrive,
		Requirement: "A failed event can be sent again, under its own id.",
		Why:         "An attempt that timed out may have been handled. Under a new id, the receiver would do the work twice.",
		Fix:         "Put the same delivery back in the queue. Do not make a new event.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			event, mended, _ := exhaust(ctx, s)
			before := event.Attempts()
			mended.Store(true)
			event.Redrive(ctx)
			if !s.Until(ctx, 2*s.Slack(), func() bool { return len(event.Attempts()) > len(before) }) {
				s.RetryAlone()
			}
			after := event.Attempts()
			g.Expect(len(after)).To(gomega.BeNumerically(">", len(before)), harness.Say("the event, after the redrive", "it did not come"))
			was, is := s.EventID(before[0]), s.EventID(after[len(before)])
			g.Expect(is).To(gomega.Equal(was), harness.Say(fmt.Sprintf("the id %q", was), fmt.Sprintf("the id %q", is)))
		},
	}}
}

// failUntil makes an endpoint answer with a step until mended is set, and then with 200.
func failUntil(e *harness.Endpoint, step simulator.Step) (mended *atomic.Bool) {
	mended = new(atomic.Bool)
	e.Answer = func(*simulator.Request) simulator.Step {
		if mended.Load() {
			return simulator.Step{}
		}
		return step
	}
	return mended
}

// exhaust fails an event until the sender gives up, and returns the state in which it then shows it, if it can.
func exhaust(ctx context.Context, s *harness.Sender) (event *harness.Emitted, mended *atomic.Bool, state harness.DeliveryState) {
	e := s.NewEndpoint("200")
	mended = failUntil(e, simulator.Step{Status: max(s.RetriedStatus(ctx), 500)})
	s.Sent("an event that failed until the sender gave up")
	event = e.Register(ctx).Emit(ctx, nil)
	n := len(event.Exhaust(ctx))
	state = lastState(ctx, s, event)
	needGivenUp(s, state)
	if schedule := s.Policy().Schedule; len(event.Attempts()) > n || schedule != nil && n > len(schedule)+1 && state != harness.StateFailed {
		s.RetryAlone()
		s.NotChecked("the sender has not given up", "Mend sender.retry.bounded first.")
	}
	return event, mended, state
}

func senderSurvivesBurst(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	// A hook that starts an interpreter for each event could not make more of them a burst.
	n := 200
	if s.Calibration().EmitTook > 50*time.Millisecond {
		n = 60
	}
	s.Sent(fmt.Sprintf("%d events at once, each answered after 50ms", n))
	e := s.Register(ctx, "200:delay=50ms")
	events := slices.DeleteFunc(e.EmitMany(ctx, n), func(event *harness.Emitted) bool { return !event.Accepted(ctx) })
	if len(events) == 0 {
		s.NotChecked("the sender refused every event of the burst", "Raise its rate limit for the test.")
	}
	accepted := len(events)
	// The wait lasts for as long as events keep coming, and for one whose first attempt failed on the way.
	_, gap := s.Policy().Gap(0)
	for len(events) > 0 && s.Until(ctx, 2*s.Slack()+min(gap, s.Budget()), func() bool {
		waiting := len(events)
		events = slices.DeleteFunc(events, func(event *harness.Emitted) bool { return len(event.Attempts()) > 0 })
		return len(events) < waiting
	}) {
	}
	if len(events) > 0 {
		s.RetryAlone() // a stall of the machine can use up their attempts unseen
	}
	g.Expect(len(events)).To(gomega.BeZero(), harness.Say(fmt.Sprintf("all %d that it accepted", accepted), fmt.Sprintf("%d never came", len(events))))
	s.Saw(fmt.Sprintf("all %d that it accepted arrived", accepted))
}

func senderSurvivesRestart(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	status, p := s.Control(ctx), s.Policy()
	s.Sent(fmt.Sprintf("an event that got %d, and then a restart", status))
	e := s.NewEndpoint("200")
	// Retry-After, where it is heeded, keeps some retries for after a slow restart.
	mended := failUntil(e, simulator.Step{Status: status, RetryAfter: "1"})
	event := e.Register(ctx).Emit(ctx, nil)
	event.First(ctx)
	s.Sleep(ctx, s.Margin()/3) // for the sender to note the failure, so that no lease has to run out

	var before int
	s.Restart(ctx, func() {
		before = len(event.Attempts())
		mended.Store(true)
	})
	_, gap := p.Gap(before)
	wait := min(max(gap, 4*s.FirstGap(ctx))+p.Timeout, s.Budget()) + 2*s.Slack()
	came := s.Until(ctx, wait, func() bool { return len(event.Attempts()) > before })
	if !came {
		s.RetryAlone()
	}
	if !came && before > max(len(p.Schedule), 1) {
		s.NotChecked("the retries may have been over before the restart hook was", "Give the sender a longer schedule for the test, and declare it.")
	}
	g.Expect(came).To(gomega.BeTrue(), harness.Say("a retry after the restart", fmt.Sprintf("none within %s, though a new event was delivered", plain.Approx(wait))))
	attempts := event.Attempts()
	if was, is := s.EventID(attempts[0]), s.EventID(attempts[before]); is != was {
		s.Warn(fmt.Sprintf("the id %q", was), fmt.Sprintf("it came back as %q, so a receiver would take it for a new event", is))
	}
}

func senderLogs() []harness.SenderScenario {
	return []harness.SenderScenario{{
		// Apart, so that the log by then shows what the sender says when it gives up, is redirected or refuses a URL.
		ID: "sender.logs.no-secret", Level: harness.Must, Needs: harness.Logs, Stage: harness.Apart,
		Unless: func(s *harness.Sender) string {
			return unless(s.Scheme() == nil && s.Calibration().FixedURL, "the sender is given neither a secret nor a URL")
		},
		Requirement: "Neither a secret nor a token in an endpoint's URL reaches the log.",
		Why:         "Many more people and systems can read a log than should be able to forge events, or call a subscriber.",
		Fix:         "Log an endpoint's id or host, never its URL or secret. HTTP clients put the whole URL into their errors.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			token := rand.Text()
			log := provokeLog(ctx, s, "?token="+token, rand.Text())
			var secrets []signature.Secret
			for _, e := range s.AllEndpoints() {
				secrets = append(secrets, e.Secrets()...)
			}
			_, secret := redact.Leak(log, slices.Compact(secrets)...)
			g.Expect(secret).To(gomega.BeFalse(), harness.Say("no secret in the log", "it holds an endpoint's secret"))
			inURL, _ := redact.Leak(log, signature.Secret(token))
			g.Expect(inURL).To(gomega.BeFalse(), harness.Say("no token in the log", "it holds the token from the endpoint's URL"))
		},
	}, {
		ID: "sender.logs.no-payload", Level: harness.Should, Needs: harness.Logs,
		Requirement: "An event's payload does not reach the log.",
		Why:         "Payloads hold personal data, which a log keeps for longer and guards less.",
		Fix:         "Log the event's id and type, and a hash of the body.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			if !s.Calibration().CarriesText {
				s.NotChecked("the text given to the emit hook does not arrive", "Make the emit hook put {text} (CONFORM_TEXT, for a command) into the event.")
			}
			text := rand.Text()
			log := provokeLog(ctx, s, "", text)
			found, _ := redact.Leak(log, signature.Secret(text))
			g.Expect(found).To(gomega.BeFalse(), harness.Say("no field of the payload in the log", "it holds the event's text"))
		},
	}}
}

// provokeLog takes events down the paths of success, of a bad status, of a network error and of giving up, and returns the log.
func provokeLog(ctx context.Context, s *harness.Sender, query, text string) []byte {
	s.Sent("events that got 200, 500, a reset and 400, with planted values")
	before := s.Logs(ctx)
	e := s.NewEndpoint("200")
	e.URL += query
	var requests atomic.Int32
	var rejecting atomic.Bool
	e.Answer = func(*simulator.Request) simulator.Step {
		if rejecting.Load() {
			return simulator.Step{Status: 400}
		}
		return simulator.Script{{Fault: simulator.Reset}, {Status: 500}, {}}.At(int(requests.Add(1)))
	}
	e.Register(ctx)
	for i := range 4 {
		rejecting.Store(i == 3)
		e.Emit(ctx, harness.Values{"text": text}).First(ctx)
	}
	s.Settle(ctx)
	log := s.Logs(ctx)
	if log == before {
		s.Sleep(ctx, s.Slack()) // it may be buffered
		if log = s.Logs(ctx); log == before {
			s.NotChecked("the log did not change while deliveries failed", "Point hooks.logs at the log of the process that delivers, and have it flushed.")
		}
	}
	return []byte(log)
}
