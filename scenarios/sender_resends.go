package scenarios

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/webhook-conform/conform/harness"
)

// resendSamples is how many events are timed to tell a retry from an HTTP library's own resend.
const resendSamples = 5

// resets is events whose connection is always reset, under a declared schedule. The first is judged, and the others are timed
// beside it.
type resets struct {
	s      *harness.Sender
	events []*harness.Emitted
}

// withoutResends returns a count of the attempts of an event that is always reset, and has had more requests than are declared:
// an HTTP library may resend each attempt once by itself.
func withoutResends(ctx context.Context, s *harness.Sender, event *harness.Emitted) func() int {
	declared, r := len(s.Policy().Schedule)+1, &resets{s, []*harness.Emitted{event}}
	requests := len(event.Await(ctx, 2*declared+1))
	made := func() int {
		if !r.wait() {
			return len(event.Attempts())
		}
		return r.attempts(r.isResend)
	}
	if requests > 2*declared || made() <= declared && r.keptItsGaps() {
		return made
	}
	// Further events, which start apart, do not all meet a delay or a quirk of jitter at the same place.
	for len(r.events) < resendSamples {
		r.events = append(r.events, s.Register(ctx, fmt.Sprintf("resetx%d,200", requests-1)).Emit(ctx, nil))
		s.Sleep(ctx, s.Margin())
	}
	for _, other := range r.events[1:] {
		other.Await(ctx, requests)
	}
	if made() <= declared && slices.ContainsFunc(r.events, r.delayed) {
		s.Delayed(fmt.Sprintf("%d requests, with waits between some of them", requests))
	}
	if made() > declared && r.attempts(r.mayBeResend) <= declared {
		s.RetryAlone()
		s.NotChecked(fmt.Sprintf("there came %d requests, and their gaps do not tell retries from the HTTP library's own resends", requests),
			"For the test, use gaps well above the time that a new event takes to arrive, with narrow jitter, and declare both.")
	}
	return made
}

// attempts counts the judged event's requests, but for resends. resent is given each event's gap after a request, which began
// attempt n (from 0).
func (r *resets) attempts(resent func(gaps []time.Duration, n int) bool) (n int) {
	for i := 0; i < len(r.events[0].Attempts()); i, n = i+1, n+1 {
		var gaps []time.Duration
		for _, event := range r.events {
			if requests := event.Attempts(); i+1 < len(requests) {
				gaps = append(gaps, harness.Gap(requests, i))
			}
		}
		if len(gaps) > 0 && resent(gaps, n) {
			i++
		}
	}
	return n
}

func (r *resets) usualGap(n int) time.Duration {
	schedule := r.s.Policy().Schedule
	return schedule[min(n, len(schedule)-1)]
}

// keptItsGaps reports whether the judged event waited for each declared gap in turn, and for two at least: a stall can feign one.
func (r *resets) keptItsGaps() bool {
	requests, kept, waits := r.events[0].Attempts(), 0, 0
	for i := range len(requests) - 1 {
		if usual := r.usualGap(kept); waitAfter(r.s, requests, i) >= usual/2 {
			if kept++; usual > atOnce {
				waits++
			}
		}
	}
	return kept >= len(r.s.Policy().Schedule) && waits > 1
}

// delayed reports whether the machine could account for most of the time that an event took.
func (r *resets) delayed(event *harness.Emitted) bool {
	requests := event.Attempts()
	return mostlyDelay(r.s, requests[0].Arrived, requests[len(requests)-1].Arrived)
}

// wait reports whether the events took as long as a sender does that waits between its attempts. Delays only lengthen them,
// so one that was quicker than the policy allows, even with each attempt resent, shows that it does not.
func (r *resets) wait() bool {
	p := r.s.Policy()
	var spans []time.Duration
	for _, event := range r.events {
		requests := event.Attempts()
		span, due := requests[len(requests)-1].Arrived.Sub(requests[0].Arrived), time.Duration(0)
		for n := range min((len(requests)-1)/2, len(p.Schedule)) {
			least, _ := p.Gap(n)
			due += least - clockGrain
		}
		// What even the quickest request took is no wait.
		quickest := span
		for i := range len(requests) - 1 {
			quickest = min(quickest, harness.Gap(requests, i))
		}
		if due > 0 && span-quickest*time.Duration(len(requests)-1) < due {
			return false
		}
		spans = append(spans, span)
	}
	return medianOf(spans) >= p.Span(len(p.Schedule))/8
}

// isResend reports whether gaps are too short for any retry of a sender that does wait between its attempts.
func (r *resets) isResend(gaps []time.Duration, n int) bool {
	p, requests := r.s.Policy(), r.events[0].Attempts()
	least, _ := p.Gap(n)
	for i := range p.Schedule {
		if other, _ := p.Gap(i); other > 0 {
			least = min(least, other)
		}
	}
	// Wide jitter gives one short gap by chance, but not one in every attempt, and the less so the more attempts there are.
	soon := min(r.usualGap(n)/4, atOnce)
	if declared := len(p.Schedule) + 1; len(requests) == 2*declared {
		soon = max(r.usualGap(n)/time.Duration(max(2, 6-declared)), atOnce)
	}
	return slices.Min(gaps) < least-clockGrain || len(gaps) > resendSamples/2 && medianOf(gaps) < soon
}

// mayBeResend reports whether any of the gaps is shorter than this retry's should be, or than a request can take.
func (r *resets) mayBeResend(gaps []time.Duration, n int) bool {
	least, _ := r.s.Policy().Gap(n)
	return slices.Min(gaps) < max(least-clockGrain, r.usualGap(n)/2, atOnce, r.s.Calibration().Latency)
}
