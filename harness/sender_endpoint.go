package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// Endpoint is a subscriber that a scenario plays. Its fields may be changed until it is registered.
type Endpoint struct {
	// Label tells a reader which endpoint of the scenario this is.
	Label string
	// URL is what the sender is given, and Host is the name or address in it.
	URL, Host string
	// Answer, if set, chooses each answer in place of the script. It is called from any goroutine.
	Answer func(attempt *simulator.Request) simulator.Step
	// Asks is the wait that its answers ask for, by which a retry may come later than the schedule says.
	Asks time.Duration
	// KeepAlive leaves the connection open after an answer.
	KeepAlive bool
	// FailsChallenge gives a wrong answer to a set-up challenge.
	FailsChallenge bool

	s      *Sender
	site   senderSite
	token  string
	serial int
	script simulator.Script
	served *simulator.Endpoint
	// sibling is the endpoint whose group this one shares.
	sibling *Endpoint

	// These are guarded by the run's lock.
	group      string
	values     Values
	secrets    []signature.Secret // the newest first
	registered bool
	retired    bool
	events     []*Emitted
	attempts   map[string][]simulator.Request // by marker
	strays     []simulator.Request
	foreign    string
}

// Register makes an endpoint that plays a script to each event, and gives it to the sender.
func (s *Sender) Register(ctx context.Context, script string) *Endpoint {
	return s.NewEndpoint(script).Register(ctx)
}

// NewEndpoint makes an endpoint with its own group, secret and, where there is a resolver, host name.
// The sender does not know of it yet.
func (s *Sender) NewEndpoint(script string) *Endpoint {
	r := s.r
	steps, err := simulator.ParseScript(script)
	s.Abort(err)
	e := &Endpoint{
		s: s, site: s.site, token: senderName("cfe", 16), group: senderName("cfg", 16), script: steps,
		attempts: map[string][]simulator.Request{},
	}
	e.values = Values{"endpoint": e.token, "ordering": cmp.Or(r.Policy.Ordering, "none"), "secret": ""}
	if e.Host = r.net.host; r.net.dns != nil && !r.calibration.FixedURL {
		e.Host = e.token + senderZone
		s.Abort(r.net.dns.SetAddrs(e.Host, r.net.allowed))
	}
	e.URL = e.URLAt(e.Host)
	r.mu.Lock()
	e.serial, r.endpoints[e.token], s.endpoints = len(r.endpoints), e, append(s.endpoints, e)
	configured := r.configured
	r.mu.Unlock()
	e.serve()
	for _, secret := range slices.Backward(configured) {
		e.useSecret(secret)
	}
	if configured == nil {
		e.NewSecret()
	}
	return e
}

func (e *Endpoint) serve() {
	r := e.s.r
	var err error
	e.served, err = r.net.sim.Handle(simulator.EndpointConfig{
		Name: e.token, Respond: r.respond, Key: r.key, Scheme: r.Scheme, Secrets: e.Secrets(),
		IgnoreChallenges: e.FailsChallenge, Disconnect: !e.KeepAlive,
	})
	e.s.Abort(err)
}

// URLAt returns the endpoint's URL with another host.
func (e *Endpoint) URLAt(host string) string {
	scheme := "http://"
	if e.s.r.Network.CA != nil {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, e.site.number) + "/e/" + e.token
}

func (e *Endpoint) answer(attempt *simulator.Request) simulator.Step {
	if e.Answer != nil {
		return e.Answer(attempt)
	}
	return e.script.At(attempt.Attempt)
}

// NewSecret gives the endpoint a secret of its own, in place of a configured one.
func (e *Endpoint) NewSecret() {
	if scheme := e.s.r.Scheme; scheme != nil {
		secret, _ := scheme.GenerateSecret()
		e.s.r.look(func() { e.secrets = nil })
		e.useSecret(secret)
	}
}

// useSecret makes a secret the current one. Those before it still verify, as they would during a rotation.
func (e *Endpoint) useSecret(secret signature.Secret) {
	r := e.s.r
	if r.Scheme == nil || slices.Contains(e.Secrets(), secret) {
		return
	}
	r.hide(secret)
	r.look(func() {
		e.secrets, e.values["secret"] = append([]signature.Secret{secret}, e.secrets...), string(secret)
	})
	if err := e.served.SetSecrets(r.Scheme, e.Secrets()...); err != nil {
		e.s.Abort(fmt.Errorf("the secret that a hook returned does not suit the scheme %s: %w", r.Scheme, err))
	}
}

// Secrets returns the secrets that the endpoint has had, the current one first.
func (e *Endpoint) Secrets() []signature.Secret {
	e.s.r.mu.Lock()
	defer e.s.r.mu.Unlock()
	return e.secrets
}

// Join subscribes the endpoint to the events of another, in place of its own.
func (e *Endpoint) Join(sibling *Endpoint) {
	e.s.r.look(func() {
		own := e.values
		e.group, e.sibling, e.values = sibling.group, sibling, maps.Clone(sibling.values)
		maps.Copy(e.values, own)
	})
}

