package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/webhook-conform/conform/reference/signature"
)

const (
	maxEndpoints = 100_000
	maxPath      = 1000 // bytes, of an endpoint's own
)

var endpointName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// EndpointConfig describes an endpoint. The zero EndpointConfig answers 200 at a new path.
type EndpointConfig struct {
	// Name is letters, digits, dots, dashes and underscores. One is made up if it is empty.
	Name string
	// Path is served, with everything below it; "/e/" + Name if empty. "/" takes whatever nothing else does.
	Path string

	Script Script
	// Respond, in place of Script, picks the step for each request; to pick a script, return script.At(r.Attempt).
	// The request is already in the journal. Respond may block until ctx is done, which is when the peer hangs up.
	Respond func(ctx context.Context, r *Request) Step
	// Key says which event a request belongs to. If it is nil or returns "", that is the event's id, or else the body's hash.
	Key func(r *Request) string

	// Scheme finds each event's id and knows its set-up challenge. With Secrets, each request gets a signature verdict.
	// If it is nil, the simulator's scheme serves, and also its secrets unless some are given here.
	Scheme  *signature.Scheme
	Secrets []signature.Secret
	// IgnoreChallenges plays the script to set-up challenges, so that they go unanswered.
	IgnoreChallenges bool
	// Disconnect closes the connection after each answer.
	Disconnect bool
}

// An Endpoint is a path with a script. Its methods may be called at any time, from any goroutine.
type Endpoint struct {
	Name string
	Path string
	URL  string // on the simulator's first port; Path works on every port

	sim   *Simulator
	state atomic.Pointer[endpointState]
}

type endpointState struct {
	EndpointConfig
	signing *signing
	script  uint64 // changes with the script, which starts every event again
}

// Handle makes an endpoint. It replaces one of the same name.
func (s *Simulator) Handle(config EndpointConfig) (*Endpoint, error) {
	signing, err := s.signingFor(config.Scheme, config.Secrets)
	if err != nil {
		return nil, err
	}
	config.Secrets = nil
	id := s.lastID.Add(1)
	s.routes.Lock()
	defer s.routes.Unlock()
	for n := id; config.Name == ""; n++ {
		if name := fmt.Sprint("endpoint-", n); s.byName[name] == nil {
			config.Name = name
		}
	}
	config.Path, config.Script = cmp.Or(config.Path, "/e/"+config.Name), slices.Clone(config.Script)
	route, old := strings.TrimRight(config.Path, "/"), s.byName[config.Name]
	switch other := s.byPath[route]; {
	case !endpointName.MatchString(config.Name):
		return nil, fmt.Errorf("the name %.120q is not 1 to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit", config.Name)
	case config.Path[0] != '/' || strings.ContainsAny(config.Path, "?#") || strings.HasPrefix(route+"/", "/s/"):
		return nil, fmt.Errorf("the path %.120q must start with /, have no query, and lie outside /s/", config.Path)
	case len(config.Path) > maxPath:
		return nil, fmt.Errorf("the path %.120q is over the limit of %d bytes", config.Path, maxPath)
	case other != nil && other != old:
		return nil, fmt.Errorf("the endpoint %s already has the path %.120q", other.Name, config.Path)
	case config.Respond != nil && config.Script != nil:
		return nil, errors.New("an endpoint has either a script or a Respond function")
	case old == nil && len(s.byName) >= maxEndpoints:
		return nil, fmt.Errorf("there are %d endpoints already, which is the limit", maxEndpoints)
	}
	if err := config.Script.check(); err != nil {
		return nil, err
	}
	if old != nil {
		delete(s.byPath, strings.TrimRight(old.Path, "/"))
	}
	e := &Endpoint{Name: config.Name, Path: config.Path, URL: s.URL + (&url.URL{Path: config.Path}).EscapedPath(), sim: s}
	e.state.Store(&endpointState{config, signing, id})
	s.byName[e.Name], s.byPath[route] = e, e
	return e, nil
}

// Lookup returns the endpoint of that name, or nil.
func (s *Simulator) Lookup(name string) *Endpoint {
	s.routes.RLock()
	defer s.routes.RUnlock()
	return s.byName[name]
}

// Endpoints returns the endpoints, by name.
func (s *Simulator) Endpoints() []*Endpoint {
	s.routes.RLock()
	defer s.routes.RUnlock()
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *Endpoint) int { return strings.Compare(a.Name, b.Name) })
}

// route returns what serves a path, or nil.
func (s *Simulator) route(path string) *endpointState {
	s.routes.RLock()
	defer s.routes.RUnlock()
	for path = path[:min(len(path), maxPath+1)]; ; { // or a long path of many segments would take quadratic time
		if e := s.byPath[path]; e != nil {
			return e.state.Load()
		}
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 {
			return nil
		}
		path = path[:slash]
	}
}

// Remove makes the endpoint's path unknown again.
func (e *Endpoint) Remove() {
	e.sim.routes.Lock()
	defer e.sim.routes.Unlock()
	if e.sim.byName[e.Name] == e {
		delete(e.sim.byName, e.Name)
		delete(e.sim.byPath, strings.TrimRight(e.Path, "/"))
	}
}

// Config returns the endpoint's present settings, without its secrets.
func (e *Endpoint) Config() EndpointConfig { return e.state.Load().EndpointConfig }

// SetScript replaces the script or Respond function. Every event starts again from attempt 1.
func (e *Endpoint) SetScript(script Script) error {
	if err := script.check(); err != nil {
		return err
	}
	e.change(func(state *endpointState) {
		state.Script, state.Respond, state.script = slices.Clone(script), nil, e.sim.lastID.Add(1)
	})
	return nil
}

// SetSecrets changes the scheme and secrets for the requests to come. A nil scheme means the simulator's.
func (e *Endpoint) SetSecrets(scheme *signature.Scheme, secrets ...signature.Secret) error {
	signing, err := e.sim.signingFor(scheme, secrets)
	if err == nil {
		e.change(func(state *endpointState) { state.Scheme, state.signing = scheme, signing })
	}
	return err
}

func (s *Simulator) signingFor(scheme *signature.Scheme, secrets []signature.Secret) (*signing, error) {
	if len(secrets) > 0 {
		scheme = cmp.Or(scheme, s.config.Scheme)
	}
	return newSigning(scheme, secrets)
}

func (e *Endpoint) change(change func(*endpointState)) {
	e.sim.routes.Lock()
	defer e.sim.routes.Unlock()
	state := *e.state.Load()
	change(&state)
	e.state.Store(&state)
}

// Match reports whether a record is an attempt at this endpoint. It suits the journal's methods.
func (e *Endpoint) Match(r *Request) bool {
	return r.Endpoint == e.Name && r.IsAttempt() && !r.Restored
}

// Requests returns the attempts so far, oldest first.
func (e *Endpoint) Requests() []Request { return e.sim.Journal.Requests(e.Match) }

// Wait returns the attempts as soon as there are at least n, and fails the test if Config.WaitTimeout passes first.
func (e *Endpoint) Wait(t testing.TB, n int) []Request {
	t.Helper()
	timeout := cmp.Or(e.sim.config.WaitTimeout, defaultWaitTimeout)
	ctx, cancel := context.WithTimeoutCause(t.Context(), timeout, fmt.Errorf("no more came within %s", timeout))
	defer cancel()
	attempts, err := e.sim.Journal.Wait(ctx, n, e.Match)
	if err != nil {
		t.Fatalf("waiting at %s: %v", e.URL, err)
	}
	return attempts
}
