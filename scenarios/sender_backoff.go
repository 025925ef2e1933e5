package scenarios

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// leastGrowth is the smallest difference between gaps that is taken for a schedule's, where none is declared.
const leastGrowth = 30 * time.Millisecond

// leastWait is the shortest first gap that is taken for a wait without being declared, with a narrow jitter.
const leastWait = 300 * time.Millisecond

// steadyCount is how many gaps of a schedule are followed on many events.
const steadyCount = 4

// steadyGaps returns enough gaps for their medians to show growth. Nine do, unless the jitter is wide: where a gap is anything
// from zero to its limit, the median of nine strays by a third, and would hide growth or feign it in one run of twenty.
func steadyGaps(ctx context.Context, s *harness.Sender) round {
	events := 9
	if s.Policy().Span(failuresToPlay(s, steadyCount)) > s.Budget()/4 {
		events *= 4 // there is no time to gather them round by round
	}
	few := failTogether(ctx, s, events, steadyCount)
	if jitter := s.Policy().Jitter; jitter != nil && *jitter <= 0.25 {
		return few
	}
	// The longest is left out: one delay is no jitter.
	last := few.gaps[len(few.gaps)-1]
	if spread := last[len(last)-2] - last[0]; spread > 100*time.Millisecond && spread > medianOf(last)/2 {
		return failTogether(ctx, s, 81, steadyCount)
	}
	return few
}

func mediansOf(gaps [][]time.Duration) (medians []time.Duration) {
	for _, each := range gaps {
		medians = append(medians, medianOf(each))
	}
	return medians
}

// startsAtOnce reports whether the first retry comes with no wait. That is a common habit, but the step from it to a flat rate
// is no growth.
func startsAtOnce(s *harness.Sender, medians []time.Duration) bool {
	noWait := func(gaps []time.Duration) bool { return len(gaps) > 2 && gaps[0] < min(atOnce, gaps[1]/10) }
	declared := s.Policy().Schedule
	return len(medians) > 2 && (noWait(declared) || noWait(medians) && (len(declared) == 0 || medians[0] < declared[0]/4))
}

// queueTime returns how long a new event waits for its first attempt once the emit hook has ended.
func queueTime(s *harness.Sender) time.Duration {
	return max(0, s.Calibration().Latency-s.Calibration().EmitTook)
}

// heldNarrowly reports whether a policy holds each gap to a narrow range.
func heldNarrowly(p harness.Policy) bool {
	return p.Schedule != nil && p.Jitter != nil && *p.Jitter <= 0.5
}

// mayStartAtOnce reports whether gaps grow only from a first one that may be no wait, but a delay: it is short, and the policy
// does not hold it to a narrow range.
func mayStartAtOnce(s *harness.Sender, medians []time.Duration) bool {
	if len(medians) < 3 || startsAtOnce(s, medians) || heldNarrowly(s.Policy()) {
		return false
	}
	return medians[0] < leastWait+2*queueTime(s) && medians[len(medians)-1]-medians[1] < growthFrom(medians[1])
}

// startsLate reports whether the first gap is far beyond its declared bound.
func startsLate(s *harness.Sender, medians []time.Duration) bool {
	_, most := s.Policy().Gap(0)
	return most > 0 && medians[0] >= most+s.Margin()/2
}

// mayBeChance reports whether another round is needed, as a delay or jitter could have made the gaps grow, or hidden that they do.
func mayBeChance(s *harness.Sender, gaps [][]time.Duration, medians []time.Duration, rounds int) bool {
	_, declared := s.Policy().Gap(slices.Index(medians, slices.Max(medians)))
	if startsAtOnce(s, medians) {
		gaps, medians = gaps[1:], medians[1:]
	}
	sorted := slices.Sorted(slices.Values(medians))
	first, longest := medians[0], sorted[len(sorted)-1]
	growth := longest - first
	if growth < leastGrowth {
		schedule := s.Policy().Schedule
		return rounds == 1 && len(schedule) > 0 && first > slices.Max(schedule)*11/10
	}
	// The events of a round go together, so one stall lengthens the same gap of them all. One round will do only where several
	// gaps grow, each within narrow bounds.
	unconfirmed := rounds == 1 && (!heldNarrowly(s.Policy()) || sorted[len(sorted)-2]-first < growthFrom(first))
	return growth < s.Margin() || growth < longestDelay && (longest > declared || unconfirmed) ||
		!outgrows(gaps[slices.Index(medians, longest)], gaps[0])
}

