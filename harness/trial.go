package harness

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
)

// maxEvidence bounds a result, for scenarios that send hundreds of requests.
const maxEvidence = 40

// Trial is the record of one scenario as it runs. Subjects embed it.
//
// The methods that end a trial do so as testing.T's FailNow does, by ending their goroutine: call them only from the body,
// or from a function given to [Trial.Together].
type Trial struct {
	run   *run
	began time.Time
	stage Stage
	alone bool
	// fix is the scenario's own.
	fix string
	// shownBy is the scenario to run again. It is empty for one that reads the log, which any other may have filled.
	shownBy string
	// lastLook, if set, is called when every scenario has run.
	lastLook func(context.Context)

	mu       sync.Mutex
	result   Result
	ended    bool
	asserted bool
	advised  bool
	// spent is set while the advice is that of a warning, which does not fit a later failure.
	spent bool
	again bool
	// together is set if other scenarios gave no cause for the second run, and so may be beside it.
	together bool
	// doubted is set if its result was taken back for the machine's delay. Its untimed claims still bind the runs after it.
	doubted bool
	next    *Trial // the scenario's run after this one
}

// Sayings travel inside Gomega's failure message, between characters that %q and Gomega's own dumps never emit.
const (
	sayStart  = "\x02"
	sayMiddle = "\x1f"
	sayEnd    = "\x03"
	// sayPercent stands for %, since Gomega takes a description for a format.
	sayPercent = "\x01"
)

// Say gives an assertion the two plain phrases that the report shows if it fails:
//
//	g.Expect(n).To(Equal(1), harness.Say("1 effect", fmt.Sprintf("%d effects", n)))
func Say(expected, observed string) string {
	clean := strings.NewReplacer(sayStart, `\x02`, sayMiddle, `\x1f`, sayEnd, `\x03`, sayPercent, `\x01`, "%", sayPercent)
	return sayStart + clean.Replace(expected) + sayMiddle + clean.Replace(observed) + sayEnd
}

func parseSaying(message string) (expected, observed string) {
	saying, said := strings.CutPrefix(message, sayStart)
	if !said {
		return "", message
	}
	saying, _, _ = strings.Cut(saying, sayEnd)
	expected, observed, _ = strings.Cut(strings.ReplaceAll(saying, sayPercent, "%"), sayMiddle)
	return expected, observed
}

// Sent says what the subject was given. The latest call before the trial ends is the one reported.
func (t *Trial) Sent(what string) { t.edit(func(r *Result) { r.Sent = what }) }

// Saw says what was observed, for the report of a pass.
func (t *Trial) Saw(what string) {
	t.edit(func(r *Result) {
		if r.Outcome == Pass {
			r.Observed = what
		}
	})
}

// Advise replaces the scenario's general fix with one that fits what was seen.
func (t *Trial) Advise(fix string) {
	t.edit(func(r *Result) { r.Fix, t.advised, t.spent = fix, true, false })
}

// Hint adds a sentence to the scenario's general fix.
func (t *Trial) Hint(sentence string) {
	t.edit(func(r *Result) { r.Fix, t.fix = r.Fix+" "+sentence, t.fix+" "+sentence })
}

// Warned reports whether the trial has a warning already. The first is the one reported.
func (t *Trial) Warned() (warned bool) {
	t.edit(func(r *Result) { warned = r.Outcome == Warn })
	return warned
}

// Record keeps evidence. Of a long series, the start and the latest item are kept.
func (t *Trial) Record(evidence Evidence) {
	t.edit(func(r *Result) { r.Evidence = append(r.Evidence[:min(len(r.Evidence), maxEvidence-1)], evidence) })
}

// Warn notes that the requirement held untidily. The trial goes on, and may still fail.
func (t *Trial) Warn(expected, observed string) {
	t.edit(func(r *Result) {
		if r.Outcome == Pass {
			r.Outcome, r.Expected, r.Observed, t.spent = Warn, expected, observed, t.advised
		}
	})
}

// Lower makes the requirement a should, for a reason that lies with the provider.
func (t *Trial) Lower(reason string) {
	t.edit(func(r *Result) { r.Level, r.Why = Should, r.Why+" "+reason })
}

// NotApplicable ends the trial: the scheme or policy has no such thing.
func (t *Trial) NotApplicable(reason string) { t.end(NotApplicable, "", reason) }

// NotChecked ends the trial with no judgement, and says what would unlock it.
func (t *Trial) NotChecked(reason, unlock string) {
	t.Advise(unlock)
	t.end(NotChecked, "", reason)
}

