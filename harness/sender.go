package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// Sender is the handle through which one scenario drives the sender under test.
type Sender struct {
	*Trial
	r    *senderRun
	site senderSite
	// watching is the time from which connections to a shared trap are this scenario's concern.
	watching time.Time
	// quietFrom is the time from which a stall puts the scenario in doubt.
	quietFrom time.Time
	// These are guarded by r.mu.
	endpoints []*Endpoint
	claims    []senderClaim
	// batched is set once an event of this scenario has shared a request, and so an answer, with another's.
	batched bool
	// delayed is set if the scenario found that the machine's delay could account for what it saw.
	delayed bool
}

// SenderCalibration is what the first event showed.
type SenderCalibration struct {
	// FixedURL is set if the sender has one URL, in its own configuration. Registers is set if it keeps endpoints.
	FixedURL, Registers bool
	// Challenges is set if it challenges a new endpoint.
	Challenges bool
	// CarriesText is set if the text given to the emit hook arrives.
	CarriesText bool
	Timing
}

// Timing is how long an ordinary event takes.
type Timing struct {
	// Latency runs from the start of the emit hook to the first attempt, and EmitTook to the hook's end.
	Latency, EmitTook time.Duration
}

// Calibration returns what the first event showed.
func (s *Sender) Calibration() SenderCalibration { return s.r.calibration }

// Policy returns what the sender promises.
func (s *Sender) Policy() Policy { return s.r.Policy }

// Scheme returns how the sender signs, or nil.
func (s *Sender) Scheme() *signature.Scheme { return s.r.Scheme }

// Calibrate shows that events arrive, and returns an attempt. If none comes, it ends the trial with the likely cause.
func (s *Sender) Calibrate(ctx context.Context) simulator.Request {
	r := s.r
	r.shared = s.run
	event := s.comeUp(ctx, r.patience(), func(err error) bool {
		dial, ok := errors.AsType[*net.OpError](err)
		return ok && dial.Op == "dial"
	})
	// The second event is the one that is timed. It meets warm caches, and waits out a whole round of a sender that polls.
	for i := range 2 {
		if i > 0 {
			event = event.endpoint.Emit(ctx, nil)
		}
		if !event.arrives(ctx, 3*r.Slack) {
			s.Abort(s.whyNothingCame(event))
		}
	}
	first := event.Attempts()[0]
	r.calibration = SenderCalibration{
		FixedURL: first.Endpoint == senderFixedName, Registers: r.Hooks.Register != nil && first.Endpoint != senderFixedName,
		Challenges:  slices.ContainsFunc(event.endpoint.Strays(), func(r simulator.Request) bool { return r.Challenge }),
		CarriesText: strings.Contains(string(first.Head)+string(first.Body), senderText),
		Timing:      event.timing(ctx),
	}
	if r.calibration.FixedURL && r.Scheme != nil && r.Secret == "" {
		s.Advise("Give the secret from the sender's configuration with --secret, or set the scheme to none.")
		s.Abort(errors.New("the event came to the fixed URL /hook, and there is no secret to verify it with"))
	}
	return first
}

// Time emits two events in turn, and times the second as calibration does.
func (e *Endpoint) Time(ctx context.Context) Timing {
	e.Emit(ctx, nil).First(ctx)
	return e.Emit(ctx, nil).timing(ctx)
}

// timing times the event, or a further one if the machine held this one up.
func (e *Emitted) timing(ctx context.Context) (timing Timing) {
	quietly(func() bool {
		if timing.Latency > 0 {
			e = e.endpoint.Emit(ctx, nil)
		}
		first := e.First(ctx)
		ended, err := e.Returned(ctx)
		e.s.Abort(err)
		timing = Timing{Latency: max(first.Arrived.Sub(e.Started), time.Microsecond), EmitTook: ended.Sub(e.Started)}
		return e.s.Delay(e.Started, first.Arrived) > max(timing.Latency/4, beatEvery)
	})
	return timing
}

