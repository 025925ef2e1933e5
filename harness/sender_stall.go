package harness

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
)

const (
	// senderStall is a pause of the harness that can make a sender with a short timeout give up on an answer.
	senderStall = 500 * time.Millisecond
	// senderStallRuns is how often a scenario runs alone in the hope of a quiet spell.
	senderStallRuns = 3
)

// senderStalls notes when the machine last kept the harness from running.
type senderStalls struct {
	mu      sync.Mutex
	ticked  time.Time
	ended   time.Time
	lasted  time.Duration
	doubted map[string]int // by scenario
}

func (w *senderStalls) watch(ctx context.Context) {
	for w.tick(); sleep(ctx, senderStall/10) == nil; {
		w.tick()
	}
}

func (w *senderStalls) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if pause := now.Sub(w.ticked); pause > senderStall && !w.ticked.IsZero() {
		w.ended, w.lasted = now, pause
	}
	w.ticked = now
}

// doubt takes back a failure that rests on time, if the harness itself stalled while the trial ran alone. The scenario runs
// again, and in the end is left unjudged. One that could not judge gets those further runs too.
func (w *senderStalls) doubt(t *Trial) {
	w.tick()
	w.mu.Lock()
	defer w.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.alone || w.ended.Before(t.began) || t.result.Outcome == Pass || t.result.Outcome == NotApplicable {
		return
	}
	w.doubted[t.result.ID]++
	if t.again = w.doubted[t.result.ID] < senderStallRuns; t.result.Outcome == NotChecked || t.result.Outcome == Error {
		return
	}
	t.result.Fix, t.advised = "Run it again on a quieter machine.", true
	t.result.set(Error, "", fmt.Sprintf("the machine stopped conform for %s, which may be why: %s", plain.Approx(w.lasted), t.result.Observed))
}
