package scenarios

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/simulator"
)

// perEndpoint is how many events fail together at one endpoint. More would fill its queue, or wait long in its line.
const perEndpoint = 16

// A round is events that failed together. gaps[i] holds the ith gap of each.
type round struct {
	events []*harness.Emitted
	gaps   [][]time.Duration
}

// failTogether fails n events together, each up to most times.
func failTogether(ctx context.Context, s *harness.Sender, n, most int) round {
	status, declared := s.Control(ctx), s.Policy().Schedule != nil
	if declared {
		most = failuresToPlay(s, most)
	}
	s.Sent(fmt.Sprintf("%d events that kept getting %d", n, status))
	var events []*harness.Emitted
	for len(events) < n {
		share := n - len(events)
		if !s.Policy().Broadcast {
			share = min(share, perEndpoint)
		}
		events = append(events, s.Register(ctx, fmt.Sprintf("%dx%d,200", status, most)).EmitMany(ctx, share)...)
	}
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
	r := round{events, make([][]time.Duration, most)}
	for i := range r.gaps {
		r.gaps[i] = r.each(func(attempts []simulator.Request) time.Duration { return harness.Gap(attempts, i) })
	}
	return r
}

// each measures every event, and sorts the results.
func (r round) each(measure func(attempts []simulator.Request) time.Duration) (times []time.Duration) {
	for _, event := range r.events {
		times = append(times, measure(event.Attempts()))
	}
	slices.Sort(times)
	return times
}

// waits returns the median of each gap, without the machine's delay.
func (r round) waits(s *harness.Sender) (medians []time.Duration) {
	for i := range r.gaps {
		medians = append(medians, medianOf(r.each(func(attempts []simulator.Request) time.Duration { return waitAfter(s, attempts, i) })))
	}
	return medians
}

// gapEnds returns when the gap after attempt i began and ended.
func gapEnds(attempts []simulator.Request, i int) (from, to time.Time) {
	to = attempts[i+1].Arrived
	return to.Add(-harness.Gap(attempts, i)), to
}

// waitAfter returns the part of the gap after attempt i that the machine's delay cannot account for.
func waitAfter(s *harness.Sender, attempts []simulator.Request, i int) time.Duration {
	return harness.Gap(attempts, i) - s.Delay(gapEnds(attempts, i))
}

// mostlyDelay reports whether the machine could account for over half of a span.
func mostlyDelay(s *harness.Sender, from, to time.Time) bool {
	return s.Delay(from, to) > to.Sub(from)/2
}