// comeUp registers an endpoint and emits an event, trying again for a while if a hook fails in a way that may pass.
func (s *Sender) comeUp(ctx context.Context, patience time.Duration, passing func(error) bool) *Emitted {
	for deadline := time.Now().Add(patience); ; s.Sleep(ctx, 100*time.Millisecond) {
		e := s.NewEndpoint("200")
		err := e.register(ctx)
		if err == nil {
			event := e.Emit(ctx, nil)
			if _, err = event.Returned(ctx); err == nil {
				return event
			}
		}
		if time.Now().After(deadline) || !passing(err) {
			if senderRefused(err) {
				s.Advise(fmt.Sprintf("Check the hook, and that the sender may reach %s. %s", e.URL, s.reachHint()))
			}
			s.Abort(err)
		}
	}
}

func (s *Sender) reachHint() string {
	hint := "Its guard must allow " + s.r.net.host
	if dns := s.r.net.dns; dns != nil {
		hint += ", it must use the resolver at " + dns.Addr
	}
	if ca := s.r.Network.CA; ca != nil {
		return hint + ", and it must trust " + strings.TrimSpace("the test CA "+ca.File) + "."
	}
	return hint + ", over plain HTTP unless network.tls is set."
}

func (s *Sender) whyNothingCame(event *Emitted) error {
	others := append(event.endpoint.Strays(), s.Unrouted()...)
	others = slices.DeleteFunc(others, func(r simulator.Request) bool { return r.Challenge || r.Problem == simulator.NoRequest })
	s.Advise(fmt.Sprintf("Check that the emit hook causes an event for {group} or {url}, that the sender's worker runs, and that its queue "+
		"is polled within `slack`. A sender with one fixed URL is pointed at %s/hook. %s", s.r.net.sim.URL, s.reachHint()))
	switch {
	case len(others) == 0 && s.r.net.dns != nil && s.r.Hooks.Register != nil && len(event.endpoint.Lookups()) == 0:
		return fmt.Errorf("no event came within %s, and the sender never asked %s for the endpoint's name", 3*s.r.Slack, s.r.net.dns.Addr)
	case len(others) == 0:
		return fmt.Errorf("no event came within %s", 3*s.r.Slack)
	case others[0].Problem != "":
		return fmt.Errorf("the sender connected, but no request came of it (%s): %s", others[0].Problem, others[0].Detail)
	case others[0].Endpoint == "":
		return fmt.Errorf("a request came to %q, which is neither the endpoint's URL nor /hook", others[0].Path)
	}
	s.Advise("Make the emit hook put {marker} (CONFORM_MARKER, for a command) into the event.")
	return errors.New("a request came, but it does not hold the event's marker")
}

// Unrouted returns the latest requests that reached no endpoint, and the connections that never became a request.
func (s *Sender) Unrouted() (requests []simulator.Request) {
	s.r.look(func() { requests = slices.Clone(s.r.unrouted) })
	return requests
}

// Knocked reports whether a connection to the scenario's port, opened since it began, has brought no request for an endpoint.
func (s *Sender) Knocked() bool {
	silent := s.r.net.sim.Connections()
	for _, e := range s.AllEndpoints() {
		for _, request := range append(e.Attempts(), e.Strays()...) {
			silent = slices.DeleteFunc(silent, func(c simulator.Connection) bool { return c.ID == request.Conn.ID })
		}
	}
	for _, request := range s.Unrouted() {
		silent = append(silent, request.Conn)
	}
	return slices.ContainsFunc(silent, func(c simulator.Connection) bool {
		return c.Opened.After(s.began) && strings.HasSuffix(c.Local, ":"+s.site.number)
	})
}

// AllEndpoints returns the endpoints of every scenario so far.
func (s *Sender) AllEndpoints() []*Endpoint { return s.r.allEndpoints() }

// EventID returns the id that an attempt gives its event, or "".
func (s *Sender) EventID(attempt simulator.Request) string {
	where := s.r.Policy.EventID
	if name, inHeader := strings.CutPrefix(where, "header:"); inHeader {
		return attempt.Header.Get(strings.TrimSpace(name))
	}
	if where != "" {
		return gjson.GetBytes(attempt.Body, where).String()
	}
	return attempt.EventID
}

