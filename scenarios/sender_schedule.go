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

// leastGrowth is the smallest difference between gaps that is taken for a schedule's, where none is declared.
const leastGrowth = 30 * time.Millisecond

// steadyCount is how many gaps of a schedule are followed on many events.
const steadyCount = 4

// atOnce is the longest gap that is no wait.
const atOnce = 50 * time.Millisecond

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

// steadyGaps returns enough gaps for their medians to show growth. Nine do, unless the jitter is wide: where a gap is anything
// from zero to its limit, the median of nine strays by a third, and would hide growth or feign it in one run of twenty.
func steadyGaps(ctx context.Context, s *harness.Sender) [][]time.Duration {
	gaps := gapsOf(ctx, s, 9, steadyCount)
	last := gaps[len(gaps)-1]
	if spread := slices.Max(last) - slices.Min(last); spread > 100*time.Millisecond && spread > medianOf(last)*6/10 {
		return gapsOf(ctx, s, 81, steadyCount)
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
	// One event goes through the whole of a long schedule, beside the many that show its start.
	var whole *harness.Emitted
	length := failuresToPlay(s, len(p.Schedule))
	if length > steadyCount {
		whole = failingEvent(ctx, s, length)
	}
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
		expectDeclaredGap(g, s, i, slices.Min(each))
	}
	if whole != nil {
		attempts := whole.Await(ctx, length+1)
		for i := len(gaps); i+1 < len(attempts); i++ {
			expectDeclaredGap(g, s, i, harness.Gap(attempts, i))
		}
	}
	expectGrowth(g, s, gaps, medians)
}

func expectDeclaredGap(g gomega.Gomega, s *harness.Sender, i int, gap time.Duration) {
	least, _ := s.Policy().Gap(i)
	expectNoSooner(g, s, gap, least, harness.Say(
		fmt.Sprintf("at least %s after attempt %d", plain.Approx(least), i+1), fmt.Sprintf("a retry after %s", plain.Approx(gap))))
}

func expectGrowth(g gomega.Gomega, s *harness.Sender, gaps [][]time.Duration, medians []time.Duration) {
	p, seen := s.Policy(), plain.Durations(medians)
	// One retry at once is a common habit, but the step from it to a flat rate is no growth.
	start := p.Schedule
	if start == nil {
		start = medians
	}
	if len(gaps) > 2 && start[0] < min(atOnce, start[1]/10) {
		gaps, medians, p.Schedule = gaps[1:], medians[1:], p.Schedule[min(1, len(p.Schedule)):]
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
			hiddenByPolling(s, seen+", longer than any that is declared")
		}
	}
	if queued := s.Calibration().Latency - s.Calibration().EmitTook; p.Schedule == nil && grows && last-first < wanted && queued > atOnce && (last-queued).Abs() < queued/2 {
		hiddenByPolling(s, seen+", about as long as a new event waits")
	}
	// A crowded machine stretches gaps unevenly, so growth that is no larger than such a delay is believed only alone.
	if grows && last-first < wanted || p.Schedule == nil && last-first < s.Margin() {
		s.RetryAlone()
	}
	if !grows {
		g.Expect(last).To(gomega.BeNumerically(">=", atOnce), harness.Say("a wait before the retry", "it came after "+seen))
		s.Warn("gaps that grow", "there is only one retry, after "+seen)
		return
	}
	g.Expect(last-first).To(gomega.BeNumerically(">=", wanted), harness.Say("gaps that grow", "gaps of "+seen))
}

func hiddenByPolling(s *harness.Sender, gaps string) {
	s.RetryAlone()
	s.NotChecked("the gaps were "+gaps+", as when a queue is polled too rarely to show them",
		"For the test, poll the queue more often, or use and declare gaps that are longer than its polling interval.")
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
func steadySpread(ctx context.Context, s *harness.Sender, spread, wanted time.Duration) time.Duration {
	if spread < wanted || spread >= s.Margin()/2 {
		return spread
	}
	spreads := []time.Duration{spread}
	for range 4 {
		_, each := longestGaps(ctx, s)
		if spread = middleHalf(each); spread < wanted/2 {
			return spread
		}
		spreads = append(spreads, spread)
	}
	return medianOf(spreads)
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
		spread = steadySpread(ctx, s, middleHalf(each), wanted)
	}
	if jitter := s.Policy().Jitter; jitter != nil {
		g.Expect(*jitter).NotTo(gomega.BeZero(), harness.Say("gaps that differ from event to event", "the policy declares no jitter; gaps ran from "+seen))
	}
	g.Expect(spread).To(gomega.BeNumerically(">=", wanted),
		harness.Say("gaps that differ from event to event", fmt.Sprintf("half of them lie within %s of each other, near %s", plain.Approx(spread), plain.Approx(median))))
}
