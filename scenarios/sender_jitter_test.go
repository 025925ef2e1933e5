package scenarios

import (
	"slices"
	"testing"
	"time"
)

func TestJitterIsJudgedFromSeveralRounds(t *testing.T) {
	const declared, wanted = 800 * time.Millisecond, 32 * time.Millisecond
	tight := slices.Repeat([]time.Duration{declared}, 16)
	bunched, wide, bothSides := slices.Clone(tight), slices.Clone(tight), slices.Clone(tight)
	bunched[14], bunched[15] = 900*time.Millisecond, 900*time.Millisecond
	twoEarly := slices.Clone(bunched)
	twoEarly[0], twoEarly[1] = 750*time.Millisecond, 750*time.Millisecond
	twoPolls := slices.Concat(tight[:8], slices.Repeat([]time.Duration{900 * time.Millisecond}, 8))
	for i := range wide {
		wide[i] += time.Duration(i) * 10 * time.Millisecond
		bothSides[i] = wide[i] - 80*time.Millisecond
	}
	for name, c := range map[string]struct {
		rounds        [][]time.Duration
		jitters, sure bool
	}{
		"always spread":                   {[][]time.Duration{wide, wide, wide, wide, wide}, true, true},
		"bunched once":                    {[][]time.Duration{bunched, wide, wide, wide, wide}, true, false},
		"bunched, and then on both sides": {[][]time.Duration{bunched, bunched, bothSides}, true, true},
		"mostly bunched":                  {[][]time.Duration{wide, bunched, wide, bunched, bunched}, false, true},
		"due as the queue is polled":      {[][]time.Duration{twoPolls, twoPolls, wide, twoPolls, twoPolls}, true, false},
		"all equal":                       {[][]time.Duration{tight, tight}, false, true},
		"all equal, and out of time":      {[][]time.Duration{tight, nil}, false, true},
		"all equal once":                  {[][]time.Duration{tight, bothSides, bothSides}, true, true},
		"equal, but for a hiccup":         {[][]time.Duration{tight, bothSides, tight}, false, true},
		"equal, but for two early":        {[][]time.Duration{twoEarly, tight, twoEarly, tight}, false, true},
		"equal twice":                     {[][]time.Duration{wide, tight, wide, tight}, false, true},
		"equal in the end":                {[][]time.Duration{wide, wide, wide, wide, tight}, true, false},
		"two early once":                  {[][]time.Duration{twoEarly, tight, tight}, false, true},
		"two early twice":                 {[][]time.Duration{twoEarly, twoEarly}, true, true},
		"bunched, and out of time":        {[][]time.Duration{bunched, nil}, false, false},
		"out of time":                     {[][]time.Duration{wide, wide, nil}, true, false},
	} {
		round := 0
		spread, sure := steadySpread(c.rounds[0], func() []time.Duration { round++; return c.rounds[round] }, declared, wanted)
		if spread >= wanted != c.jitters || sure != c.sure {
			t.Errorf("%s: a spread of %s, sure: %t", name, spread, sure)
		}
	}
}
