package harness

import (
	"sync"
	"sync/atomic"
)

// Interference is a stall or a failure that waits for an event's next calls.
type Interference struct {
	// Called is closed when the first has come, and Served when as many as one event makes have been answered 2xx.
	Called, Served <-chan struct{}
	// Release lets a stalled call be answered, and fails no more. It may be called more than once.
	Release func()

	call, serve func()
	released    <-chan struct{}
	fail        bool
	limit       int64
	// spared is how many calls are let through first, and seen how many have come. The downstream's lock guards seen.
	spared, seen int
	taken        atomic.Int64
}

// Stall holds the event's next call until it is released.
func (d *Downstream) Stall(event *Event) *Interference {
	return d.interfere(event, &Interference{limit: 1})
}

// Fail answers up to n of the event's next calls with 500.
func (d *Downstream) Fail(event *Event, n int) *Interference {
	return d.interfere(event, &Interference{fail: true, limit: int64(n)})
}

// FailAfter lets n of the event's calls through, and answers the next with 500.
func (d *Downstream) FailAfter(event *Event, n int) *Interference {
	return d.interfere(event, &Interference{fail: true, limit: 1, spared: n})
}

// Calls returns how many calls have been stalled or failed.
func (i *Interference) Calls() int { return int(i.taken.Load()) }

func (d *Downstream) interfere(event *Event, trap *Interference) *Interference {
	trap.Called, trap.call = newSignal()
	trap.Served, trap.serve = newSignal()
	trap.released, trap.Release = newSignal()
	event.run.ledger.locked(func() { event.disturbed = true })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.find(event.Marker).trap = trap
	return trap
}

// takes reports whether a call is one to interfere with. The downstream's lock is held.
func (i *Interference) takes() bool {
	select {
	case <-i.released:
		return false
	default:
	}
	if i.seen++; i.seen <= i.spared || i.taken.Load() == i.limit {
		return false
	}
	i.taken.Add(1)
	i.call()
	return true
}

// newSignal returns a channel, and a function that closes it and may be called again.
func newSignal() (<-chan struct{}, func()) {
	signal := make(chan struct{})
	return signal, sync.OnceFunc(func() { close(signal) })
}
