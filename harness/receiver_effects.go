package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega/types"

	"github.com/webhook-conform/conform/internal/plain"
)

// EffectCounts is what the probe said of some events. Assert on it with [HaveHappenedOnce] and its kin.
type EffectCounts struct {
	events   []*Event
	counts   []int
	perEvent int
}

// Total returns the sum of the counts.
func (c EffectCounts) Total() int {
	total := 0
	for _, n := range c.counts {
		total += n
	}
	return total
}

// Short reports whether an event has had fewer effects than one event has.
func (c EffectCounts) Short() bool {
	return slices.ContainsFunc(c.counts, func(n int) bool { return n < c.perEvent })
}

// Surplus reports whether an event has had more effects than one event has.
func (c EffectCounts) Surplus() bool {
	return slices.ContainsFunc(c.counts, func(n int) bool { return n > c.perEvent })
}

// Of returns the count of the ith event alone.
func (c EffectCounts) Of(i int) EffectCounts {
	return EffectCounts{events: c.events[i : i+1], counts: c.counts[i : i+1], perEvent: c.perEvent}
}

// SettledEffects counts the effects of events once no more can be expected. That takes a control: with no probe it sends
// that alone, and the counts are empty.
func (r *Receiver) SettledEffects(ctx context.Context, events ...*Event) EffectCounts {
	switch {
	case r.config.Secret == "" && r.HasProbe():
		// No sentinel can be sent. A wait that is too short costs a finding and never earns a pass.
		r.Sleep(ctx, cmp.Or(r.config.Settle, time.Second))
		r.Abort(r.ledger.count(ctx, events...))
	case r.HasProbe():
		r.Abort(r.ledger.settled(ctx, events))
	case r.config.Secret != "":
		r.Abort(r.ledger.settle(ctx))
	}
	return r.counts(events)
}

// FinishedEvent returns an event that has had its effects, and whose work is over. The run has usually sent one already, as a
// sentinel, which saves waiting for another.
func (r *Receiver) FinishedEvent(ctx context.Context) *Event {
	r.NeedSecret()
	for {
		var event *Event
		r.ledger.locked(func() {
			if event, r.ledger.finished = r.ledger.finished, nil; event != nil {
				event.trial = r.Trial
			}
		})
		if event != nil {
			return event
		}
		r.Abort(r.ledger.settle(ctx))
	}
}

// AwaitedEffects counts the effects of delivered events as soon as each has had them, or can be taken to be lost. It does
// not wait for duplicates, which only the final recount would then show. With no probe the counts are empty.
func (r *Receiver) AwaitedEffects(ctx context.Context, events ...*Event) EffectCounts {
	if !r.HasProbe() {
		return EffectCounts{}
	}
	arrived, err := r.ledger.await(ctx, 300*time.Millisecond, events...)
	if err == nil && (!arrived || len(r.ledger.where(func(e *Event) bool { return e.count == 0 && slices.Contains(events, e) })) > 0) {
		// A sentinel shows when the queue has got past them. The first may be lost with them, as to a full queue.
		if err = r.ledger.settled(ctx, events); errors.Is(err, errSentinelLost) {
			err = r.ledger.settled(ctx, events)
		}
		// A worker that has stopped says nothing of these events, unless nothing else can have stopped it.
		if errors.Is(err, errSentinelLost) && r.stage != Overlapped && !r.foundStalled {
			err = r.ledger.count(ctx, events...)
		}
	}
	r.Abort(err)
	return r.counts(events)
}

// EffectsWithin is AwaitedEffects for one accepted event, with a time limit.
func (r *Receiver) EffectsWithin(ctx context.Context, event *Event, limit time.Duration) EffectCounts {
	r.ledger.locked(func() { event.acknowledged = time.Now() })
	_, err := r.ledger.await(ctx, limit, event)
	r.Abort(err)
	return r.counts([]*Event{event})
}