// Abort ends the trial if err is not nil: the harness or the set-up, not the subject, is at fault.
func (t *Trial) Abort(err error) {
	if err != nil {
		t.end(Error, "", err.Error())
	}
}

// RetryAlone is for a missed upper bound of time, which other scenarios may have caused. It ends the trial, to be run again
// with nothing beside it. If the trial is that second run already it returns, and the body goes on to fail.
func (t *Trial) RetryAlone() {
	if t.alone {
		return
	}
	t.mu.Lock()
	t.again = t.again || !t.ended
	t.mu.Unlock()
	t.end(Error, "", "a time bound was missed, and the run ended before the scenario could run again alone")
}

// Sleep waits, or ends the trial if the run is interrupted.
func (t *Trial) Sleep(ctx context.Context, d time.Duration) { t.Abort(sleep(ctx, d)) }

// Together runs part(0) to part(n-1) at once. If one ends the trial, Together ends the body once all have returned.
func (t *Trial) Together(n int, part func(i int)) {
	var parts sync.WaitGroup
	for i := range n {
		parts.Go(func() {
			defer t.recoverPanic()
			part(i)
		})
	}
	parts.Wait()
	t.mu.Lock()
	ended := t.ended
	t.mu.Unlock()
	if ended {
		runtime.Goexit()
	}
}

func (t *Trial) edit(change func(*Result)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		change(&t.result)
	}
}

func (t *Trial) end(outcome Outcome, expected, observed string) {
	t.conclude(outcome, expected, observed)
	runtime.Goexit()
}

func (t *Trial) conclude(outcome Outcome, expected, observed string) {
	t.edit(func(r *Result) {
		if t.ended = true; t.spent {
			r.Fix, t.advised = t.fix, false
		}
		r.set(outcome, expected, observed)
	})
}

// overturn changes a trial that held, on evidence that came after it ended.
func (t *Trial) overturn(outcome Outcome, expected, observed string) {
	t.mu.Lock()
	held := t.result.held() || outcome == Fail && (t.result.Outcome == Warn || t.doubted && t.result.Outcome == Error)
	if held {
		t.result.set(outcome, expected, observed)
		// Advice on a warning does not fit what has now been seen.
		t.result.Fix, t.advised = t.fix, false
	}
	t.mu.Unlock()
	if held {
		t.run.progress(t)
	}
}

// void takes back whatever a trial found, and asks for a second run unless this was it.
func (t *Trial) void(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.again = !t.alone
	t.result.set(Error, "", reason)
}

// reopen asks for a second run of a trial whose failure later evidence has put in doubt.
func (t *Trial) reopen() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.again = !t.alone
}

// latest returns the run that has taken the place of a doubted trial.
func (t *Trial) latest() *Trial {
	for doubted := t.doubted; doubted && t.next != nil; {
		t = t.next
	}
	return t
}

// held reports whether the requirement was seen to hold, if untidily.
func (r *Result) held() bool { return r.Outcome == Pass || r.Outcome == Warn && r.Level == Must }

func (r *Result) set(outcome Outcome, expected, observed string) {
	if outcome == Fail && r.Level == Should {
		outcome = Warn
	}
	r.Outcome, r.Expected, r.Observed = outcome, expected, observed
}

func (t *Trial) recoverPanic() {
	if cause := recover(); cause != nil {
		t.conclude(Error, "", fmt.Sprint("a scenario or hook panicked: ", cause))
	}
}

// play runs a body to its end.
func (t *Trial) play(ctx context.Context, body func(gomega.Gomega)) {
	g := gomega.NewGomega(func(message string, _ ...int) {
		// Waits give up when the context ends, and that looks like a failed assertion.
		if ctx.Err() != nil {
			t.end(Error, "", errInterrupted.Error())
		}
		expected, observed := parseSaying(message)
		t.end(Fail, expected, observed)
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer t.recoverPanic()
		body(counted{Gomega: g, trial: t})
		switch {
		case ctx.Err() != nil:
			t.conclude(Error, "", errInterrupted.Error())
		case !t.asserted:
			t.conclude(Error, "", "the scenario asserted nothing")
		}
	}()
	<-done
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.result.DurationMS = time.Since(t.began).Milliseconds()
}

// counted notes that a body made an assertion.
type counted struct {
	gomega.Gomega
	trial *Trial
}

func (c counted) Expect(actual any, extra ...any) types.Assertion {
	c.trial.edit(func(*Result) { c.trial.asserted = true })
	return c.Gomega.Expect(actual, extra...)
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return errInterrupted
	}
}