// outgrows reports whether the later gaps are longer than the earlier ones more often than jitter would make them. It is the
// Mann-Whitney test, which equal gaps pass about once in 2,000 times.
func outgrows(later, earlier []time.Duration) bool {
	var longer float64
	for _, a := range later {
		for _, b := range earlier {
			if a > b {
				longer++
			}
		}
	}
	n, m := float64(len(later)), float64(len(earlier))
	return longer-n*m/2 >= 3.3*math.Sqrt(n*m*(n+m+1)/12)
}

// growthFrom returns how far beyond a gap the later ones must go, where none is declared.
func growthFrom(gap time.Duration) time.Duration { return gap/4 + leastGrowth }

func senderBacksOff(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	p := s.Policy()
	s.Afford(p.Span(2))
	// One event goes through the whole of a long schedule, beside the many that show its start.
	var whole *harness.Emitted
	length := failuresToPlay(s, len(p.Schedule))
	if length > steadyCount {
		whole = failingEvent(ctx, s, length)
	}
	began := time.Now()
	first := steadyGaps(ctx, s)
	gaps, medians, waits := first.gaps, mediansOf(first.gaps), first.waits(s)
	doubtful := func() bool { return startsLate(s, medians) || mayStartAtOnce(s, medians) }
	if doubtful() {
		s.RetryAlone()
	}
	// Delays can hide growth, or feign it. They lengthen a gap, so the least of several medians is the truest.
	rounds := 1
	for ; rounds < 4 && time.Since(began) < s.Budget()/2 && (doubtful() || mayBeChance(s, gaps, medians, rounds)); rounds++ {
		again := steadyGaps(ctx, s)
		for i, wait := range again.waits(s)[:min(len(gaps), len(again.gaps))] {
			gaps[i], medians[i], waits[i] = append(gaps[i], again.gaps[i]...), min(medians[i], medianOf(again.gaps[i])), min(waits[i], wait)
		}
		// But a sender that polls is due again at a fixed time, so there a late attempt shortens the gap after it.
		if queued := queueTime(s); queued > atOnce && medians[0] > queued/2 {
			medians[0] = medianOf(gaps[0])
		}
	}
	seen := plain.Durations(medians)
	s.Observe(harness.AspectGaps, seen)
	s.Saw("gaps of " + seen)
	for i, each := range gaps {
		expectDeclaredGap(g, s, i, slices.Min(each), waits[i])
	}
	if whole != nil {
		attempts := whole.Await(ctx, length+1)
		for i := len(gaps); i+1 < len(attempts); i++ {
			expectDeclaredGap(g, s, i, harness.Gap(attempts, i), waitAfter(s, attempts, i))
		}
	}
	expectGrowth(g, s, gaps, medians, waits)
	if len(gaps) > 1 && rounds == 1 && mayBeChance(s, gaps, medians, rounds) {
		if kept := (harness.Policy{Schedule: medians}); kept.Span(len(medians)) < s.Budget()/2 {
			s.RetryAlone() // the time went on something else, such as the hooks of other scenarios
		}
		s.NotChecked("the gaps were "+seen+": a delay could account for their growth, and there was no time to measure them again", "Raise --budget.")
	}
}

// expectDeclaredGap judges the gap after attempt i. wait is what the machine's delay leaves of it.
func expectDeclaredGap(g gomega.Gomega, s *harness.Sender, i int, gap, wait time.Duration) {
	least, _ := s.Policy().Gap(i)
	expectNoSooner(g, s, gap, least, harness.Say(
		fmt.Sprintf("at least %s after attempt %d", plain.Approx(least), i+1), fmt.Sprintf("a retry after %s", plain.Approx(gap))))
	if least > atOnce && wait < least/2 {
		s.Delayed(fmt.Sprintf("a wait of %s after attempt %d", plain.Approx(gap), i+1))
	}
}

