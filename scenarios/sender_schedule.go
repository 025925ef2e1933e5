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
)

// clockGrain allows for due times that are stored in whole milliseconds, or by a database with a clock of its own.
const clockGrain = 10 * time.Millisecond

// leastGrowth is the smallest difference between gaps that is taken for a schedule's, where none is declared.
const leastGrowth = 30 * time.Millisecond

func senderSchedule() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.retry.backoff", Level: harness.Must,
		Requirement: "The gaps between attempts grow, and keep to the declared schedule.",
		Why:         "Retrying at once, or at a flat rate, keeps a struggling receiver down.",
		Fix:         "Wait before each retry, and multiply the wait each time.",
		Run:         senderBacksOff,
	}, {
		ID: "sender.retry.jitter", Level: harness.Should,
		Requirement: "Events that fail together are not retried in lockstep.",
		Why:         "After an outage every retry would arrive in the same instant, and cause the next one.",
		Fix:         "Move each gap by a random share, such as 20% either way.",
		Run:         senderJitters,
	}, {
		ID: "sender.retry.bounded", Level: harness.Must,
		Requirement: "An event that keeps failing gets its declared attempts, and then no more.",
		Why:         "Endless retries to dead endpoints fill the queue, and giving up early loses events that were promised a retry.",
		Fix:         "Count the attempts, and move the event to a dead-letter state after the last.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			status, schedule := s.Control(ctx), s.Policy().Schedule
			s.Sent(fmt.Sprintf("an event that always got %d", status))
			event := s.Register(ctx, fmt.Sprint(status)).Emit(ctx, nil)
			n := len(event.Exhaust(ctx))
			s.Observe(harness.AspectAttempts, fmt.Sprint(n))
			expected, most := plain.Count(len(schedule)+1, "attempt"), len(schedule)+1
			if schedule == nil {
				expected, most = "an end to the attempts", n
				g.Expect(n).To(gomega.BeNumerically("<", 100), harness.Say(expected, "100 attempts, and still going"))
				needGivenUp(s, event.State(ctx))
			}
			s.HoldsAlone(g, expected, func() string {
				if n := len(event.Attempts()); n != most {
					return plain.Count(n, "attempt")
				}
				return ""
			})
			s.Saw(plain.Count(n, "attempt") + ", and then silence")
		},
	}}
}

// needGivenUp ends the trial if a silence was taken for the end of a schedule that is not declared, and the sender says otherwise.
func needGivenUp(s *harness.Sender, state harness.DeliveryState) {
	if s.Policy().Schedule == nil && state == harness.StatePending {
		s.NotChecked("the attempts paused, but the sender shows the event as pending, so the next may be due much later",
			"Give the sender a short schedule for the test, and declare it as policy.schedule.")
	}
}

// expectNoSooner judges a lower bound strictly. A gap is believed short only if it is so alone too, because an attempt that the
// harness answered after the sender's timeout looks the same.
func expectNoSooner(g gomega.Gomega, s *harness.Sender, gap, least time.Duration, saying string) {
	if gap < least-clockGrain {
		s.RetryAlone()
	}
	g.Expect(gap).To(gomega.BeNumerically(">=", least-clockGrain), saying)
}

// gapsOf fails n events together, each up to most times, and returns their gaps: gaps[i] holds the ith of each.
func gapsOf(ctx context.Context, s *harness.Sender, n, most int) (gaps [][]time.Duration) {
	status, declared := s.Control(ctx), s.Policy().Schedule != nil
	if declared {
		most = failuresToPlay(s, most)
	}
	s.Sent(fmt.Sprintf("%d events that kept getting %d", n, status))
	events := s.Register(ctx, fmt.Sprintf("%dx%d,200", status, most)).EmitMany(ctx, n)
	s.Together(n, func(i int) {
		if len(events[i].Await(ctx, most+1)) < 2 && !declared {
			needRetries(ctx, s, events[i], 2)
		}
	})
	// An attempt that timed out before it connected is never seen, and spoils that event's gaps alone. How many attempts an
	// event gets is for sender.retry.bounded to judge.
	short := func(e *harness.Emitted) bool { return declared && len(e.Attempts()) <= most }
	whole := slices.DeleteFunc(slices.Clone(events), short)
	if len(whole) < n*3/4 {
		for _, event := range events {
			needRetries(ctx, s, event, most+1)
		}
	} else {
		events = whole
	}
	for _, event := range events {
		most = min(most, len(event.Attempts())-1)
	}
	gaps = make([][]time.Duration, most)
	for i := range gaps {
		for _, event := range events {
			gaps[i] = append(gaps[i], harness.Gap(event.Attempts(), i))
		}
	}
	return gaps
}