// EffectsNow counts with no wait.
func (r *Receiver) EffectsNow(ctx context.Context, events ...*Event) EffectCounts {
	r.Abort(r.ledger.count(ctx, events...))
	return r.counts(events)
}

func (r *Receiver) counts(events []*Event) EffectCounts {
	if !r.HasProbe() {
		return EffectCounts{}
	}
	counts := EffectCounts{events: events}
	var lines []string
	r.ledger.locked(func() {
		counts.perEvent = r.ledger.perEvent
		for _, event := range events {
			counts.counts = append(counts.counts, event.count)
			lines = append(lines, event.Marker+": "+event.tell(plain.Count(event.count, "effect")))
		}
	})
	r.Record(Evidence{Label: "the effect probe", Text: strings.Join(lines, "\n")})
	return counts
}

// tell says which of a scenario's events a finding is about.
func (e *Event) tell(finding string) string {
	if e.Label == "" {
		return finding
	}
	return finding + " from " + e.Label
}

// HaveHappenedOnce matches if each event had just the effects of one event. The final recount holds each to that again.
func HaveHappenedOnce() types.GomegaMatcher { return &effectsMatcher{events: 1, bounded: true} }

// HaveHappened matches if each event had at least the effects of one event.
func HaveHappened() types.GomegaMatcher { return &effectsMatcher{events: 1} }

// NotHaveHappened matches if no event had any effect. The final recount holds each to that again.
func NotHaveHappened() types.GomegaMatcher { return &effectsMatcher{bounded: true} }

// HaveNotGrownSince matches if no count is above what it was for the same events. The final recount holds each to that again.
func HaveNotGrownSince(before EffectCounts) types.GomegaMatcher {
	return &effectsMatcher{bounded: true, before: before}
}

// effectsMatcher asks for the effects of a number of events: at least those, and if bounded no more than those and extra.
type effectsMatcher struct {
	events, extra int
	bounded       bool
	before        EffectCounts
	// known is what one event was taken to have when before was counted. Effects learnt of since then were still to come.
	known  int
	saying string
}

func (m *effectsMatcher) most(perEvent int) int {
	if !m.bounded {
		return math.MaxInt
	}
	if m.known > 0 {
		return m.extra + perEvent - m.known
	}
	return m.events * perEvent
}

func (m *effectsMatcher) holds(count, perEvent int) bool {
	return count >= m.events*perEvent && count <= m.most(perEvent)
}

func (m *effectsMatcher) expected(perEvent int) string {
	switch {
	case m.events > 0 && perEvent > 1:
		return fmt.Sprintf("%d effects, which is what one event has", perEvent)
	case m.events > 0:
		return "1 effect"
	case m.extra > 0:
		return plain.Count(m.most(perEvent), "effect") + ", as before"
	}
	return "no effect"
}

func (m *effectsMatcher) Match(actual any) (bool, error) {
	counts, ok := actual.(EffectCounts)
	if !ok {
		return false, fmt.Errorf("this matcher takes EffectCounts, not %T", actual)
	}
	var wrong int
	var expected, observed string
	for i, event := range counts.events {
		rule := effectsMatcher{events: m.events, bounded: m.bounded}
		if i < len(m.before.counts) {
			rule.extra, rule.known = m.before.counts[i], m.before.perEvent
		}
		held := rule.holds(counts.counts[i], counts.perEvent)
		event.run.ledger.locked(func() { event.rule, event.held = &rule, held })
		if !held {
			if wrong++; wrong == 1 {
				expected, observed = rule.expected(counts.perEvent), event.tell(plain.Count(counts.counts[i], "effect"))
			}
		}
	}
	if wrong > 1 && m.before.events == nil {
		observed += fmt.Sprintf("; that went wrong for %d of the %d events", wrong, len(counts.events))
	}
	m.saying = Say(expected, observed)
	return wrong == 0, nil
}

func (m *effectsMatcher) FailureMessage(any) string { return m.saying }

func (m *effectsMatcher) NegatedFailureMessage(any) string {
	return Say("other counts of effects", "the counts matched")
}
