package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
)

const (
	// quietTries is how often a scenario is run in the hope of a quiet spell.
	quietTries = 4
	// quietPatience is how long a whole run may wait for such spells.
	quietPatience = time.Minute

	quieterMachine = "Run it again on a quieter machine."
)

// Delayed ends the trial, as [Sender.Delay] could account for what it saw. The scenario runs again, and is left unjudged
// if the machine stays so busy.
func (s *Sender) Delayed(observed string) {
	s.r.look(func() { s.delayed = true })
	s.Advise(quieterMachine)
	s.end(Error, "", s.heldUp(observed))
}

// heldUp says that the machine's delay may account for what was observed.
func (s *Sender) heldUp(observed string) string {
	now := time.Now()
	reason := fmt.Sprintf("the machine held conform up for %s of %s", plain.Approx(s.Delay(s.quietFrom, now)), plain.Approx(now.Sub(s.quietFrom)))
	if observed != "" {
		reason += ", which may be why: " + observed
	}
	return reason
}

// quietly repeats a measurement on which others will rest, until it reports that no delay has spoilt it.
func quietly(measure func() (spoilt bool)) (done bool) {
	for range quietTries {
		if !measure() {
			return true
		}
	}
	return false
}

// awaitQuiet holds back a scenario that has been doubted, or that has only one run, until a second has gone by without a stall,
// so that one busy spell does not use up all its runs.
func (s *Sender) awaitQuiet(ctx context.Context, repeatable bool) {
	r, began := s.r, time.Now()
	r.mu.Lock()
	doubted, left := r.doubted[s.result.ID] > 0, quietPatience-r.awaited
	r.mu.Unlock()
	if !doubted && repeatable {
		return
	}
	senderPoll(ctx, left, func() bool { return s.Delay(time.Now().Add(-time.Second), time.Now()) < stall })
	s.quietFrom = time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited = max(r.awaited, quietPatience-left+time.Since(began)) // those that wait together count once
}

// doubt takes back what a trial found while the machine held the harness up. A stall can feign a wait, use up an attempt
// unseen, or cause a retry, so no pass stands. A failure that rests on time is found only alone or in a scenario's only run,
// so the others do.
func (s *Sender) doubt(repeatable bool) {
	if !s.delayed && (s.stage == Calibration || !s.r.delays.stalledSince(s.quietFrom)) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := &s.result
	if !found.held() && !s.alone && !s.delayed && repeatable {
		return
	}
	s.r.mu.Lock()
	s.r.doubted[found.ID]++
	s.again = repeatable && s.r.doubted[found.ID] < quietTries
	// One stall hits all that overlap, and one by one they would take minutes.
	s.together = s.stage == Overlapped && !s.alone && s.r.doubted[found.ID] < quietTries-1
	delete(s.r.observed, found.ID)
	s.r.mu.Unlock()
	if found.Outcome == NotChecked || found.Outcome == Error {
		s.doubted = s.delayed
		return
	}
	found.Fix, s.advised, s.doubted = quieterMachine, true, true
	found.set(Error, "", s.heldUp(found.Observed))
}