// steadyGaps returns enough gaps for their medians to show growth. Nine do, unless the jitter is wide: where a gap is anything
// from zero to its limit, the median of nine strays by a third, and would hide growth or feign it in one run of twenty.
func steadyGaps(ctx context.Context, s *harness.Sender) [][]time.Duration {
	gaps := gapsOf(ctx, s, 9, 4)
	last := gaps[len(gaps)-1]
	if spread := slices.Max(last) - slices.Min(last); spread > 100*time.Millisecond && spread > medianOf(last)*6/10 {
		return gapsOf(ctx, s, 81, 4)
	}
	return gaps
}

func mediansOf(gaps [][]time.Duration) (medians []time.Duration) {
	for _, each := range gaps {
		medians = append(medians, medianOf(each))
	}
	return medians
}

func senderBacksOff(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	p := s.Policy()
	s.Afford(p.Span(2))
	gaps := steadyGaps(ctx, s)
	// A delay of the machine's in the first gap would hide the growth, so one that is far beyond its bound is measured again.
	for try := 1; try < 3; try++ {
		if _, most := p.Gap(0); most == 0 || medianOf(gaps[0]) < most+s.Margin()/2 {
			break
		}
		s.RetryAlone()
		gaps = steadyGaps(ctx, s)
	}
	medians := mediansOf(gaps)
	// Delays can also feign a little growth. They only ever lengthen a gap, so the least of several medians is the truest.
	for try := 1; try < 4; try++ {
		if growth := slices.Max(medians) - medians[0]; growth < leastGrowth || growth >= s.Margin() {
			break
		}
		again := mediansOf(steadyGaps(ctx, s))
		for i := range min(len(medians), len(again)) {
			medians[i] = min(medians[i], again[i])
		}
	}
	seen := plain.Durations(medians)
	s.Observe(harness.AspectGaps, seen)
	s.Saw("gaps of " + seen)
	for i, each := range gaps {
		least, _ := p.Gap(i)
		expectNoSooner(g, s, slices.Min(each), least, harness.Say(
			fmt.Sprintf("at least %s after attempt %d", plain.Approx(least), i+1), fmt.Sprintf("a retry after %s", plain.Approx(slices.Min(each)))))
	}

	first, last := medians[0], medians[len(medians)-1]
	wanted, grows := first/4+leastGrowth, len(gaps) > 1
	if p.Schedule != nil && grows {
		promised := slices.Max(p.Schedule[:len(gaps)]) - p.Schedule[0]
		if promised <= 0 && slices.Max(p.Schedule) > p.Schedule[0] {
			s.NotChecked("the declared schedule grows only after the gaps that were followed", "For the test, use a schedule that grows from its first gap.")
		}
		g.Expect(promised).To(gomega.BeNumerically(">", 0), harness.Say("gaps that grow", "the declared schedule is flat, and the gaps were "+seen))
		longest := slices.Index(p.Schedule, p.Schedule[0]+promised)
		wanted, last = promised/3, medians[longest]
		if p.Jitter == nil {
			// Jitter that was not declared may only ever shorten a gap, which halves the growth of the medians.
			wanted = promised / 4
		}
		// Where even the first gap is beyond the longest declared, any growth is chance and not the schedule's.
		beyond := p.Schedule[longest] * 11 / 10
		jittered := beyond // a first gap of the longest length may be stretched by jitter, and is then flat and not polled
		if p.Jitter != nil {
			jittered += time.Duration(float64(p.Schedule[longest]) * min(*p.Jitter, 0.1))
		}
		if first > jittered || last-first < wanted && slices.Min(gaps[longest]) > beyond {
			s.RetryAlone()
			s.NotChecked("the gaps were "+seen+", longer than any that is declared, as when a queue is polled too rarely to show them",
				"For the test, poll the queue more often, or use and declare gaps that are longer than its polling interval.")
		}
	}
	// A crowded machine stretches gaps unevenly, so growth that is no larger than such a delay is believed only alone.
	if grows && last-first < wanted || p.Schedule == nil && last-first < s.Margin() {
		s.RetryAlone()
	}
	if !grows {
		g.Expect(last).To(gomega.BeNumerically(">=", 50*time.Millisecond), harness.Say("a wait before the retry", "it came after "+seen))
		s.Warn("gaps that grow", "there is only one retry, after "+seen)
		return
	}
	g.Expect(last-first).To(gomega.BeNumerically(">=", wanted), harness.Say("gaps that grow", "gaps of "+seen))
}