// Restart restarts the sender, calls restarted when the hook has ended, and returns once it has delivered a new event.
func (s *Sender) Restart(ctx context.Context, restarted func()) {
	_, err := s.r.call(ctx, "restart", s.r.Hooks.Restart, Values{})
	s.Abort(err)
	restarted()
	s.comeUp(ctx, s.r.patience()+3*s.Slack(), func(error) bool { return true }).First(ctx)
}

// Logs returns the sender's log.
func (s *Sender) Logs(ctx context.Context) string {
	log, err := s.r.call(ctx, "logs", s.r.Hooks.Logs, Values{})
	s.Abort(err)
	return string(log)
}

// Allows asks the sender's guard about a URL, to which no connection is made.
func (s *Sender) Allows(ctx context.Context, url string) bool {
	_, err := s.r.call(ctx, "check_url", s.r.Hooks.CheckURL, Values{"url": url})
	if !senderRefused(err) {
		s.Abort(err)
	}
	return err == nil
}

// Allowed returns the address that the sender is to allow. It is zero if the sender knows it by a name.
func (s *Sender) Allowed() netip.Addr { return s.r.net.allowed }

// OwnPort moves the scenario's next endpoints to a port, and a trap, that no other scenario uses. It reports false, and
// changes nothing, if the sender can reach only one port.
func (s *Sender) OwnPort() bool {
	if s.r.net.freePorts && !s.r.calibration.FixedURL {
		var err error
		s.site, err = s.r.net.newSite()
		s.Abort(err)
	}
	return s.site.own
}

// Elsewhere puts the endpoints that do makes on the main port, whatever OwnPort said.
func (s *Sender) Elsewhere(do func()) {
	defer func(site senderSite) { s.site = site }(s.site)
	s.site = s.r.net.main
	do()
}

// senderClaim is a statement that something did not happen, which the rest of the run can still disprove.
type senderClaim struct {
	trial    *Trial
	expected string
	broken   func() string
	// timed is set if a crowded machine could break the claim, so that it is believed broken only of a trial that ran alone.
	timed bool
}

func (c senderClaim) assert(g gomega.Gomega) {
	observed := c.broken()
	if observed != "" && c.timed {
		c.trial.RetryAlone()
	}
	g.Expect(observed).To(gomega.BeEmpty(), Say(c.expected, observed))
}

// Holds asserts that broken, which says what went wrong, returns "". It is asked again at the end of the run, behind a
// sentinel event, because a backlog can hide what is still to come. It must not end the trial.
func (s *Sender) Holds(g gomega.Gomega, expected string, broken func() string) {
	s.claim(g, senderClaim{trial: s.Trial, expected: expected, broken: broken})
}

// HoldsAlone is Holds for what a crowded machine can also cause, such as a resend by a sender that timed out before it read
// the answer. Whenever that is found, the scenario runs again alone before it fails.
func (s *Sender) HoldsAlone(g gomega.Gomega, expected string, broken func() string) {
	s.claim(g, senderClaim{trial: s.Trial, expected: expected, broken: broken, timed: true})
}

func (s *Sender) claim(g gomega.Gomega, claim senderClaim) {
	claim.assert(g)
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	s.claims, s.r.claims = append(s.claims, claim), append(s.r.claims, claim)
}

// finish keeps the evidence, and leaves nothing hanging or failing that could disturb a later scenario.
func (s *Sender) finish(ctx context.Context) {
	var endpoints []*Endpoint
	var batched, overrun bool
	s.r.look(func() {
		endpoints, batched, overrun = slices.Clone(s.endpoints), s.batched, s.r.overrun.After(s.began)
		for _, e := range endpoints {
			e.retired = true
		}
	})
	s.keepEvidence(endpoints)
	if overrun {
		s.void("conform had no room for all that the sender sent at once, and refused some of it; use smaller events, or a lower --concurrency")
	} else if batched && !s.alone {
		s.void("its events were batched with another scenario's, and the run ended before it could run again alone")
	}
	for _, e := range endpoints {
		for _, attempt := range e.Attempts() {
			if !attempt.HasEnded() {
				s.r.net.drop(attempt.Conn.Remote)
			}
		}
		if s.r.removesEarly() {
			_ = e.remove(ctx) // tried again, and reported, at the end of the run
		}
	}
}
