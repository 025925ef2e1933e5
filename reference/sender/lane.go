package sender

import (
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
)

const (
	// A lane claims ahead about what it finishes in paceWindow. So a fast endpoint is fed in large batches,
	// and a slow one ties up nothing that another process could send.
	paceWindow    = 250 * time.Millisecond
	maxAhead      = 1024
	maxAheadBytes = 4 << 20
)

// lane is this process's work for one endpoint. The dispatcher's mutex guards it.
type lane struct {
	endpoint int64
	target   *target
	due      time.Time // when the database may have something to claim; zero if it has nothing
	changed  bool      // the target must be read again

	queue        []leased
	workers      int // goroutines, which take from queue
	sending      int // jobs that they have taken
	sendingLarge int // of those, the ones with a large body
	held         int // jobs claimed and not yet recorded

	// A job claimed before goneUntil is not sent: the endpoint has answered 410, which its claim may not have seen.
	goneUntil time.Time

	paceFrom       time.Time
	pace, lastPace int
	bodySize       int
}

type leased struct {
	job *outbox.Job
	at  time.Time
}

func (l *lane) dueBy(t time.Time) {
	if !t.IsZero() && (l.due.IsZero() || t.Before(l.due)) {
		l.due = t
	}
}

func (l *lane) pop() leased {
	next := l.queue[0]
	l.queue[0], l.queue = leased{}, l.queue[1:]
	return next
}

func (l *lane) busy() bool { return l.sending+len(l.queue) > 0 }

// room is how many jobs to claim now, given the lane's share of the concurrency.
func (l *lane) room(share int, now time.Time) int {
	if age := now.Sub(l.paceFrom); age > 2*paceWindow {
		l.paceFrom, l.pace, l.lastPace = now, 0, 0
	} else if age > paceWindow {
		l.paceFrom, l.pace, l.lastPace = now, 0, l.pace
	}
	ahead := min(max(l.pace, l.lastPace), maxAhead, maxAheadBytes/max(l.bodySize, 1))
	if len(l.queue) > ahead/2 {
		return 0
	}
	return max(share+ahead-l.sending-len(l.queue), 0)
}

// sameAs reports whether a target need not be built again.
func (t *target) sameAs(d outbox.Destination) bool {
	return t != nil && t.Status == d.Status && t.Secret == d.Secret && t.PreviousSecret == d.PreviousSecret && t.PreviousUntil.Equal(d.PreviousUntil)
}

// unsent is the result of a job that must not be sent now, if it is one.
func (l *lane) unsent(next leased) (outbox.Result, bool) {
	r := outbox.Result{Job: next.job, State: Pending}
	switch {
	case l.target.Status == outbox.Removed:
		r.State, r.Reason = Cancelled, ReasonRemoved
	case l.target.Status != Active, next.at.Before(l.goneUntil):
		r.State, r.Reason = Dead, ReasonDisabled
	case !next.job.Blocked:
		return r, false
	}
	return r, true
}
