package harness

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/simulator"
)

// Downstream plays the service on which a receiver has its effects, such as mail or payments, and is an effect probe. It counts
// the calls that hold an event's marker, change something and were answered 2xx, once for each Idempotency-Key on a path.
type Downstream struct {
	// URL is where the receiver must send its calls. Every path is served.
	URL string

	server *simulator.Simulator
	answer string

	mu    sync.Mutex
	calls []*eventCalls
	keys  map[string]bool
	// control is calibration's event. Some of its calls may come after calibration.
	control *eventCalls
}

// eventCalls is what the downstream knows of one event.
type eventCalls struct {
	event  *Event
	values Values
	count  int
	// trap is the latest interference with the event.
	trap *Interference
	// overwrites holds its calls that HTTP defines as harmless to repeat, by method and target. rewrites is how many of the
	// calls in count repeated one.
	overwrites map[string]bool
	rewrites   int
}

// ListenDownstream starts a Downstream on an address such as "127.0.0.1:0". Each call gets the JSON template as its answer,
// with the placeholders of the event that the call is about; {object}, the default, is that event's object.
func ListenDownstream(address, answer string) (*Downstream, error) {
	server, err := simulator.New(simulator.Config{Listen: address, MaxRecords: 100})
	if err != nil {
		return nil, fmt.Errorf("listening for effects: %w", err)
	}
	d := &Downstream{URL: server.URL, server: server, answer: cmp.Or(answer, "{object}"), keys: map[string]bool{}, control: &eventCalls{}}
	if _, err := server.Handle(simulator.EndpointConfig{Path: "/", Respond: d.respond, IgnoreChallenges: true}); err != nil {
		_ = server.Close()
		return nil, err
	}
	return d, nil
}

// Close stops listening.
func (d *Downstream) Close() error { return d.server.Close() }

func (d *Downstream) expect(event *Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.find(event.Marker) == nil {
		d.calls = append(d.calls, &eventCalls{event: event, values: event.Values(), overwrites: map[string]bool{}})
	}
}

func (d *Downstream) learn(control *Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.control = d.find(control.Marker)
}

// CallsPerEvent returns how many calls an event that is left alone has been seen to make.
func (d *Downstream) CallsPerEvent() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.control.count
}

func (d *Downstream) find(marker string) *eventCalls {
	if at := slices.IndexFunc(d.calls, func(c *eventCalls) bool { return c.event.Marker == marker }); at >= 0 {
		return d.calls[at]
	}
	return nil
}

func (d *Downstream) probe() Probe {
	absent := func() string {
		return "Point the receiver's outside calls at " + d.URL + ". If they go there: " + noEffect
	}
	return Probe{Name: "calls to " + d.URL + " that hold the event's marker", absent: absent, Count: func(_ context.Context, event Values) (int, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.find(event["marker"]).count, nil
	}}
}

func (d *Downstream) respond(ctx context.Context, call *simulator.Request) simulator.Step {
	text := bytes.NewBufferString(call.Target)
	_ = call.Header.Write(text) // a Buffer never fails
	text.Write(call.Body)
	changes := !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, call.Method)

	about, trap := d.match(text.String(), changes)
	if trap != nil {
		if trap.fail {
			return simulator.Step{Status: http.StatusInternalServerError, Body: `{"error":"conform failed this call on purpose"}`}
		}
		select {
		case <-trap.released:
		case <-ctx.Done():
			// The caller hung up, so the call is never answered and does not count.
			return simulator.Step{Fault: simulator.Close}
		}
	}
	if changes {
		d.count(about, call)
	}
	step := simulator.Step{Header: http.Header{"Content-Type": {"application/json"}}, Body: strings.ReplaceAll(d.answer, "{object}", "{}")}
	if len(about) > 0 {
		latest := about[len(about)-1].event
		step.Body = strings.ReplaceAll(Values(latest.Values()).Fill(d.answer, events.EscapeJSON), "{object}", string(latest.Object()))
	}
	return step
}

// match returns the events that a call is about, and takes the interference that waits for it, if any.
func (d *Downstream) match(text string, changes bool) (about []*eventCalls, trap *Interference) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.calls {
		if slices.ContainsFunc(c.values.traces(), func(trace string) bool { return strings.Contains(text, trace) }) {
			about = append(about, c)
			if changes && trap == nil && c.trap != nil && c.trap.takes() {
				trap = c.trap
			}
		}
	}
	return about, trap
}

func (d *Downstream) count(about []*eventCalls, call *simulator.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	key, what := call.Header.Get("Idempotency-Key"), call.Method+" "+call.Target
	repeat := key != "" && d.keys[call.Path+" "+key]
	d.keys[call.Path+" "+key] = true
	for _, c := range about {
		// A job that starts over after a failure may rightly overwrite again, beyond the times that any event does.
		redone := c.overwrites[what] && c.trap != nil && c.trap.fail && c.trap.Calls() > 0 && c.rewrites >= d.control.rewrites
		if !repeat && !redone {
			c.count++
			if c.overwrites[what] {
				c.rewrites++
			}
		}
		c.overwrites[what] = call.Method == http.MethodPut || call.Method == http.MethodDelete
		if c.trap != nil && c.count >= d.control.count {
			c.trap.serve()
		}
	}
}