// expectGrowth judges the gaps of all rounds by their medians. waits are those without the machine's delay.
func expectGrowth(g gomega.Gomega, s *harness.Sender, gaps [][]time.Duration, medians, waits []time.Duration) {
	p, seen := s.Policy(), plain.Durations(medians)
	onlyFromFirst := mayStartAtOnce(s, medians)
	if startsAtOnce(s, medians) {
		gaps, medians, waits, p.Schedule = gaps[1:], medians[1:], waits[1:], p.Schedule[min(1, len(p.Schedule)):]
	}
	longest := len(medians) - 1
	first, last := medians[0], medians[longest]
	wanted, grows := growthFrom(first), len(gaps) > 1
	if p.Schedule != nil && grows {
		promised := slices.Max(p.Schedule[:len(gaps)]) - p.Schedule[0]
		if promised <= 0 && slices.Max(p.Schedule) > p.Schedule[0] {
			s.NotChecked("the declared schedule grows only after the gaps that were followed", "For the test, use a schedule that grows from its first gap.")
		}
		g.Expect(promised).To(gomega.BeNumerically(">", 0), harness.Say("gaps that grow", "the declared schedule is flat, and the gaps were "+seen))
		longest = slices.Index(p.Schedule, p.Schedule[0]+promised)
		wanted, last = promised/3, medians[longest]
		if p.Jitter == nil {
			// Jitter that was not declared may only ever shorten a gap, which halves the growth of the medians.
			wanted = promised / 4
		}
		// Where even the first gap is beyond the longest declared, any growth is chance and not the schedule's.
		beyond := p.Schedule[longest] * 11 / 10
		stretch := 0.1 // a first gap of the longest length may be stretched by jitter, and is then flat and not polled
		if p.Jitter != nil {
			stretch = min(*p.Jitter, stretch)
		}
		jittered := beyond + time.Duration(float64(p.Schedule[longest])*stretch)
		// A late first attempt shortens a poller's first gap, so growth from that one alone does not count.
		flat := last-first < wanted || longest > 1 && startsLate(s, medians) && last-medians[1] < growthFrom(medians[1])
		if first > jittered || flat && slices.Min(gaps[longest]) > beyond {
			hiddenByPolling(s, seen+", longer than any that is declared")
		}
		if last-first < wanted && last-slices.Min(medians) >= wanted && startsLate(s, medians) {
			s.NotChecked("the gaps were "+seen+": the later ones grow, but the first is far longer than is declared, as when the sender falls behind",
				"Run it on a less busy machine, or declare the schedule that it keeps.")
		}
	}
	if queued := queueTime(s); p.Schedule == nil && grows && last-first < wanted && queued > atOnce && (last-queued).Abs() < queued/2 {
		hiddenByPolling(s, seen+", about as long as a new event waits")
	}
	// A crowded machine stretches gaps unevenly, so growth that is no larger than such a delay is believed only alone.
	if grows && last-first < wanted || p.Schedule == nil && last-first < s.Margin() {
		s.RetryAlone()
	}
	if !grows {
		g.Expect(last).To(gomega.BeNumerically(">=", atOnce), harness.Say("a wait before the retry", "it came after "+seen))
		if waits[0] < atOnce {
			s.Delayed("a retry after " + seen)
		}
		s.Warn("gaps that grow", "there is only one retry, after "+seen)
		return
	}
	g.Expect(last-first).To(gomega.BeNumerically(">=", wanted), harness.Say("gaps that grow", "gaps of "+seen))
	if waits[longest]-first < wanted && last-waits[longest] > wanted/4 {
		s.Delayed("gaps of " + seen)
	}
	if onlyFromFirst {
		s.RetryAlone()
		s.NotChecked("the gaps were "+seen+": they grow little after the first, which is so short that it may be a delay and no wait",
			"Declare policy.schedule and a policy.jitter of at most 0.5, or for the test let the later gaps grow too.")
	}
	if !outgrows(gaps[longest], gaps[0]) {
		s.RetryAlone()
		s.NotChecked("the gaps were "+seen+": they vary so much from event to event that their growth may be chance",
			"For the test, let the gaps grow faster, or use a narrower jitter.")
	}
}

func hiddenByPolling(s *harness.Sender, gaps string) {
	s.RetryAlone()
	s.NotChecked("the gaps were "+gaps+", as when a queue is polled too rarely to show them",
		"For the test, poll the queue more often, or use and declare gaps that are longer than its polling interval.")
}
