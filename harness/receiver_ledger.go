package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/internal/plain"
)

const (
	// leastWait is the wait for late effects where no lag was seen, and leastFinalWait that before the recount.
	leastWait      = 100 * time.Millisecond
	leastFinalWait = 250 * time.Millisecond
	// queuePatience is how long a queue may make no progress at all. Laravel's idle worker sleeps for 3 s, and Sidekiq's
	// scheduler for about 5.
	queuePatience = 10 * time.Second
	// stragglerPatience is how long an effect may trail that of an event sent after it.
	stragglerPatience = 3 * time.Second
	// probesAtOnce keeps command probes from crowding out the receiver.
	probesAtOnce = 4
	// maxRises is more than the queues that one event's effects are spread over.
	maxRises = 4
)

var errRestless = errors.New("the first event, which was sent once, keeps having more effects, so the receiver repeats work that it has done")

var errSentinelLost = errors.New("a valid event, sent afterwards as a control, was accepted but had no effect, so the worker may have stopped")

// account is the ledger's record of one event. The ledger's lock guards it.
type account struct {
	// acknowledged is when the first accepted copy was sent. From then on the event is owed its effects.
	acknowledged time.Time
	// count is the probe's answer to the latest question, which was put at asked.
	count int
	asked time.Time
	// disturbed marks an event whose work conform stalled or failed, so that its lag says nothing of the receiver's.
	disturbed bool
	// rule is what its scenario asked of the count, and held whether that was so.
	rule *effectsMatcher
	held bool
}

// ledger counts effects, and knows how long to wait before "nothing more happened" can be believed.
type ledger struct {
	probe    Probe
	retry    retrier
	fixed    time.Duration
	sentinel func(context.Context) (*Event, error)
	probing  chan struct{}
	running  sync.WaitGroup

	mu     sync.Mutex
	events []*Event
	// control is calibration's event, whose count is perEvent.
	control  *Event
	perEvent int
	// relearnt is how often that count has risen, and lastRise how long after the event it was last seen to.
	relearnt int
	lastRise time.Duration
	// lag is the longest time seen from a request to its effect, and progress when a count last rose.
	lag      time.Duration
	progress time.Time
	// next is the barrier whose sentinel has not been sent yet, which callers can still share.
	next *barrier
	// finished is the latest sentinel whose work is over.
	finished *Event
	stalled  bool
}

type barrier struct {
	done chan struct{}
	err  error
}

func newLedger(probe Probe, fixed time.Duration, sentinel func(context.Context) (*Event, error)) *ledger {
	return &ledger{probe: probe, fixed: fixed, sentinel: sentinel, probing: make(chan struct{}, probesAtOnce)}
}

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) add(event *Event) { l.locked(func() { l.events = append(l.events, event) }) }

func (l *ledger) owe(event *Event, answer Answer) {
	l.locked(func() {
		if answer.Accepted() && event.acknowledged.IsZero() {
			event.acknowledged = answer.Began
		}
	})
}

func (l *ledger) where(keep func(*Event) bool) (kept []*Event) {
	l.locked(func() { kept = slices.DeleteFunc(slices.Clone(l.events), func(e *Event) bool { return !keep(e) }) })
	return kept
}

// waiting reports whether an event has not yet had all the effects that it is owed. The lock must be held.
func (l *ledger) waiting(e *Event) bool {
	return !e.acknowledged.IsZero() && e.count < max(l.perEvent, 1)
}

func (l *ledger) markers() []string {
	var markers []string
	for _, event := range l.events {
		markers = append(markers, event.Marker)
	}
	return slices.Compact(slices.Sorted(slices.Values(markers)))
}

