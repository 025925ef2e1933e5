package harness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

const (
	// senderUnknownWait is how long a timeout, first gap or cap that was not declared is waited for: a minute, and a little.
	senderUnknownWait = 65 * time.Second
	// senderLeastSilence is the shortest silence that is taken for the end of a schedule that was not declared.
	senderLeastSilence = 10 * time.Second
	// senderSteepest is the most by which a gap that was not declared is expected to exceed the longest before it.
	senderSteepest = 12
	// senderLongWait is a wait that the user is told of.
	senderLongWait = 15 * time.Second
)

func (r *senderRun) unknownWait() time.Duration { return min(senderUnknownWait, r.Budget) }

// Slack is how late the sender may be before it is taken not to have done something.
func (s *Sender) Slack() time.Duration { return s.r.Slack + 4*s.r.calibration.Latency }

// Margin is added to a wait for something that is not to happen.
func (s *Sender) Margin() time.Duration { return 300*time.Millisecond + 2*s.r.calibration.Latency }

// Budget is the longest that one event is followed.
func (s *Sender) Budget() time.Duration { return s.r.Budget }

// Afford ends the trial as not checked if following an event for so long is over the budget.
func (s *Sender) Afford(wait time.Duration) {
	if wait > s.r.Budget {
		s.NotChecked(fmt.Sprintf("it needs a wait of %s or more, and the budget is %s", plain.Approx(wait), s.r.Budget),
			"For the test, give the sender a short timeout and schedule, such as 1s and [200ms, 400ms, 800ms], and declare them under policy. Or raise --budget.")
	}
}

// Until reports whether done comes to hold within a limit. It polls, which is exact enough: the times that are judged are
// the simulator's own.
func (s *Sender) Until(ctx context.Context, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); ctx.Err() == nil; {
		if senderPoll(ctx, min(time.Until(deadline), senderLongWait), done) {
			return true
		}
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		if left > time.Second && ctx.Err() == nil {
			s.announceWait(left)
		}
	}
	s.Abort(errInterrupted)
	return false
}

// announceWait speaks for all the scenarios that are waiting, at most once in a while.
func (s *Sender) announceWait(left time.Duration) {
	s.r.mu.Lock()
	due := time.Since(s.r.announced) > senderLongWait-time.Second
	if due {
		s.r.announced = time.Now()
	}
	s.r.mu.Unlock()
	if due {
		s.run.note(fmt.Sprintf("%s is waiting for the sender, for up to %s more.", s.result.ID, left.Round(time.Second)))
	}
}

func senderPoll(ctx context.Context, limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		// The clock is read first, so that the last look comes after the deadline however long this process stalls.
		left := time.Until(deadline)
		if done() {
			return true
		}
		if left <= 0 || sleep(ctx, min(pause, left)) != nil {
			return false
		}
	}
}

// senderPace is what the control showed of the sender's retries.
type senderPace struct {
	// status is a failure that was retried, or 0; gap is the longest wait seen before that retry.
	status int
	gap    time.Duration
	// inline is set if the emit hook is itself the sender, and lasts as long as the attempts do.
	inline bool
	// doubtful is set if no retry was seen, but other scenarios may have been the cause.
	doubtful bool
}

// measured returns what the control showed, and runs it if no scenario has.
func (s *Sender) measured(ctx context.Context) senderPace {
	r := s.r
	r.pacing.Lock()
	defer r.pacing.Unlock()
	if r.pace == nil || r.pace.doubtful && s.alone {
		quietly(func() bool {
			began := time.Now()
			r.pace = new(s.measure(ctx))
			// A declared schedule is used in place of the gap that was seen.
			return r.Policy.Schedule == nil && r.pace.status != 0 && r.delays.stalledSince(began)
		})
	}
	return *r.pace
}

func (s *Sender) measure(ctx context.Context) (pace senderPace) {
	r := s.r
	_, wait := r.Policy.Gap(0)
	s.Afford(r.Policy.Span(1))
	delay := ""
	if r.Policy.Schedule == nil {
		wait, delay = r.unknownWait(), ":delay=200ms" // the delay shows whether the emit hook waits for the answer
	}
	var events []*Emitted
	for _, status := range []string{"500", "500", "503"} {
		e := s.NewEndpoint(status + delay + ",200")
		e.Label = "control"
		events = append(events, e.Register(ctx).Emit(ctx, nil))
	}
	if slices.ContainsFunc(events, func(e *Emitted) bool { return !e.Arrives(ctx) }) {
		return senderPace{doubtful: !s.alone}
	}
	retried := func(e *Emitted) bool { return len(e.Attempts()) > 1 }
	// outlasts reports whether the hook ran until its latest attempt had been answered.
	outlasts := func(e *Emitted) bool {
		attempts := e.Attempts()
		return e.Running() || e.ended.After(cmp.Or(attempts[len(attempts)-1].Answered, time.Now()))
	}
	inline := func() bool {
		return r.Hooks.Register == nil && !r.calibration.FixedURL && !slices.ContainsFunc(events, func(e *Emitted) bool { return !outlasts(e) })
	}
	began := time.Now()
	s.Until(ctx, wait+s.Slack(), func() bool {
		return slices.ContainsFunc(events, retried) ||
			time.Since(began) > senderLeastSilence && inline() && !slices.ContainsFunc(events, (*Emitted).Running)
	})
	if slices.ContainsFunc(events, retried) {
		s.Until(ctx, 2*time.Since(began)+s.Slack(), func() bool { return !slices.ContainsFunc(events, func(e *Emitted) bool { return !retried(e) }) })
	}
	for _, event := range events {
		if attempts := event.Attempts(); len(attempts) > 1 {
			pace.status, pace.gap = cmp.Or(pace.status, attempts[0].Status), max(pace.gap, Gap(attempts, 0))
		}
	}
	s.Until(ctx, s.Margin(), func() bool { return !slices.ContainsFunc(events, (*Emitted).Running) })
	pace.inline, pace.doubtful = inline(), pace.status == 0 && r.Policy.Schedule != nil && !s.alone
	return pace
}

