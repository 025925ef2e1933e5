package scenarios

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// jitterRounds is how often a spread is measured that is small enough to be the machine's.
const jitterRounds = 5

// leastJitter is the smallest spread of gaps that is taken for jitter.
const leastJitter = 20 * time.Millisecond

// longestGaps returns, sorted, the gaps that show jitter best beside the machine's own delays: those after attempt i+1.
func longestGaps(ctx context.Context, s *harness.Sender) (i int, each []time.Duration) {
	var delayed bool
	for range 3 {
		r := failTogether(ctx, s, perEndpoint, 3)
		i = len(r.gaps) - 1
		each, delayed = r.gaps[i], spreadByDelay(s, r, i)
		// A stall of the sender bunches retries up behind it, and shows as gaps beyond the declared bounds.
		if _, most := s.Policy().Gap(i); !delayed && (most == 0 || each[len(each)*3/4] <= most+s.Margin()/6) {
			break
		}
		s.RetryAlone()
	}
	if delayed {
		s.Delayed(fmt.Sprintf("gaps from %s to %s", plain.Approx(each[0]), plain.Approx(each[len(each)-1])))
	}
	return i, each
}

// spreadByDelay reports whether the machine could account for much of the spread of the gaps after attempt i. Only a delay
// near either end of a gap lengthens it.
func spreadByDelay(s *harness.Sender, r round, i int) bool {
	spread := middleHalf(r.gaps[i])
	delays := r.each(func(attempts []simulator.Request) time.Duration {
		from, to := gapEnds(attempts, i)
		return max(s.Delay(from, from.Add(spread)), s.Delay(to.Add(-spread), to))
	})
	return spread >= leastJitter && delays[len(delays)*3/4] > spread/3
}

// middleHalf returns the span that holds the middle half of sorted gaps.
func middleHalf(each []time.Duration) time.Duration { return each[len(each)*3/4] - each[len(each)/4] }

// trimmedSpan returns the span of sorted gaps without the shortest and the longest.
func trimmedSpan(each []time.Duration) time.Duration { return each[len(each)-2] - each[1] }

// A gap below the declared one is the sender's doing, as delays lengthen gaps. But where retries are due at fixed times, a late
// attempt shortens the gap after it. So one round must have many such gaps, or two rounds a few. After a round of equal gaps,
// two must have many.
const fewEarly, manyEarly = 2, 5

// straddles reports whether sorted gaps lie on both sides of the declared one, with so many below it.
func straddles(each []time.Duration, declared time.Duration, early int) bool {
	return each[early-1] < declared*97/100 && each[len(each)-2] > declared
}

// twoBunches reports whether sorted gaps take just two values, as equal ones do that fall due as a queue is polled.
func twoBunches(each []time.Duration, wanted time.Duration) bool {
	var hole time.Duration
	for i := 2; i < len(each)-1; i++ {
		hole = max(hole, each[i]-each[i-1])
	}
	return hole >= wanted && trimmedSpan(each)-hole < wanted
}

// steadySpread judges gaps by several rounds; again returns nil if there is no time for another. Jitter shows every time, and
// delays come and go. But polling rounds gaps up to a few values, so by chance half of them can share one while others lie apart,
// and now and then they all do.
func steadySpread(each []time.Duration, again func() []time.Duration, declared, wanted time.Duration) (spread time.Duration, sure bool) {
	var spreads []time.Duration
	var few, many, bunched, equal int // rounds
	for ; each != nil; each = again() {
		if straddles(each, declared, fewEarly) {
			few++
		}
		if straddles(each, declared, manyEarly) {
			many++
		}
		if many > equal || few > 1 && equal == 0 {
			return trimmedSpan(each), true
		}
		if allButLongest := each[len(each)-2] - each[0]; allButLongest < wanted {
			if equal++; equal == 2 {
				return middleHalf(each), true
			}
		}
		if twoBunches(each, wanted) {
			bunched++
		}
		if spreads = append(spreads, middleHalf(each)); len(spreads) == jitterRounds {
			break
		}
	}
	spread = medianOf(spreads)
	if equal == len(spreads) { // there was time for one round only
		return spread, true
	}
	return spread, len(spreads) == jitterRounds && (spread < wanted || slices.Min(spreads) >= wanted && bunched <= jitterRounds/2)
}

func senderJitters(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	began, p := time.Now(), s.Policy()
	i, each := longestGaps(ctx, s)
	median := medianOf(each)
	seen := fmt.Sprintf("%s to %s after attempt %d", plain.Approx(each[0]), plain.Approx(each[len(each)-1]), i+1)
	s.Observe(harness.AspectJitter, seen)
	s.Saw("gaps from " + seen)
	if p.Jitter != nil {
		g.Expect(*p.Jitter).NotTo(gomega.BeZero(), harness.Say("gaps that differ from event to event", "the policy declares no jitter; gaps ran from "+seen))
	}

	var declared time.Duration
	if p.Schedule != nil {
		declared = p.Schedule[i]
	}
	again := func() (more []time.Duration) {
		if time.Since(began) < s.Budget() {
			_, more = longestGaps(ctx, s)
		}
		return more
	}
	spread, wanted, sure := trimmedSpan(each), max(median/25, leastJitter), true
	if !straddles(each, declared, manyEarly) {
		s.RetryAlone()
		if spread = middleHalf(each); spread < max(wanted, s.Margin()/2) || twoBunches(each, wanted) {
			spread, sure = steadySpread(each, again, declared, wanted)
		}
	}
	if !sure {
		s.NotChecked("the gaps were not seen spread over more than two values in five rounds out of five, so delays or polling may be the cause",
			"For the test, widen the jitter, poll the queue more often, or use longer gaps and declare policy.schedule. Five rounds must fit in --budget.")
	}
	g.Expect(spread).To(gomega.BeNumerically(">=", wanted),
		harness.Say("gaps that differ from event to event", fmt.Sprintf("half of them lie within %s of each other, near %s", plain.Approx(spread), plain.Approx(median))))
}
