package scenarios

import (
	"slices"
	"testing"
	"time"
)

func TestJitterIsJudgedFromSeveralRounds(t *testing.T) {
	const wanted = 32 * time.Millisecond
	tight := slices.Repeat([]time.Duration{800 * time.Millisecond}, 16)
	bunched, wide := slices.Clone(tight), slices.Clone(tight)
	bunched[0] = 700 * time.Millisecond
	for i := range wide {
		wide[i] += time.Duration(i) * 10 * time.Millisecond
	}
	for name, c := range map[string]struct {
		rounds        [][]time.Duration
		jitters, sure bool
	}{
		"always spread":    {[][]time.Duration{wide, wide, wide, wide, wide}, true, true},
		"bunched once":     {[][]time.Duration{bunched, wide, wide, wide, wide}, true, true},
		"bunched twice":    {[][]time.Duration{wide, bunched, wide, wide, bunched}, true, false},
		"mostly bunched":   {[][]time.Duration{wide, bunched, wide, bunched, bunched}, false, true},
		"all equal":        {[][]time.Duration{tight}, false, true},
		"equal in the end": {[][]time.Duration{wide, wide, wide, wide, tight}, false, true},
	} {
		round := 0
		spread, sure := steadySpread(c.rounds[0], func() []time.Duration { round++; return c.rounds[round] }, wanted)
		if spread >= wanted != c.jitters || sure != c.sure {
			t.Errorf("%s: a spread of %s, sure: %t", name, spread, sure)
		}
	}
}
