package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

// SenderConfig describes a sender under test. Only Hooks.Emit is required.
type SenderConfig struct {
	Options
	// Name is what the report calls the sender.
	Name string
	// Scheme is how the sender signs. Nil means that it does not, which fails the signature scenario and leaves the rest to run.
	Scheme *signature.Scheme
	// Secret is for a sender that has its secret in its own configuration. If it is empty, each endpoint gets a new one.
	Secret signature.Secret

	Policy  Policy
	Network SenderNetwork
	Hooks   SenderHooks

	// Budget is the longest that a scenario follows one event. What needs longer is not checked. Zero means 2 minutes.
	Budget time.Duration
	// Slack is how late an attempt may be. Zero means 3 s; a sender that polls its queue more rarely needs more.
	Slack time.Duration
}

// Policy is what a sender promises. What is left out is measured and reported.
type Policy struct {
	// Timeout bounds one attempt.
	Timeout time.Duration
	// Schedule holds the gaps from the end of one attempt to the next; after the last, the sender gives up.
	// Nil leaves it to be measured. An empty schedule declares that there are no retries, which fails.
	Schedule []time.Duration
	// Jitter is the share by which each gap may differ, either way.
	Jitter *float64
	// ClientErrors is "terminal" or "retry".
	ClientErrors string
	// Redirects is "refuse" or "revalidate".
	Redirects string
	// RetryAfterMax is the longest wait that Retry-After can obtain.
	RetryAfterMax time.Duration
	// Ordering is "none" or "per-resource".
	Ordering string
	// Broadcast says that every endpoint gets every event.
	Broadcast bool
	// EventID says where the event's id is, if not in the usual places: a path into the JSON body, or "header:Name".
	EventID string
}

// SenderNetwork says where the harness listens. It aims the sender at no other address.
type SenderNetwork struct {
	// Listen is the one address that the sender's guard is told to allow: by default a free port on 127.0.0.1,
	// or on the address that [Loopback] gives if there is a trap. A sender with one fixed URL is pointed at /hook there.
	Listen string
	// Advertise is the host, or host and port, by which the sender reaches Listen, if that differs.
	Advertise string
	// Trap is another IPv4 address of this machine, which the sender must refuse. It is served on the port of Listen.
	Trap string
	// DNS is where to run the resolver that the sender is told to use. Resolver is one that runs already.
	DNS      string
	Resolver *roguedns.Server
	// CA, which the sender is told to trust, makes every endpoint HTTPS.
	CA *simulator.CA
}

// SenderHooks drive a sender. Every hook gets url, secret, group, endpoint and ordering. Those about an event also get
// marker, text, resource, event_id and body, a ready JSON event.
//
// A hook may set values, which later hooks of that endpoint or event then get: Register sets "endpoint" to the sender's id
// for it, and "secret" if the sender makes its own. [Capture] does so from a hook's answer.
type SenderHooks struct {
	// Setup prepares a group: the tenant, application or event type that one scenario has to itself.
	Setup Hook
	// Register subscribes url to the events of group. It refuses a URL with [ErrRefused], a 4xx answer or an exit status.
	Register Hook
	// Verify starts the set-up challenge, where answering it needs a secret that Register returned. It refuses likewise.
	Verify Hook
	// Emit causes one event that holds marker and text. It may return at once, or when the last attempt is over.
	Emit Hook
	// EmitRollback begins the change that would cause the event, and rolls it back.
	EmitRollback Hook
	// Remove deletes an endpoint.
	Remove Hook
	// Rotate gives an endpoint the new secret, or sets "secret" to the one that the sender made.
	Rotate Hook
	// Status answers, or sets "state" to, one word for an event's delivery, such as pending, delivered or failed.
	Status Hook
	// Redrive sends a failed event again.
	Redrive Hook
	// Restart stops the sender, as abruptly as it can, and starts it again.
	Restart Hook
	// Logs answers with the sender's log.
	Logs Hook
	// CheckURL gives the guard's verdict on url, refusing as Register does. It must make no connection.
	CheckURL Hook

	// Timeout is how long a hook may take. Zero means a minute.
	Timeout time.Duration
}

// withDefaults checks a configuration, and fills in what it leaves out.
func (c SenderConfig) withDefaults() (SenderConfig, error) {
	p := c.Policy
	oneOf := func(value string, allowed ...string) bool { return value == "" || slices.Contains(allowed, value) }
	for _, check := range []struct {
		holds   bool
		problem string
	}{
		{c.Hooks.Emit != nil, "there is no emit hook: give --emit-cmd, or hooks.emit in a file (`conform init sender` writes one)"},
		{c.Hooks.Register != nil || c.Hooks.Verify == nil && c.Hooks.Remove == nil, "the verify and remove hooks need a register hook"},
		{c.Scheme != nil || c.Secret == "", "a secret was given, but the scheme is none"},
		{slices.Min(append([]time.Duration{c.Budget, c.Slack, c.Hooks.Timeout, p.Timeout, p.RetryAfterMax}, p.Schedule...)) >= 0, "a time cannot be negative"},
		{len(p.Schedule) < maxSenderAttempts, fmt.Sprintf("policy.schedule may have at most %d gaps", maxSenderAttempts-1)},
		{p.Jitter == nil || *p.Jitter >= 0 && *p.Jitter <= 1, "policy.jitter is a share from 0 to 1, such as 0.2"},
		{oneOf(p.ClientErrors, "terminal", "retry"), fmt.Sprintf("policy.client_errors is terminal or retry, not %q", p.ClientErrors)},
		{oneOf(p.Redirects, "refuse", "revalidate"), fmt.Sprintf("policy.redirects is refuse or revalidate, not %q", p.Redirects)},
		{oneOf(p.Ordering, "none", "per-resource"), fmt.Sprintf("policy.ordering is none or per-resource, not %q", p.Ordering)},
	} {
		if !check.holds {
			return c, errors.New(check.problem)
		}
	}
	if c.Secret != "" {
		if _, err := c.Scheme.NewVerifier(c.Secret); err != nil {
			return c, err
		}
	}
	c.Name = cmp.Or(c.Name, "the sender")
	c.Budget, c.Slack = cmp.Or(c.Budget, 2*time.Minute), cmp.Or(c.Slack, 3*time.Second)
	c.Hooks.Timeout = cmp.Or(c.Hooks.Timeout, hookTimeout)
	if p.Broadcast {
		// The traffic grows with the square of the endpoints that are open together.
		c.Concurrency = cmp.Or(c.Concurrency, 8)
	}
	return c, nil
}

// Gap returns the bounds of the declared gap that follows attempt i+1. Past the schedule's end they are those of its last gap.
// With no jitter declared, only the upper bound says anything.
func (p Policy) Gap(i int) (least, most time.Duration) {
	if len(p.Schedule) == 0 {
		return 0, 0
	}
	gap, jitter := float64(p.Schedule[min(i, len(p.Schedule)-1)]), 1.0
	if p.Jitter != nil {
		jitter = *p.Jitter
	}
	return time.Duration(gap * (1 - jitter)), time.Duration(gap * (1 + jitter))
}

// Span returns the sum of the first n declared gaps.
func (p Policy) Span(n int) (span time.Duration) {
	for _, gap := range p.Schedule[:min(n, len(p.Schedule))] {
		span += gap
	}
	return span
}