func senderJitters(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	var i, n int
	var each []time.Duration
	// A stall of the machine bunches retries up behind it, and shows as gaps beyond the declared bounds.
	for try, late := 0, true; late && try < 3; try++ {
		gaps := gapsOf(ctx, s, 16, 3)
		i = len(gaps) - 1 // the longest gap shows the most beside the machine's own delays
		each, n = slices.Sorted(slices.Values(gaps[i])), len(gaps[i])
		_, most := s.Policy().Gap(i)
		if late = most > 0 && each[n*3/4] > most+s.Margin()/6; late {
			s.RetryAlone()
		}
	}
	median, spread := each[n/2], each[n*3/4]-each[n/4]
	seen := fmt.Sprintf("%s to %s after attempt %d", plain.Approx(each[0]), plain.Approx(each[n-1]), i+1)
	s.Observe(harness.AspectJitter, seen)
	s.Saw("gaps from " + seen)

	// Delays only lengthen a gap, so gaps on both sides of the declared one are the sender's doing. Anything else is judged alone.
	wanted := max(median/25, 20*time.Millisecond)
	if p := s.Policy(); p.Schedule != nil && each[1] < p.Schedule[i]*97/100 && each[n-2] > p.Schedule[i] {
		spread = each[n-2] - each[1]
	} else {
		s.RetryAlone()
	}
	if jitter := s.Policy().Jitter; jitter != nil {
		g.Expect(*jitter).NotTo(gomega.BeZero(), harness.Say("gaps that differ from event to event", "the policy declares no jitter; gaps ran from "+seen))
	}
	g.Expect(spread).To(gomega.BeNumerically(">=", wanted),
		harness.Say("gaps that differ from event to event", fmt.Sprintf("half of them lie within %s of each other, near %s", plain.Approx(spread), plain.Approx(median))))
}

func senderRetryAfter() []harness.SenderScenario {
	honours := func(form, option string) harness.SenderScenario {
		return harness.SenderScenario{
			ID: "sender.retry.retry-after-" + form, Level: harness.Should,
			Requirement: "A retry waits for a Retry-After that is given as " + map[string]string{"seconds": "seconds.", "date": "a date."}[form],
			Why:         "A receiver that is over its limit has said when it can go on. An earlier retry wastes an attempt.",
			Fix:         "Wait for the longer of Retry-After and the usual gap, up to a cap. Apply jitter only upwards.",
			Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
				senderHonoursRetryAfter(ctx, g, s, form, option)
			},
		}
	}
	return []harness.SenderScenario{honours("seconds", "retry-after"), honours("date", "retry-after-date"), {
		ID: "sender.retry.retry-after-junk", Level: harness.Must,
		Requirement: "A Retry-After that is negative, nonsense or huge causes neither a burst nor a stall.",
		Why:         "The value comes from a stranger's server, which could set off a hot loop or park events for years.",
		Fix:         "Ignore a value that does not parse or is not positive, cap the rest, and never wait less than the usual gap.",
		Run:         senderSurvivesRetryAfter,
	}}
}

// usualGap returns the wait after a 503 with no Retry-After.
func usualGap(ctx context.Context, s *harness.Sender) time.Duration {
	s.Control(ctx)
	e := s.NewEndpoint("503,200")
	e.Label = "control"
	return harness.Gap(needRetries(ctx, s, e.Register(ctx).Emit(ctx, nil), 2), 0)
}

