package harness

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/webhook-conform/conform/harness/events"
)

// An answer may be about the moment and not about the request: a rate limit, a locked database, a receiver that has died.
// This file tells the two apart, by sending an ordinary event beside it.

const (
	// shedTimes is how often a request must be shed, each time just before an ordinary event got through, for that to be its answer.
	shedTimes = 3
	// shedPause lets a token bucket refill, so that the request and not its control gets the token.
	shedPause = 100 * time.Millisecond
	// outagePatience is how long a receiver may be down, as while a supervisor starts it again.
	outagePatience = 10 * time.Second
)

// Forge sends a request that must be refused, and sends it again, as an attacker would, while the answer may be only the
// moment's. That it was shed stands only if valid events keep getting through while it does not.
func (r *Receiver) Forge(ctx context.Context, event *Event, twists ...events.Twist) Answer {
	var waited time.Duration
	gaps := r.gaps()[:2]
	for selective := 0; ; {
		answer := r.Send(ctx, event, twists...)
		if answer.TimedOut() {
			answer = r.Send(ctx, event, twists...) // once may be a lost packet, or a machine that stalled
		}
		// With no secret there is no control, and no pass to earn.
		if r.config.Secret == "" && answer.Status != http.StatusTooManyRequests || !answer.Shed() {
			if !answer.passing() || len(gaps) == 0 {
				return answer
			}
			r.Sleep(ctx, gaps[0])
			gaps = gaps[1:]
			continue
		}
		control := answer
		if r.config.Secret != "" {
			control = r.Send(ctx, r.newControl(ctx))
		}
		if control.Accepted() {
			if selective++; selective < shedTimes {
				r.Sleep(ctx, shedPause)
				continue
			}
			// Beside other scenarios, a limit on all traffic picks its requests by chance.
			if answer.limited() {
				r.RetryAlone()
			}
			return answer
		}
		gap := r.noteThrottle(control).retryAfter(waited)
		switch selective, waited = 0, waited+gap; {
		case control.Status == http.StatusTooManyRequests && waited > maxThrottle:
			r.Abort(errThrottled)
		case waited > maxThrottle, !control.limited() && waited > outagePatience:
			r.Abort(outage(answer, control))
		}
		r.Sleep(ctx, gap)
	}
}

// Attribute returns only if the refusal of a valid request can be put down to that request: the receiver takes an ordinary
// event, and other scenarios cannot have been the cause. Otherwise the trial runs again alone, or ends as an error.
func (r *Receiver) Attribute(ctx context.Context, refusal Answer) {
	if refusal.TimedOut() {
		r.RetryAlone()
	}
	control := r.Once(ctx, r.newControl(ctx))
	// A receiver that is not there would only make each scenario wait for it in turn.
	if gone := control.Status == 0 && !control.TimedOut(); !gone && (refusal.passing() || !control.Accepted()) {
		r.RetryAlone()
	}
	if !control.Accepted() {
		r.Abort(outage(refusal, control))
	}
}

func (r *Receiver) newControl(ctx context.Context) *Event {
	control := r.NewEvent(ctx)
	control.Label = "an ordinary event, as a control"
	return control
}

func outage(answer, control Answer) error {
	return fmt.Errorf("the request got %s, but an ordinary event after it got %s: the receiver has crashed, or refuses everything", answer, control)
}
