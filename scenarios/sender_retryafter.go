package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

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

// junkWait is an answer with a Retry-After that must not be taken at its word.
type junkWait struct {
	status        int
	option, value string
	huge          bool
}

func (j junkWait) String() string {
	return fmt.Sprintf("%d with Retry-After: %s", j.status, cmp.Or(unless(j.option == "retry-after-date", "a date "+j.value+" s ahead"), j.value))
}

func senderSurvivesRetryAfter(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	const raw = "retry-after-raw"
	// 23 days still fit in 32 bits of milliseconds, so only a cap shortens them.
	const days = "2000000"
	junk := []junkWait{
		{503, raw, days, true}, {503, "retry-after-date", days, true}, {503, raw, "-5", false}, {503, raw, "soon", false},
		// The first overflows 64 bits of nanoseconds, and the second does not fit in 64 bits at all.
		{503, raw, "9999999999", true}, {503, raw, "99999999999999999999", true},
		// Many senders read the header only beside this status.
		{429, raw, days, true}, {429, raw, "-5", false},
	}
	usual := usualGap(ctx, s)
	s.Sent("events answered 503 or 429, with a Retry-After that was negative, nonsense, 23 days in seconds or as a date, or too large to store")
	s.Together(len(junk), func(i int) {
		if gap := expectJunkSurvived(ctx, g, s, junk[i], usual); i == 0 {
			s.Observe(harness.AspectRetryAfter, fmt.Sprintf("a huge value waits %s", plain.Approx(gap)))
		}
	})
}

// expectJunkSurvived returns the wait that the answer caused.
func expectJunkSurvived(ctx context.Context, g gomega.Gomega, s *harness.Sender, junk junkWait, usual time.Duration) time.Duration {
	p, failures := s.Policy(), failuresToPlay(s, 3)
	e := s.NewEndpoint(fmt.Sprintf("%dx%d:%s=%s,200", junk.status, failures, junk.option, junk.value))
	if e.Label = junk.String(); junk.huge {
		e.Asks = cmp.Or(p.RetryAfterMax, min(65*time.Second, s.Budget()/2))
	}
	events := e.Register(ctx).EmitMany(ctx, 3)
	// Whether a 429 is retried at all is for its own scenario to judge.
	if junk.status == http.StatusTooManyRequests && len(s.Register(ctx, "429,200").Emit(ctx, nil).Await(ctx, 2)) < 2 {
		s.RetryAlone()
		return 0
	}
	var gaps []time.Duration
	for _, event := range events {
		attempts := event.Await(ctx, 2)
		if len(attempts) < 2 && junk.huge && p.RetryAfterMax == 0 {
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
	least, _ := p.Gap(0)
	if least > 0 {
		gap = slices.Min(gaps)
	} else if usual > 100*time.Millisecond {
		least = usual / 8 // far enough below the control that jitter does not reach it with every event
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
	return medianOf(gaps)
}
