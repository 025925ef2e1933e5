package simulator

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

const (
	defaultPace = 100 * time.Millisecond
	garbage     = "\x00\x01\xff\xfe this is not HTTP \x80\x81\r\n\r\n"
)

// A wire is the answering side of one exchange, in HTTP/1 or HTTP/2.
type wire interface {
	watch() context.Context // done when the peer hangs up, or the simulator closes
	hang()                  // until then
	head(status int, header http.Header, length int64, disconnect bool)
	write(body []byte) (int, error)
	flush() error
	raw(text string) error
	abort(Fault) // the exchange is not to end properly: Hang if the peer left, "" if only the body stops
}

// A player plays one step, and keeps its record up to date.
type player struct {
	*conn
	wire       wire
	target     string
	headOnly   bool
	disconnect bool

	unrecorded *Request
	entry      *entry
	sent       int64
	capped     bool
}

// note changes the record. The first note adds it to the journal, so a prompt answer's status is there from the start.
func (p *player) note(change func(*Request)) {
	if p.unrecorded == nil {
		p.sim.Journal.update(p.entry, change)
		return
	}
	change(p.unrecorded)
	p.entry, p.unrecorded = p.record(p.unrecorded), nil
}

func (p *player) end(complete bool) {
	now := time.Now()
	hungUp := !complete && !p.ours.Load() && p.sim.ctx.Err() == nil
	if !complete {
		p.wire.abort(Hang)
	}
	p.note(func(r *Request) {
		if r.Ended, r.Sent, r.Capped = now, p.sent, p.capped; hungUp {
			r.HungUp = now
		}
	})
}

// pause reports whether the peer is still there afterwards.
func (p *player) pause(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-p.wire.watch().Done():
		return false
	}
}

// play reports whether the step was played to its end.
func (p *player) play(step *Step) bool {
	name := step.String()
	if step.Delay > 0 || step.Fault == Hang {
		p.note(func(r *Request) { r.Step = name })
		if step.Fault == Hang {
			p.wire.hang()
			return false
		}
		if !p.pause(step.Delay) {
			return false
		}
	}
	now := time.Now()
	header, status := step.header(p.target, now), step.status()
	if step.Fault != "" {
		status = 0
	}
	p.note(func(r *Request) { r.Step, r.Status, r.AnswerHeader, r.Answered = name, status, header, now })
	switch {
	case step.Fault != "":
		return p.fault(step)
	case step.generated():
		return p.generate(step, header)
	}
	p.wire.head(status, header, int64(len(step.Body)), p.disconnect || step.Disconnect)
	if step.Body == "" || p.headOnly {
		return p.wire.flush() == nil
	}
	n, err := p.wire.write([]byte(step.Body))
	p.sent = int64(n)
	return err == nil
}

func (p *player) fault(step *Step) bool {
	switch step.Fault {
	case DripHeaders:
		for text := "HTTP/1.1 200 OK\r\nX-Drip: "; p.wire.raw(text) == nil && p.pause(cmp.Or(step.Every, defaultPace)); {
			text = "x"
		}
		return false
	case Garbage:
		_ = p.wire.raw(garbage) // the connection ends either way
	}
	p.wire.abort(step.Fault)
	return true
}

func (p *player) generate(step *Step, header http.Header) bool {
	length, pieces := step.body()
	p.limitSendBuffer()
	p.wire.head(step.status(), header, length, p.disconnect || step.Disconnect)
	if err := p.wire.flush(); err != nil || p.headOnly {
		return err == nil
	}
	present := true
	for piece := range pieces {
		if step.Cap > 0 {
			piece = piece[:min(int64(len(piece)), step.Cap-p.sent)]
		}
		n, err := p.wire.write(piece)
		p.sent += int64(n)
		p.note(func(r *Request) { r.Sent = p.sent })
		if present = err == nil; !present || step.Cap > 0 && p.sent == step.Cap {
			break
		}
		if present = step.Payload != Drip || p.pause(cmp.Or(step.Every, defaultPace)); !present {
			break
		}
	}
	if present && p.sent != length {
		p.capped = step.Cap > 0 && p.sent == step.Cap
		p.wire.abort("")
	}
	return present
}
