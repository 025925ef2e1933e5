package harness

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// beatEvery is the pause between two beats, and beatGrain how late one may be on an idle machine.
	beatEvery, beatGrain = 20 * time.Millisecond, 5 * time.Millisecond
	// coarsestTimer is the most by which a system may round every timer up.
	coarsestTimer = 16 * time.Millisecond
	// A stall is so much delay within stallWithin. It can make a sender with a short timeout give up on a request.
	stall, stallWithin = 500 * time.Millisecond, 600 * time.Millisecond
)

// delays is the control for all that is timed: it notes when the machine kept the harness waiting. Each beat is a timer and
// then a byte through a pipe, so it queues wherever a request would.
type delays struct {
	mu      sync.Mutex
	spells  []spell       // oldest first
	due     time.Time     // of the beat that is under way
	idle    time.Duration // how late even the promptest beat has been
	wasLate bool
}

// A spell runs from when a late beat was due to when it came.
type spell struct{ from, to time.Time }

// watch starts the beats, which last as long as the context.
func (d *delays) watch(ctx context.Context, running *sync.WaitGroup) error {
	out, in, err := os.Pipe()
	if err != nil {
		return err
	}
	came := make(chan time.Time)
	running.Go(func() {
		defer out.Close()
		for beat := []byte{0}; ; came <- time.Now() {
			if _, err := out.Read(beat); err != nil {
				close(came)
				return
			}
		}
	})
	d.idle, d.due = coarsestTimer, time.Now().Add(beatEvery+coarsestTimer)
	running.Go(func() {
		defer in.Close()
		for ; sleep(ctx, beatEvery) == nil; d.beat(<-came) {
			_, _ = in.Write([]byte{0}) // the other end stays open until this one is closed
		}
	})
	return nil
}

func (d *delays) beat(came time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	late := came.Sub(d.due)
	if late > beatGrain {
		d.spells = append(d.spells, spell{d.due, came})
	}
	// The beat after a late one is short if the system's timers keep to a grid.
	if !d.wasLate {
		d.idle += min(0, late)
	}
	d.wasLate = late > beatGrain
	d.due = came.Add(beatEvery + d.idle)
}

// since returns the spells that ended after a time, and the one that has yet to end.
func (d *delays) since(from time.Time) []spell {
	d.mu.Lock()
	defer d.mu.Unlock()
	first, _ := slices.BinarySearchFunc(d.spells, from, func(s spell, t time.Time) int { return s.to.Compare(t) })
	spells := slices.Clone(d.spells[first:])
	if now := time.Now(); now.Sub(d.due) > beatGrain {
		spells = append(spells, spell{d.due, now})
	}
	return spells
}

func delayIn(spells []spell, from, to time.Time) (total time.Duration) {
	for _, s := range spells {
		if s.from.After(to) {
			break
		}
		total += max(0, min(s.to.Sub(s.from), s.to.Sub(from), to.Sub(s.from), to.Sub(from)))
	}
	return total
}

// stalledSince reports whether there has been a stall.
func (d *delays) stalledSince(from time.Time) bool {
	spells := d.since(from)
	for i, s := range spells {
		start := from.Add(max(0, s.from.Sub(from)))
		if delayIn(spells[i:], start, start.Add(stallWithin)) >= stall {
			return true
		}
	}
	return false
}

// Delay returns for how much of a span the machine kept the harness waiting. So much of it may be no doing of the sender's.
func (s *Sender) Delay(from, to time.Time) time.Duration {
	return delayIn(s.r.delays.since(from), from, to)
}
