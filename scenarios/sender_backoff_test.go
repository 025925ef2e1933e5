package scenarios

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestJitterIsNotTakenForGrowth(t *testing.T) {
	var random *rand.Rand
	gaps := func(n int, least, most time.Duration) (each []time.Duration) {
		for range n {
			each = append(each, least+time.Duration(random.Int64N(int64(most-least))))
		}
		return each
	}
	const trials, ms = 4000, time.Millisecond
	for name, c := range map[string]struct {
		try         func() bool
		least, most int
	}{
		"flat":                 {func() bool { return outgrows(gaps(36, 640*ms, 960*ms), gaps(36, 640*ms, 960*ms)) }, 0, trials / 500},
		"doubled":              {func() bool { return outgrows(gaps(9, 640*ms, 960*ms), gaps(9, 320*ms, 480*ms)) }, trials, trials},
		"doubled, full jitter": {func() bool { return outgrows(gaps(162, 0, 800*ms), gaps(162, 0, 400*ms)) }, trials, trials},
	} {
		random = rand.New(rand.NewPCG(1, 2))
		grew := 0
		for range trials {
			if c.try() {
				grew++
			}
		}
		if grew < c.least || grew > c.most {
			t.Errorf("%s: growth in %d of %d trials, want %d to %d", name, grew, trials, c.least, c.most)
		}
	}
}
