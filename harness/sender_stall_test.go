package harness

import (
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/redact"
)

// heldUp returns delays whose spells are given in milliseconds from a time: from, to, from, to.
func heldUp(began time.Time, ms ...int) *delays {
	d := &delays{due: time.Now().Add(time.Hour)}
	for i := 0; i < len(ms); i += 2 {
		d.spells = append(d.spells, spell{began.Add(time.Duration(ms[i]) * time.Millisecond), began.Add(time.Duration(ms[i+1]) * time.Millisecond)})
	}
	return d
}

func TestDelayIsCountedWithinItsSpan(t *testing.T) {
	began := time.Now()
	for name, c := range map[string]struct {
		spells  []int
		delay   int
		stalled bool
	}{
		"none":                {nil, 0, false},
		"before":              {[]int{-900, -10}, 0, false},
		"across both ends":    {[]int{-900, 100, 950, 1200}, 150, false},
		"throughout":          {[]int{-100, 1100}, 1000, true},
		"one stall":           {[]int{100, 600}, 500, true},
		"as much, but spread": {[]int{0, 250, 700, 950}, 500, false},
		"hardly ever running": {[]int{100, 280, 300, 480, 500, 680}, 540, true},
	} {
		d := heldUp(began, c.spells...)
		delay, stalled := delayIn(d.since(began), began, began.Add(time.Second)), d.stalledSince(began)
		if delay != time.Duration(c.delay)*time.Millisecond || stalled != c.stalled {
			t.Errorf("%s: a delay of %s, stalled: %t", name, delay, stalled)
		}
	}
	if unanswered := (&delays{due: began.Add(-time.Second)}); !unanswered.stalledSince(began.Add(-time.Minute)) {
		t.Error("a beat that has yet to come is no stall")
	}
}

func TestACoarseTimerIsNoDelay(t *testing.T) {
	began := time.Now().Add(time.Hour)
	d, now := &delays{idle: coarsestTimer, due: began.Add(beatEvery + coarsestTimer)}, began
	for _, ms := range []int{31, 31, 131, 31, 41, 21, 31} {
		now = now.Add(time.Duration(ms) * time.Millisecond)
		d.beat(now)
	}
	if delay := delayIn(d.since(began), began, now); delay != 110*time.Millisecond {
		t.Errorf("a delay of %s", delay)
	}
}

func TestAStallTakesBackWhatMayRestOnTime(t *testing.T) {
	began := time.Now()
	for name, c := range map[string]struct {
		stall             int
		alone, repeatable bool
		found, left       Outcome
		runs              int
	}{
		"no stall":             {100, true, true, Fail, Fail, 1},
		"a pass":               {900, false, true, Pass, Error, quietTries},
		"a warning":            {900, false, true, Warn, Error, quietTries},
		"a failure in a crowd": {900, false, true, Fail, Fail, 1},
		"a failure alone":      {900, true, true, Fail, Error, quietTries},
		"unjudged already":     {900, true, true, NotChecked, NotChecked, quietTries},
		"no second run":        {900, false, false, Pass, Error, 1},
		"a failure, only run":  {900, false, false, Fail, Error, 1},
	} {
		r, runs := &senderRun{net: &senderNet{}, delays: heldUp(began, 0, c.stall), doubted: map[string]int{}}, 0
		for again := true; again; runs++ {
			s := r.bind(&Trial{began: began, alone: c.alone, result: Result{ID: "sender.x", Level: Must, Outcome: c.found}})
			if s.doubt(c.repeatable); s.result.Outcome != c.left {
				t.Errorf("%s: left as %+v", name, s.result)
			}
			again = s.again
		}
		if runs != c.runs {
			t.Errorf("%s: %d runs", name, runs)
		}
	}
}

func TestASecondRunWaitsForAQuietSecond(t *testing.T) {
	for awaited, waits := range map[time.Duration]bool{0: true, quietPatience: false} {
		began := time.Now()
		r := &senderRun{net: &senderNet{}, delays: heldUp(began, -1000, 0), doubted: map[string]int{"sender.x": 1}, awaited: awaited}
		if !waits {
			r.delays = heldUp(began, -1000, 60_000)
		}
		s := r.bind(&Trial{began: began, result: Result{ID: "sender.x"}})
		s.awaitQuiet(t.Context(), true)
		if took := s.quietFrom.Sub(began); waits && took < stall || !waits && took > quietPatience/2 {
			t.Errorf("having waited %s, it waited %s more", awaited, took)
		}
	}
}

func TestADoubtedTrialsClaimBindsTheRunAfterIt(t *testing.T) {
	for _, doubted := range []bool{true, false} {
		second := &Trial{run: &run{secrets: &redact.Redactor{}}, result: Result{Level: Must, Outcome: Pass}}
		first := &Trial{doubted: doubted, next: second, result: Result{Level: Must, Outcome: Error}}
		first.latest().overturn(Fail, "no event", "it came late")
		if failed := second.result.Outcome == Fail; failed != doubted {
			t.Errorf("doubted: %t, and the second run is %s", doubted, second.result.Outcome)
		}
	}
}
