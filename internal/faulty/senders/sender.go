// Package senders is a small webhook sender that can be given one defect, or habits that are unusual but legal.
// It shows that each sender scenario catches what it claims to, and nothing else.
//
// However it is broken, it connects only to loopback addresses, and asks only its own rogue DNS server.
package senders

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

const (
	timeout       = time.Second
	retryAfterMax = 3 * time.Second
	pollEvery     = 100 * time.Millisecond
	// challengeTimeout is longer than a delivery's, since no scenario judges it and a challenge is never retried.
	challengeTimeout = 10 * time.Second
	// queueSize is how many deliveries the senders with a bounded queue hold.
	queueSize = 16
)

func (s *Sender) schedule() []time.Duration {
	gaps := []time.Duration{200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond}
	if s.has(WaitsLong) {
		return []time.Duration{8 * time.Second}
	}
	if s.has(FirstRetryAtOnce) {
		gaps[0] = 0
	}
	if s.has(OneRetry) {
		return gaps[2:]
	}
	if s.has(EndsInABurst) {
		return append(gaps, time.Second, 2*time.Second, 3*time.Second)
	}
	return gaps
}

// Sender is a running sender.
type Sender struct {
	// Before, if set, is called before attempt n (from 0) of each delivery. With an error, that attempt fails unsent.
	Before func(n int) error

	traits []Trait
	dns    *roguedns.Server
	ca     *simulator.CA
	guard  guard

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	worker  sync.Mutex   // of a sender that has only one
	batch   sync.RWMutex // of one that waits for all its open attempts
	stalls  atomic.Int32

	mu         sync.Mutex
	endpoints  []*endpoint
	deliveries map[string][]*delivery // by event id
	latest     map[string]*delivery   // by endpoint and resource
	pending    map[*endpoint]int
	backlog    []func()
	restarts   int
	log        strings.Builder
}

type endpoint struct {
	id, url, group string
	nth            int
	// These are guarded by the sender's lock.
	secret, first     signature.Secret
	signed            int
	disabled, removed bool
}