// Gap returns the sender's wait after attempt i (from 0). It counts from just before the answer was sent, so it is no less
// than the true wait, unless the harness stalled for so long that the sender timed out first.
func Gap(attempts []simulator.Request, i int) time.Duration {
	return max(0, attempts[i+1].Arrived.Sub(cmp.Or(attempts[i].Answered, attempts[i].HungUp, attempts[i].Arrived)))
}

// RetriedStatus returns a status that the sender was seen to retry, or 0.
func (s *Sender) RetriedStatus(ctx context.Context) int {
	pace := s.measured(ctx)
	if pace.doubtful {
		s.RetryAlone()
	}
	return pace.status
}

// Control is RetriedStatus for a scenario that needs one. Without it, silence after another status shows nothing,
// and the trial ends as not checked.
func (s *Sender) Control(ctx context.Context) int {
	status := s.RetriedStatus(ctx)
	if status == 0 {
		s.NotChecked("it needs a control, and the sender was not seen to retry a 500 or a 503",
			"Make the sender retry. If it does, but later, shorten its schedule for the test and declare it as policy.schedule.")
	}
	return status
}

// FirstGap returns the longest that the sender ordinarily waits before its first retry.
func (s *Sender) FirstGap(ctx context.Context) time.Duration {
	_, most := s.gapAfter(ctx, make([]simulator.Request, 1))
	return most
}

// gapAfter bounds the wait for the attempt that follows these.
func (s *Sender) gapAfter(ctx context.Context, attempts []simulator.Request) (least, most time.Duration) {
	k := len(attempts)
	if s.r.Policy.Schedule != nil {
		return s.r.Policy.Gap(k - 1)
	}
	pace := s.measured(ctx)
	if !pace.inline {
		s.Control(ctx)
	}
	if k == 1 {
		return 0, 2 * pace.gap
	}
	longest := pace.gap
	for i := range k - 1 {
		longest = max(longest, Gap(attempts, i))
	}
	return 0, max(senderSteepest*longest, senderLeastSilence)
}

// Quiet waits until a retry of each event's first attempt would have come, if one was to.
func (s *Sender) Quiet(ctx context.Context, events ...*Emitted) {
	s.Control(ctx)
	gap := s.FirstGap(ctx)
	s.Afford(gap)
	for _, event := range events {
		event.First(ctx)
		event.Over(ctx, 0)
	}
	retried := func() bool {
		return !slices.ContainsFunc(events, func(e *Emitted) bool { return len(e.Attempts()) == 1 })
	}
	s.Until(ctx, gap+s.Margin(), retried)
	s.Until(ctx, s.Slack(), func() bool { return retried() || !slices.ContainsFunc(events, (*Emitted).Running) })
}

// Settle sends a control event to a new, ordinary endpoint, and returns a little after it has arrived: by then, what was
// emitted before it has been sent, if it was to be.
func (s *Sender) Settle(ctx context.Context) *Endpoint {
	control := s.NewEndpoint("200")
	control.Label = "control"
	control.Register(ctx).Emit(ctx, nil).First(ctx)
	s.Sleep(ctx, s.Margin())
	return control
}

// sentinel is Settle for the end of a run. It waits for a retry too, and then for the longest lag seen.
func (s *Sender) sentinel(ctx context.Context) []simulator.Request {
	r := s.r
	script, n := "200", 1
	r.pacing.Lock()
	if r.pace != nil && r.pace.status != 0 {
		script, n = fmt.Sprint(r.pace.status, ",200"), 2
	}
	r.pacing.Unlock()
	e := s.NewEndpoint(script)
	e.Label = "sentinel"
	attempts := e.Register(ctx).Emit(ctx, nil).Await(ctx, n)
	if len(attempts) < n {
		s.RetryAlone()
		s.Abort(fmt.Errorf("a %d was no longer retried", attempts[0].Status))
	}
	var lag time.Duration
	r.look(func() { lag = r.lag })
	s.Sleep(ctx, max(s.Margin(), min(lag, s.Slack())))
	return attempts
}
