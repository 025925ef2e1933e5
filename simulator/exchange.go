package simulator

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// exchange records a request and answers it.
func (c *conn) exchange(r *Request, target *url.URL, w wire, room *claim) {
	step, endpoint := c.sim.choose(r, target)
	p := player{conn: c, wire: w, target: r.Target, headOnly: r.Method == http.MethodHead}
	defer room.end(func() { c.ended(p.entry) })
	p.disconnect = c.sim.config.Disconnect || endpoint.Disconnect
	if endpoint.Respond != nil && r.Attempt > 0 {
		p.entry = c.record(r)
		ctx := w.watch()
		if step = endpoint.Respond(ctx, new(*c.sim.Journal.snapshot(p.entry))); ctx.Err() != nil {
			p.end(false)
			return
		}
		if err := step.check(); err != nil {
			step = refusal(http.StatusInternalServerError, "the Respond function gave a bad step: "+err.Error())
		}
	} else {
		p.unrecorded = r
	}
	p.end(p.play(&step))
}

// choose fills in what the record means, and returns the step to play unless that is up to a Respond function.
func (s *Simulator) choose(r *Request, target *url.URL) (Step, *endpointState) {
	var refused Step
	var key positionKey
	var endpoint *endpointState
	if strings.HasPrefix(r.Path, "/s/") {
		script, err := scriptInPath(strings.TrimPrefix(escapedPath(target), "/s/"))
		endpoint, key.path = &endpointState{Script: script}, r.Path
		if err != nil {
			refused = refusal(http.StatusBadRequest, "bad script: "+err.Error())
		}
	} else if endpoint = s.route(r.Path); endpoint == nil {
		endpoint, refused = &endpointState{}, refusal(http.StatusNotFound, "no endpoint has this path; a script can go in the URL, as in /s/503x2,200")
	}
	r.Endpoint = endpoint.Name
	switch r.Problem {
	case Oversize:
		return refusal(http.StatusRequestEntityTooLarge, r.Detail), endpoint
	case Busy:
		return refusal(http.StatusServiceUnavailable, r.Detail), endpoint
	case CutShort:
		refused = refusal(http.StatusBadRequest, r.Detail)
	}
	answer := inspect(r, cmp.Or(endpoint.signing, s.signing), endpoint.Key)
	switch {
	case refused.Status != 0:
		return refused, endpoint
	case r.Challenge && !endpoint.IgnoreChallenges:
		return answer, endpoint
	}
	key.script, key.event = endpoint.script, r.Event
	r.Attempt = s.positions.next(key)
	return endpoint.Script.At(r.Attempt), endpoint
}

// escapedPath keeps the sender's own escapes, which tell a comma in a redirect's target from one between steps.
func escapedPath(target *url.URL) string {
	if target.RawPath != "" {
		return target.RawPath
	}
	return target.EscapedPath()
}

func refusal(status int, reason string) Step {
	return Step{Status: status, Body: reason + "\n", Header: http.Header{
		"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"},
	}}
}
