package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/webhook-conform/conform/simulator"
)

const (
	// maxSenderAttempts is how many attempts of one event are played and kept. Then it is answered 200, to end a hot loop.
	maxSenderAttempts = 100
	maxSenderStrays   = 2000
	senderFixedName   = "hook"
	senderZone        = ".conform.test"
)

var (
	senderMarker = regexp.MustCompile(`cfm[a-z0-9]{17}`)
	senderToken  = regexp.MustCompile(`cfe[a-z0-9]{13}`)
)

// senderName returns a prefix and random letters and digits, n in all.
func senderName(prefix string, n int) string { return (prefix + strings.ToLower(rand.Text()))[:n] }

// markersIn returns the markers of this run's events that a text holds. A sender's own random ids can have a marker's shape,
// and can run into one. r.mu is held.
func (r *senderRun) markersIn(text []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := senderMarker.FindIndex(text); at != nil; at = senderMarker.FindIndex(text) {
			if marker := string(text[at[0]:at[1]]); r.events[marker] != nil && !yield(marker) {
				return
			}
			text = text[at[0]+1:]
		}
	}
}

// key says which event a request belongs to.
func (r *senderRun) key(request *simulator.Request) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range [][]byte{request.Body, request.Head} {
		for marker := range r.markersIn(text) {
			return marker
		}
	}
	// An event of an earlier run is still one event.
	if marker := senderMarker.Find(request.Body); marker != nil {
		return string(marker)
	}
	if marker := senderMarker.Find(request.Head); marker != nil {
		return string(marker)
	}
	// A retry that has lost its body has lost its marker too.
	if len(request.Body) == 0 && request.Method != http.MethodGet && request.Method != http.MethodHead {
		if e := r.endpoints[request.Endpoint]; e != nil && len(e.events) == 1 && !r.Policy.Broadcast {
			return e.events[0].Marker
		}
	}
	return "unmarked"
}

// owner returns the endpoint that a request reached, and whether the event with that marker is meant for it. r.mu is held.
func (r *senderRun) owner(name, marker string) (e *Endpoint, own bool) {
	event := r.events[marker]
	if e = r.endpoints[name]; name == senderFixedName && event != nil {
		e = event.endpoint
	}
	return e, e != nil && event != nil && e.group == event.endpoint.group
}

// respond plays an endpoint's script to its own events. Every answer closes its connection unless the endpoint says
// otherwise, so that each attempt resolves and dials afresh, and no HTTP library resends on a stale connection.
func (r *senderRun) respond(_ context.Context, request *simulator.Request) (step simulator.Step) {
	r.mu.Lock()
	e, own := r.owner(request.Endpoint, request.Event)
	playing := own && !e.retired && request.Attempt <= maxSenderAttempts
	r.mu.Unlock()
	switch {
	case playing:
		step = e.answer(request)
	case request.Challenge:
		step.Body = "{}" // only an endpoint that is to fail its challenge gets here
	}
	step.Disconnect = !playing || !e.KeepAlive
	return step
}

// look brings the endpoints up to date with the journal, and calls read while r.mu is held.
func (r *senderRun) look(read func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var changed []*simulator.Request
	changed, r.cursor = r.net.sim.Journal.Changes(r.cursor)
	for _, request := range changed {
		if request.Problem == simulator.Busy && request.Arrived.After(r.overrun) {
			r.overrun = request.Arrived
		}
		markers := []string{request.Event}
		// A batch is an attempt of each event in it.
		for marker := range r.markersIn(request.Body) {
			if !slices.Contains(markers, marker) {
				markers = append(markers, marker)
			}
		}
		for _, marker := range markers {
			r.file(request, marker)
			// The answer was chosen for the first event in the batch.
			if first, other := r.events[request.Event], r.events[marker]; first != nil && other != nil && first.s != other.s {
				first.s.batched, other.s.batched = true, true
			}
		}
	}
	read()
}

func (r *senderRun) file(request *simulator.Request, marker string) {
	switch e, own := r.owner(request.Endpoint, marker); {
	case e == nil:
		// The latest matter most here: they show what became of the connection that a scenario has just caused.
		r.unrouted = keepRequest(r.unrouted[max(0, len(r.unrouted)-maxSenderStrays+1):], request, maxSenderStrays)
	case own && !request.Challenge:
		e.attempts[marker] = keepRequest(e.attempts[marker], request, maxSenderAttempts)
	default:
		if r.events[marker] != nil && !request.Challenge {
			e.foreign = cmp.Or(e.foreign, marker)
		}
		e.strays = keepRequest(e.strays, request, maxSenderStrays)
	}
}

// keepRequest adds a record to a list, or brings it up to date there.
func keepRequest(list []simulator.Request, request *simulator.Request, limit int) []simulator.Request {
	at, held := slices.BinarySearchFunc(list, request.Seq, func(r simulator.Request, seq uint64) int { return cmp.Compare(r.Seq, seq) })
	if held {
		list[at] = *request
	} else if len(list) < limit {
		list = slices.Insert(list, at, *request)
	}
	return list
}

func (r *senderRun) allEndpoints() []*Endpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.endpoints), func(a, b *Endpoint) int { return a.serial - b.serial })
}
