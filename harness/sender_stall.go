package harness

import (
	"fmt"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
)

// quietTries is how often a scenario is run in the hope of a quiet spell.
const quietTries = 4

// RestsOnTime says that a stall of the machine could make the scenario pass. [Sender.Holds] and [Sender.Settle] imply it.
func (s *Sender) RestsOnTime() { s.r.look(func() { s.timed = true }) }

// Delayed ends the trial, as [Sender.Delay] could account for what it saw. The scenario runs again, and is left unjudged
// if the machine stays so busy.
func (s *Sender) Delayed(observed string) {
	s.r.look(func() { s.timed, s.delayed = true, true })
	s.end(Pass, "", observed) // for doubt to take back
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

// doubt takes back what a trial found while the machine held the harness up. A delay can feign a wait, or use up an attempt
// unseen, so no pass that rests on time stands. A failure that rests on time is found only alone, so the others do.
func (s *Sender) doubt(repeatable bool) {
	if s.stage == Calibration || !s.delayed && !s.r.delays.stalledSince(s.began) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := &s.result
	if found.held() && !s.timed || !found.held() && !s.alone {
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
		return
	}
	now := time.Now()
	reason := fmt.Sprintf("the machine held conform up for %s of %s", plain.Approx(s.Delay(s.began, now)), plain.Approx(now.Sub(s.began)))
	if found.Observed != "" {
		reason += ", which may be why: " + found.Observed
	}
	found.Fix, s.advised, s.doubted = "Run it again on a quieter machine.", true, true
	found.set(Error, "", reason)
}