func (e *Endpoint) hookValues() Values {
	e.s.r.mu.Lock()
	defer e.s.r.mu.Unlock()
	values := maps.Clone(e.values)
	values["url"], values["group"] = e.URL, e.group
	return values
}

// call runs a hook about the endpoint, and keeps what it set.
func (e *Endpoint) call(ctx context.Context, name string, hook Hook, values Values) error {
	if _, err := e.s.r.call(ctx, name, hook, values); err != nil {
		return err
	}
	e.s.r.look(func() { e.values, e.registered = values, e.registered || name == "register" })
	e.useSecret(signature.Secret(values["secret"]))
	return nil
}

func (e *Endpoint) register(ctx context.Context) error {
	hooks := e.s.r.Hooks
	e.serve()
	if e.sibling == nil {
		// A set-up that fails has not refused the URL.
		e.s.Abort(e.call(ctx, "setup", hooks.Setup, e.hookValues()))
	}
	if err := e.call(ctx, "register", hooks.Register, e.hookValues()); err != nil {
		return err
	}
	return e.call(ctx, "verify", hooks.Verify, e.hookValues())
}

// Register gives the endpoint to the sender, and ends the trial if the sender will not have it.
func (e *Endpoint) Register(ctx context.Context) *Endpoint {
	err := e.register(ctx)
	if err != nil && e.s.r.stuck("register") == nil {
		e.s.RetryAlone() // a challenge can time out behind the hanging endpoints of other scenarios
	}
	e.s.Abort(err)
	return e
}

// Offer gives the endpoint to a sender that may refuse it, and reports whether it was accepted.
func (e *Endpoint) Offer(ctx context.Context) bool {
	err := e.register(ctx)
	if !senderRefused(err) {
		e.s.Abort(err)
	}
	return err == nil
}

// Rotate has the sender change the endpoint's secret.
func (e *Endpoint) Rotate(ctx context.Context) {
	before := e.Secrets()
	secret, _ := e.s.r.Scheme.GenerateSecret()
	e.useSecret(secret) // a challenge may come before the hook returns
	values := e.hookValues()
	e.s.Abort(e.call(ctx, "rotate", e.s.r.Hooks.Rotate, values))
	if slices.Contains(before, signature.Secret(values["secret"])) {
		e.s.Abort(senderHookError("rotate", fmt.Errorf("it returned a secret that %s had before", values["endpoint"])))
	}
	if r, secrets := e.s.r, e.Secrets(); r.calibration.FixedURL {
		r.look(func() { r.configured = secrets })
		e.s.Abort(r.fixedURL.SetSecrets(r.Scheme, secrets...))
	}
}

// Remove has the sender delete the endpoint.
func (e *Endpoint) Remove(ctx context.Context) { e.s.Abort(e.remove(ctx)) }

func (e *Endpoint) remove(ctx context.Context) error {
	r, registered := e.s.r, false
	if r.look(func() { registered = e.registered }); !registered {
		return nil
	}
	_, err := r.call(ctx, "remove", r.Hooks.Remove, e.hookValues())
	r.look(func() { e.registered = err != nil })
	return err
}

// Attempts returns the attempts of all the endpoint's events, oldest first.
func (e *Endpoint) Attempts() (attempts []simulator.Request) {
	e.s.r.look(func() { attempts = slices.Concat(slices.Collect(maps.Values(e.attempts))...) })
	slices.SortFunc(attempts, func(a, b simulator.Request) int { return cmp.Compare(a.Seq, b.Seq) })
	return attempts
}

// failedSince reports whether an attempt that came after a time got no 2xx.
func (e *Endpoint) failedSince(t time.Time) bool {
	return slices.ContainsFunc(e.Attempts(), func(r simulator.Request) bool { return r.Arrived.After(t) && r.Status/100 != 2 })
}

// AttemptsOf returns the attempts of one event at this endpoint.
func (e *Endpoint) AttemptsOf(event *Emitted) (attempts []simulator.Request) {
	e.s.r.look(func() { attempts = slices.Clone(e.attempts[event.Marker]) })
	return attempts
}

// Strays returns the other requests that came: challenges, and those with another group's marker or none.
func (e *Endpoint) Strays() (strays []simulator.Request) {
	e.s.r.look(func() { strays = slices.Clone(e.strays) })
	return strays
}

// Foreign returns the marker of an event that came here though it was meant for another group, or "".
func (e *Endpoint) Foreign() (marker string) {
	e.s.r.look(func() {
		if e.registered {
			marker = e.foreign
		}
	})
	return marker
}

// Port returns the port that serves the endpoint, which can be made to refuse connections.
func (e *Endpoint) Port() *simulator.Port { return e.site.port }

// Present chooses the certificate for the endpoint's host, which other endpoints may share.
func (e *Endpoint) Present(kind simulator.Certificate) {
	e.s.Abort(e.s.r.net.sim.SetCertificate(e.Host, kind))
}