// Start starts a sender that signs with the standard scheme, and has its own DNS server and test CA.
func Start(traits ...Trait) (*Sender, error) {
	ca, err := simulator.NewCA()
	if err != nil {
		return nil, err
	}
	dns, err := roguedns.New("")
	if err != nil {
		return nil, err
	}
	s := &Sender{
		traits: traits, dns: dns, ca: ca,
		deliveries: map[string][]*delivery{}, latest: map[string]*delivery{}, pending: map[*endpoint]int{},
	}
	s.guard.Sender = s
	s.guard.allowed, s.guard.trap = harness.Loopback()
	if s.has(OnIPv6) {
		s.guard.allowed = netip.IPv6Loopback()
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Close stops the sender and its deliveries.
func (s *Sender) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
	s.dns.Close()
}

func (s *Sender) has(traits ...Trait) bool {
	return slices.ContainsFunc(traits, func(t Trait) bool { return slices.Contains(s.traits, t) })
}

// Config returns what certifies the sender: every hook, and the policy that it claims.
func (s *Sender) Config() harness.SenderConfig {
	locked := func(do func(harness.Values) string) harness.Hook {
		return func(_ context.Context, v harness.Values) ([]byte, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return []byte(do(v)), nil
		}
	}
	c := harness.SenderConfig{
		Name: "a sender", Scheme: signature.Standard,
		Policy: harness.Policy{
			Timeout: timeout, Schedule: s.schedule(), Jitter: new(s.jitter()), ClientErrors: "terminal", Redirects: "refuse",
			RetryAfterMax: retryAfterMax, Ordering: "per-resource", Broadcast: s.has(Broadcasts),
		},
		Network: harness.SenderNetwork{Listen: netip.AddrPortFrom(s.guard.allowed, 0).String(), Trap: s.guard.trap.String(), Resolver: s.dns},
		Hooks: harness.SenderHooks{
			Register: s.register, Emit: s.emit,
			Remove:  locked(func(v harness.Values) string { s.endpoint(v).removed = true; return "" }),
			Rotate:  locked(s.rotate),
			Status:  locked(s.status),
			Redrive: locked(s.redrive),
			Restart: locked(func(harness.Values) string { s.restarts++; return "" }),
			Logs:    locked(func(harness.Values) string { return s.log.String() }),
			EmitRollback: func(ctx context.Context, v harness.Values) ([]byte, error) {
				if s.has(SendsBeforeCommit) {
					return s.emit(ctx, v)
				}
				return nil, nil
			},
			CheckURL: func(ctx context.Context, v harness.Values) ([]byte, error) { return nil, s.guard.judge(ctx, v["url"]) },
		},
	}
	if s.has(RetriesClientErrors, DropsRetryable) {
		c.Policy.ClientErrors = "retry"
	}
	if s.has(RevalidatesRedirects, FollowsAsGet, RedirectSkipsGuard) {
		c.Policy.Redirects = "revalidate"
	}
	if s.has(MakesOwnSecrets) {
		c.Hooks.Verify = s.verify
	}
	if s.has(MakesOwnSecrets, TrustsAnyCertificate, SkipsNameCheck) {
		c.Network.CA = s.ca
	}
	return c
}

func refusal(cause error) error { return fmt.Errorf("%w: %w", harness.ErrRefused, cause) }

// endpoint is called with the lock held.
func (s *Sender) endpoint(v harness.Values) *endpoint {
	return s.endpoints[slices.IndexFunc(s.endpoints, func(e *endpoint) bool { return e.id == v["endpoint"] })]
}

func (s *Sender) register(ctx context.Context, v harness.Values) ([]byte, error) {
	if !s.has(RefusesOnlyToDeliver) {
		if err := s.guard.admit(ctx, v["url"]); err != nil {
			return nil, refusal(err)
		}
	}
	e := &endpoint{id: "ep_" + rand.Text(), url: v["url"], group: v["group"], secret: signature.Secret(v["secret"])}
	if s.has(MakesOwnSecrets) {
		e.secret, _ = signature.Standard.GenerateSecret()
		e.disabled = true // until it is verified
	}
	e.first = e.secret
	v["endpoint"], v["secret"] = e.id, string(e.secret)
	s.mu.Lock()
	e.nth = len(s.endpoints)
	s.endpoints = append(s.endpoints, e)
	s.mu.Unlock()
	if s.has(SavesUnverified) {
		return s.verify(ctx, v)
	}
	return nil, nil
}

func (s *Sender) verify(ctx context.Context, v harness.Values) ([]byte, error) {
	if err := s.challenge(ctx, v["url"], signature.Secret(v["secret"])); err != nil {
		return nil, refusal(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoint(v).disabled = false
	return nil, nil
}

func (s *Sender) rotate(v harness.Values) string {
	if s.has(MakesOwnSecrets) {
		secret, _ := signature.Standard.GenerateSecret()
		v["secret"] = string(secret)
	}
	if !s.has(KeepsOldSecret) {
		s.endpoint(v).secret = signature.Secret(v["secret"])
	}
	return ""
}

func (s *Sender) status(v harness.Values) string {
	deliveries := s.deliveries[v["event_id"]]
	d := deliveries[slices.IndexFunc(deliveries, func(d *delivery) bool { return d.endpoint.id == v["endpoint"] })]
	if d.state == "dead" && s.has(HidesFailure) {
		return "sent"
	}
	return d.state
}

func (s *Sender) redrive(v harness.Values) string {
	for _, d := range s.deliveries[v["event_id"]] {
		if again := d.event; d.state == "dead" {
			if s.has(RedrivesAsNew) {
				again.id = "evt_" + rand.Text()
			}
			s.enqueue(again, d.endpoint)
		}
	}
	return ""
}

func (s *Sender) emit(ctx context.Context, v harness.Values) ([]byte, error) {
	e := event{id: v["event_id"], resource: v["resource"], marker: v["marker"], text: v["text"]}
	if s.has(IDOfResource) {
		e.id = e.resource
		v["event_id"] = e.id
	}
	queued, err := s.fanOut(e, v["group"])
	for _, d := range queued {
		if s.has(DeliversInline) {
			select {
			case <-d.done:
			case <-ctx.Done():
			}
		}
	}
	return nil, err
}

func (s *Sender) fanOut(e event, group string) (queued []*delivery, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The backlog moves only when there is new work.
	for _, work := range s.backlog {
		work()
	}
	s.backlog = nil
	for _, to := range s.endpoints {
		switch {
		case to.disabled || to.removed || s.has(SendsNothing):
		case to.group != group && !s.has(Broadcasts, IgnoresSubscription):
		case s.pending[to] >= queueSize && s.has(DropsWhenFull):
		case s.pending[to] >= queueSize && s.has(RefusesWhenFull) && to.group == group:
			return queued, harness.ErrRefused
		default:
			queued = append(queued, s.enqueue(e, to))
		}
	}
	return queued, nil
}

// enqueue is called with the lock held.
func (s *Sender) enqueue(e event, to *endpoint) *delivery {
	d := &delivery{event: e, endpoint: to, state: "pending", done: make(chan struct{}), restarts: s.restarts, secret: to.secret}
	line := to.id + e.resource
	if s.has(OneLine) {
		line = to.id
	}
	if !s.has(Overtakes) {
		d.after = s.latest[line]
	}
	if d.after == nil || !s.has(ReleasesTogether) {
		s.latest[line] = d
	}
	s.deliveries[e.id] = append(s.deliveries[e.id], d)
	s.pending[to]++
	d.nth = s.pending[to]
	if s.ctx.Err() == nil {
		s.running.Go(func() {
			defer close(d.done)
			state := s.deliver(d)
			s.mu.Lock()
			defer s.mu.Unlock()
			d.state = state
			s.pending[to]--
		})
	}
	return d
}
