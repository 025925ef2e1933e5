package harness

import (
	"testing"
	"time"
)

func TestAStallTakesBackOnlyAFailureThatRestsOnTime(t *testing.T) {
	stalls := senderStalls{doubted: map[string]int{}}
	judge := func(alone bool, outcome Outcome, stall time.Duration) *Trial {
		trial := &Trial{began: time.Now(), alone: alone, result: Result{ID: "sender.x", Level: Must, Outcome: outcome}}
		// A time that is yet to come stands for no stall, however busy the machine is.
		stalls.ticked, stalls.ended = time.Now().Add(-stall), time.Time{}
		stalls.doubt(trial)
		return trial
	}
	for _, kept := range []*Trial{judge(true, Fail, -time.Hour), judge(false, Fail, time.Second), judge(true, Pass, time.Second)} {
		if kept.result.Outcome == Error || kept.again {
			t.Errorf("changed: %+v", kept.result)
		}
	}
	if trial := judge(true, NotChecked, time.Second); trial.result.Outcome != NotChecked || !trial.again {
		t.Errorf("again is %t, and the result %+v", trial.again, trial.result)
	}
	clear(stalls.doubted)
	for run := 1; run <= senderStallRuns; run++ {
		if trial := judge(true, Fail, time.Second); trial.result.Outcome != Error || trial.again != (run < senderStallRuns) {
			t.Errorf("run %d: again is %t, and the result %+v", run, trial.again, trial.result)
		}
	}
}
