package sender

import (
	"context"
	"sync"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/outbox"
)

// payloads are the large bodies that are being sent. A claim leaves those in the database, and each is read once
// for all the endpoints that it is on its way to. The dispatcher's mutex guards them.
type payloads struct {
	byEvent map[int64]*payload
	size    int
}

type payload struct {
	users int
	read  func() []byte // nil after a failure
}

// fits reports whether a lane may start on a job now. Each lane may have one large body, whatever the others hold,
// so that hanging endpoints can slow it but not stop it.
func (p *payloads) fits(l *lane, job *outbox.Job) bool {
	return !job.Large() || l.sendingLarge == 0 || p.byEvent[job.Event] != nil || p.size+job.Size <= bodies.Total
}

// holdBody returns a function that gives a large job's body, or nil, and one that lets go of it. Only the first may be
// called without the mutex.
func (d *dispatcher) holdBody(l *lane, job *outbox.Job) (read func() []byte, drop func()) {
	event, size := job.Event, job.Size
	p := d.payloads.byEvent[event]
	if p == nil {
		p = &payload{read: sync.OnceValue(func() (body []byte) {
			d.call(context.Background(), "reading a payload", func(ctx context.Context) (err error) {
				body, err = d.outbox.Body(ctx, event)
				return err
			})
			return body
		})}
		d.payloads.byEvent[event] = p
		d.payloads.size += size
	}
	p.users++
	l.sendingLarge++
	return p.read, func() {
		l.sendingLarge--
		if p.users--; p.users == 0 {
			delete(d.payloads.byEvent, event)
			d.payloads.size -= size
		}
	}
}