func senderHonoursRetryAfter(ctx context.Context, g gomega.Gomega, s *harness.Sender, form, option string) {
	s.Control(ctx)
	asks := (s.FirstGap(ctx) + 2*time.Second).Truncate(time.Second)
	if limit := s.Policy().RetryAfterMax; limit > 0 && asks > limit {
		if asks = limit.Truncate(time.Second); asks < s.FirstGap(ctx)+s.Margin() {
			s.NotApplicable("policy.retry_after_max leaves no room beyond the first gap")
		}
	}
	s.Afford(asks)
	s.Sent(fmt.Sprintf("6 events, answered 503 with a Retry-After of %s", asks))
	e := s.NewEndpoint(fmt.Sprintf("503:%s=%d,200", option, asks/time.Second))
	e.Asks = asks + time.Second // a date is rounded up
	// Six, since jitter that undercuts the wait does so only half of the time.
	events := e.Register(ctx).EmitMany(ctx, 6)
	usual := usualGap(ctx, s)
	shortest := time.Duration(1<<63 - 1)
	for _, event := range events {
		attempts := awaitRetry(ctx, s, event, 2)
		g.Expect(len(attempts)).To(gomega.BeNumerically(">", 1), harness.Say("a retry after "+asks.String(), "none came"))
		shortest = min(shortest, harness.Gap(attempts, 0))
	}
	seen := fmt.Sprintf("a retry after %s; without the header, after %s", plain.Approx(shortest), plain.Approx(usual))
	if shortest < asks-clockGrain {
		s.Observe(harness.AspectRetryAfter, form+" not honoured")
	}
	expectNoSooner(g, s, shortest, asks, harness.Say("no retry for "+asks.String(), seen))
	if usual > asks*9/10 {
		s.RetryAlone()
		s.NotChecked("a retry without the header was just as late", "Run on a quieter machine, or declare the sender's real schedule.")
	}
	s.Observe(harness.AspectRetryAfter, form+" honoured")
	s.Saw(seen)
}

func senderSurvivesRetryAfter(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	p := s.Policy()
	usual := usualGap(ctx, s)
	// 9999999999 s overflows 64 bits of nanoseconds, and the next does not fit in 64 bits at all.
	junk := []string{"-5", "soon", "9999999999", "99999999999999999999"}
	const firstHuge = 2
	s.Sent(fmt.Sprintf("events answered 503 with each Retry-After of %q", junk))
	least, _ := p.Gap(0)
	if least == 0 && usual > 100*time.Millisecond {
		least = usual / 8 // far enough below the control that jitter does not reach it with every event
	}
	failures := failuresToPlay(s, 3)
	s.Together(len(junk), func(i int) {
		e := s.NewEndpoint(fmt.Sprintf("503x%d:retry-after-raw=%s,200", failures, junk[i]))
		if e.Label = "Retry-After: " + junk[i]; i >= firstHuge {
			if e.Asks = p.RetryAfterMax; e.Asks == 0 {
				e.Asks = min(65*time.Second, s.Budget()/2)
			}
		}
		var gaps []time.Duration
		events := e.Register(ctx).EmitMany(ctx, 3)
		for _, event := range events {
			attempts := event.Await(ctx, 2)
			if len(attempts) < 2 && i >= firstHuge && p.RetryAfterMax == 0 {
				s.NotChecked(fmt.Sprintf("no retry came within %s of %s, and a long cap cannot be told from none", e.Asks, e.Label),
					"Give the sender a short cap on Retry-After for the test, and declare it as policy.retry_after_max.")
			}
			if len(attempts) < 2 {
				s.RetryAlone()
			}
			g.Expect(len(attempts)).To(gomega.BeNumerically(">", 1),
				harness.Say(fmt.Sprintf("a retry within %s", plain.Approx(e.Asks+s.FirstGap(ctx))), "none came after "+e.Label))
			gaps = append(gaps, harness.Gap(attempts, 0))
		}
		gap := slices.Max(gaps)
		if declared, _ := p.Gap(0); declared > 0 {
			gap = slices.Min(gaps)
		}
		expectNoSooner(g, s, gap, least, harness.Say("no retry sooner than usual", fmt.Sprintf("a retry after %s, for %s", plain.Approx(gap), e.Label)))
		// A delay of the machine's can hide a burst in a short first gap, but hardly in the longer ones. A wait near the cap is no burst.
		for n := 1; n < failures && (e.Asks == 0 || gap < e.Asks/2); n++ {
			if attempts := events[0].Await(ctx, n+2); len(attempts) > n+1 {
				later, _ := p.Gap(n)
				expectNoSooner(g, s, harness.Gap(attempts, n), min(later, cmp.Or(e.Asks, later)), harness.Say("no retry sooner than usual",
					fmt.Sprintf("attempt %d came after %s, for %s", n+2, plain.Approx(harness.Gap(attempts, n)), e.Label)))
			}
		}
		if i == firstHuge {
			s.Observe(harness.AspectRetryAfter, fmt.Sprintf("a huge value waits %s", plain.Approx(medianOf(gaps))))
		}
	})
}
