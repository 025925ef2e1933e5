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

// clockGrain allows for due times that are stored in whole milliseconds, or by a database with a clock of its own.
const clockGrain = 10 * time.Millisecond

// atOnce is the longest gap that is no wait.
const atOnce = 50 * time.Millisecond

// longestDelay is the most by which a machine is expected to stretch a gap.
const longestDelay = 3 * time.Second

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
	}}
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

// longestGaps returns, sorted, the gaps that show jitter best beside the machine's own delays: those after attempt i+1.
func longestGaps(ctx context.Context, s *harness.Sender) (i int, each []time.Duration) {
	// A stall of the machine bunches retries up behind it, and shows as gaps beyond the declared bounds.
	for try, late := 0, true; late && try < 3; try++ {
		gaps := gapsOf(ctx, s, 16, 3)
		i = len(gaps) - 1
		each = slices.Sorted(slices.Values(gaps[i]))
		_, most := s.Policy().Gap(i)
		if late = most > 0 && each[len(each)*3/4] > most+s.Margin()/6; late {
			s.RetryAlone()
		}
	}
	return i, each
}

// middleHalf returns the span that holds the middle half of sorted gaps.
func middleHalf(each []time.Duration) time.Duration { return each[len(each)*3/4] - each[len(each)/4] }

// steadySpread measures again a spread that is small enough to be the machine's. Jitter shows every time, and delays come and go.
// But polling rounds gaps up to a few values, so by chance half of them can share one while others lie well apart.
func steadySpread(each []time.Duration, again func() []time.Duration, wanted time.Duration) (spread time.Duration, sure bool) {
	var spreads []time.Duration
	for round := range 5 {
		if round > 0 {
			each = again()
		}
		if allButLongest := each[len(each)-2] - each[0]; allButLongest < wanted {
			return middleHalf(each), true
		}
		spreads = append(spreads, middleHalf(each))
	}
	slices.Sort(spreads)
	return spreads[2], spreads[2] < wanted || spreads[1] >= wanted
}

func senderJitters(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	i, each := longestGaps(ctx, s)
	n, median := len(each), medianOf(each)
	seen := fmt.Sprintf("%s to %s after attempt %d", plain.Approx(each[0]), plain.Approx(each[n-1]), i+1)
	s.Observe(harness.AspectJitter, seen)
	s.Saw("gaps from " + seen)

	// Delays only lengthen a gap, so gaps on both sides of the declared one are the sender's doing. Anything else is judged alone.
	spread, wanted := each[n-2]-each[1], max(median/25, 20*time.Millisecond)
	if p := s.Policy(); p.Schedule == nil || each[1] >= p.Schedule[i]*97/100 || each[n-2] <= p.Schedule[i] {
		s.RetryAlone()
		sure := true
		if spread = middleHalf(each); spread < max(wanted, s.Margin()/2) {
			spread, sure = steadySpread(each, func() []time.Duration { _, more := longestGaps(ctx, s); return more }, wanted)
		}
		if !sure {
			s.NotChecked("the gaps were spread out in three rounds of five and bunched in two, which may be jitter or delays",
				"For the test, use longer gaps, or poll the queue more often.")
		}
	}
	if jitter := s.Policy().Jitter; jitter != nil {
		g.Expect(*jitter).NotTo(gomega.BeZero(), harness.Say("gaps that differ from event to event", "the policy declares no jitter; gaps ran from "+seen))
	}
	g.Expect(spread).To(gomega.BeNumerically(">=", wanted),
		harness.Say("gaps that differ from event to event", fmt.Sprintf("half of them lie within %s of each other, near %s", plain.Approx(spread), plain.Approx(median))))
}