// count asks the probe about each event.
func (l *ledger) count(ctx context.Context, events ...*Event) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(probesAtOnce)
	for _, event := range events {
		group.Go(func() error {
			l.probing <- struct{}{}
			defer func() { <-l.probing }()
			var n int
			asked := time.Now()
			err := l.retry.do(groupCtx, func() (err error) {
				ctx, cancel := context.WithTimeoutCause(groupCtx, hookTimeout, errHung(hookTimeout))
				defer cancel()
				n, err = l.probe.Count(ctx, event.run.values(event))
				return err
			})
			if err != nil {
				return fmt.Errorf("the effect probe failed: %w", err)
			}
			l.locked(func() {
				if n > event.count {
					l.progress = time.Now()
				} else if asked.Before(event.asked) {
					return // a slow answer must not undo a later one
				}
				event.count, event.asked = n, asked
			})
			return nil
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return errInterrupted
}

// await polls until each event has the effects that it is owed, and reports whether they have. It gives up only when no event
// of the run has had an effect for patience, so a backlog of any length is waited out.
func (l *ledger) await(ctx context.Context, patience time.Duration, events ...*Event) (bool, error) {
	began := time.Now()
	for first := true; ; first = false {
		if err := l.count(ctx, events...); err != nil {
			return false, err
		}
		var quiet time.Duration
		l.locked(func() {
			events = slices.DeleteFunc(slices.Clone(events), func(e *Event) bool {
				// An effect found at first look may have been there for any length of time.
				if !l.waiting(e) && !first && !e.disturbed && !e.acknowledged.IsZero() {
					l.lag = max(l.lag, time.Since(e.acknowledged))
				}
				return !l.waiting(e)
			})
			quiet = min(time.Since(began), time.Since(l.progress)) - 2*l.lag
		})
		if len(events) == 0 {
			return true, nil
		}
		if quiet > patience {
			// The queue may be busy with events that nobody is polling.
			looked := time.Now()
			err := l.count(ctx, l.where(l.waiting)...)
			moved := false
			l.locked(func() { moved = l.progress.After(looked) })
			if err != nil || !moved {
				return false, err
			}
		}
		// Polling less often as time passes keeps a slow probe from becoming the load.
		if err := sleep(ctx, min(max(time.Since(began)/10, 3*time.Millisecond), 500*time.Millisecond)); err != nil {
			return false, err
		}
	}
}

// settle returns when every request sent before the call has had its chance of an effect: a sentinel sent after them has had
// its own, and the longest lag seen has passed since.
func (l *ledger) settle(ctx context.Context) error {
	l.mu.Lock()
	if l.restless() {
		l.mu.Unlock()
		return errRestless
	}
	b := l.next
	if b == nil {
		b = &barrier{done: make(chan struct{})}
		l.next = b
		gather := min(max(l.lag/10, 10*time.Millisecond), 200*time.Millisecond)
		l.running.Go(func() {
			defer close(b.done)
			_ = sleep(ctx, gather)
			l.locked(func() { l.next = nil })
			b.err = l.pass(ctx, leastWait)
		})
	}
	l.mu.Unlock()
	<-b.done
	return b.err
}

// pass sends a sentinel through the receiver, and then waits.
func (l *ledger) pass(ctx context.Context, least time.Duration) error {
	sentinel, err := l.sentinel(ctx)
	if err != nil {
		return err
	}
	patience := max(queuePatience, l.fixed)
	l.locked(func() {
		if l.stalled {
			patience = max(stragglerPatience, l.fixed)
		}
	})
	if l.probe.Count != nil {
		arrived, err := l.await(ctx, patience, sentinel)
		l.locked(func() { l.stalled = !arrived })
		if !arrived {
			return cmp.Or(err, errSentinelLost)
		}
	}
	if err = l.outwait(ctx, least); err == nil {
		l.locked(func() { l.finished = sentinel })
	}
	return err
}

// outwait sleeps for the longest lag seen, which may grow meanwhile.
func (l *ledger) outwait(ctx context.Context, least time.Duration) error {
	for began := time.Now(); ; {
		var left time.Duration
		l.locked(func() { left = cmp.Or(l.fixed, max(l.lag, least)) - time.Since(began) })
		if left <= 0 {
			return nil
		}
		if err := sleep(ctx, left); err != nil {
			return err
		}
	}
}

// relearn counts the control again, and reports whether one event turns out to have more effects than calibration waited for.
func (l *ledger) relearn(ctx context.Context) (grew bool, err error) {
	err = l.count(ctx, l.control)
	l.locked(func() {
		if grew = l.control.count > l.perEvent; grew {
			l.perEvent, l.lag = l.control.count, max(l.lag, time.Since(l.control.acknowledged))
			l.relearnt, l.lastRise = l.relearnt+1, time.Since(l.control.acknowledged)
		}
		// Each rise lengthens the wait, which leaves time for another: work that is repeated for ever would never let the run end.
		if err == nil && l.restless() {
			err = errRestless
		}
	})
	return grew, err
}

// restless reports whether the control has gone on having effects for too long. The lock must be held.
func (l *ledger) restless() bool {
	return l.relearnt >= maxRises && l.lastRise > max(2*queuePatience, l.fixed)
}

// settled counts events once they can be taken to have had every effect that they will.
func (l *ledger) settled(ctx context.Context, events []*Event) error {
	for {
		if err := l.settle(ctx); err != nil {
			return err
		}
		if err := l.count(ctx, events...); err != nil {
			return err
		}
		var late []*Event
		surplus := false
		l.locked(func() {
			for _, event := range events {
				surplus = surplus || event.count > l.perEvent
				if l.waiting(event) {
					late = append(late, event)
				}
			}
		})
		// Either finding means that the wait was too short, and so that it must be made again.
		again, err := false, error(nil)
		if len(late) > 0 {
			again, err = l.await(ctx, max(stragglerPatience, l.fixed), late...)
		} else if surplus {
			again, err = l.relearn(ctx)
		}
		if !again || err != nil {
			return err
		}
	}
}

// recount is the last look. A backlog may have hidden an effect from a scenario's own count, or held back one that it missed.
func (l *ledger) recount(ctx context.Context) {
	judged := l.where(func(e *Event) bool { return e.rule != nil && (e.rule.bounded || !e.held) })
	if len(judged) == 0 {
		return
	}
	var err error
	l.locked(func() {
		if l.restless() {
			err = errRestless
		}
	})
	for grew := true; grew && err == nil; {
		if err = l.pass(ctx, leastFinalWait); err == nil {
			err = l.count(ctx, judged...)
		}
		if err == nil {
			grew, err = l.relearn(ctx)
		}
	}
	for _, event := range judged {
		switch rule := event.rule; {
		case err != nil && event.held:
			event.trial.overturn(Error, "", "the last count of effects could not be made: "+err.Error())
		case err != nil:
		case event.held && event.count > rule.most(l.perEvent):
			event.trial.overturn(Fail, rule.expected(l.perEvent), event.tell(plain.Count(event.count, "effect")+" at the last count"))
		case !event.held && rule.holds(event.count, l.perEvent):
			event.rule = nil
			event.trial.reopen()
		}
	}
}

// forget takes off the books an event that was never sent.
func (l *ledger) forget(event *Event) {
	l.locked(func() { l.events = slices.DeleteFunc(l.events, func(e *Event) bool { return e == event }) })
}
