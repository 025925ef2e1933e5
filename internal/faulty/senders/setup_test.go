package senders_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/faulty/senders"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
)

// fixPort gives the harness one port, as a firewall would, so that all scenarios share a trap.
func fixPort(t *testing.T, c *harness.SenderConfig) {
	c.Network.Listen = strings.TrimSuffix(c.Network.Listen, "0") + testenv.Port(t)
}

// fixURL makes the sender one that has its URL and secret in its own configuration.
func fixURL(t *testing.T, c *harness.SenderConfig) {
	fixPort(t, c)
	c.Secret, _ = signature.Standard.GenerateSecret()
	hooks := c.Hooks
	if _, err := hooks.Register(t.Context(), harness.Values{"url": "http://" + c.Network.Listen + "/hook", "secret": string(c.Secret), "group": "all"}); err != nil {
		t.Fatal(err)
	}
	c.Hooks = harness.SenderHooks{Emit: func(ctx context.Context, v harness.Values) ([]byte, error) {
		v["group"] = "all"
		return hooks.Emit(ctx, v)
	}}
}

// fixURLAndRotate is fixURL for a sender whose one secret can be changed.
func fixURLAndRotate(t *testing.T, c *harness.SenderConfig) {
	var id string
	hooks := c.Hooks
	c.Hooks.Register = func(ctx context.Context, v harness.Values) ([]byte, error) {
		defer func() { id = v["endpoint"] }()
		return hooks.Register(ctx, v)
	}
	fixURL(t, c)
	c.Hooks.Rotate = func(ctx context.Context, v harness.Values) ([]byte, error) {
		return hooks.Rotate(ctx, harness.Values{"endpoint": id, "secret": v["secret"]})
	}
}

// emitOnly makes the sender one that is given its URL with each event.
func emitOnly(_ *testing.T, c *harness.SenderConfig) {
	hooks := c.Hooks
	c.Hooks = harness.SenderHooks{Emit: func(ctx context.Context, v harness.Values) ([]byte, error) {
		v["group"] = v["marker"]
		if _, err := hooks.Register(ctx, v); err != nil {
			return nil, err
		}
		return hooks.Emit(ctx, v)
	}}
}

func undeclared(_ *testing.T, c *harness.SenderConfig) { c.Policy = harness.Policy{} }

func noJitterDeclared(_ *testing.T, c *harness.SenderConfig) { c.Policy.Jitter = nil }

func inAHurry(_ *testing.T, c *harness.SenderConfig) { c.Budget = 2 * time.Second }

// queuedOnce makes the first hook after calibration take half of the budget, as it may behind those of other scenarios.
func queuedOnce(_ *testing.T, c *harness.SenderConfig) {
	c.Budget = 10 * time.Second
	var calls atomic.Int32
	register := c.Hooks.Register
	c.Hooks.Register = func(ctx context.Context, v harness.Values) ([]byte, error) {
		if calls.Add(1) == 2 {
			time.Sleep(5 * time.Second)
		}
		return register(ctx, v)
	}
}

func long(t *testing.T, _ *harness.SenderConfig) {
	if !testenv.Long() {
		t.Skip("it takes a minute: set CONFORM_TEST_LONG")
	}
}

func stillPending(_ *testing.T, c *harness.SenderConfig) {
	c.Hooks.Status = func(context.Context, harness.Values) ([]byte, error) { return []byte("pending"), nil }
}

func TestWaysToDriveASender(t *testing.T) {
	t.Parallel()
	type outcomes = map[string]harness.Outcome
	type change = func(*testing.T, *harness.SenderConfig)
	const pass, warn, fail, na, unchecked = harness.Pass, harness.Warn, harness.Fail, harness.NotApplicable, harness.NotChecked
	hours := func(_ *testing.T, c *harness.SenderConfig) {
		c.Policy.Schedule = []time.Duration{200 * time.Millisecond, time.Hour}
	}
	tests := overlap{t: t}
	defer tests.running.Wait()
	for name, c := range map[string]struct {
		traits  []senders.Trait
		changes []change
		want    outcomes
	}{
		"fixed URL, switched off by its 410": {nil, []change{fixURL}, outcomes{
			"request.signature": pass, "retry.status.503": pass, "retry.network.refused": pass, "gone.stops": pass, "durability.burst": pass,
			"redirect.to-trap": pass, "redirect.status.302": pass, "destination.rebind": na, "request.own-secret": na, "gone.disables": na,
		}},
		"fixed URL, broken": {[]senders.Trait{senders.Retries410, senders.RedirectSkipsGuard, senders.DropsNetworkErrors}, []change{fixURL}, outcomes{
			"gone.stops": fail, "redirect.to-trap": fail, "retry.network.refused": fail,
		}},
		"emit alone, nothing declared": {[]senders.Trait{senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{
			"retry.backoff": pass, "retry.bounded": pass, "timeout.hang": pass, "gone.stops": pass, "destination.rebind": pass,
			"retry.client-error.400": na, "isolation.fan-out": na, "durability.restart": unchecked,
		}},
		"nothing declared, flat gaps": {[]senders.Trait{senders.FlatGaps, senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{"retry.backoff": fail}},
		"nothing declared, no end":    {[]senders.Trait{senders.HotLoop, senders.RetriesForEver}, []change{undeclared}, outcomes{"retry.bounded": fail, "retry.backoff": fail}},
		"no retries declared": {[]senders.Trait{senders.NeverRetries}, []change{func(_ *testing.T, c *harness.SenderConfig) { c.Policy.Schedule = []time.Duration{} }},
			outcomes{"retry.status.500": fail, "gone.stops": unchecked, "success.status.200": unchecked}},
		"a schedule of hours": {nil, []change{hours}, outcomes{"retry.status.500": pass, "retry.bounded": unchecked, "retry.backoff": unchecked, "retry.signed": pass}},
		"a first gap of an hour": {[]senders.Trait{senders.ResolvesTwice}, []change{func(_ *testing.T, c *harness.SenderConfig) { c.Policy.Schedule = []time.Duration{time.Hour} }},
			outcomes{"destination.rebind": fail, "retry.status.500": unchecked, "gone.stops": unchecked}},
		"a hang-up, and then no sign of life":          {nil, []change{dying}, outcomes{"timeout.hang": harness.Error}},
		"a slow emit command":                          {nil, []change{fixURL, slowEmit}, outcomes{"retry.network.refused": pass}},
		"an attempt that never connects":               {[]senders.Trait{senders.LosesAnAttempt}, nil, outcomes{"retry.backoff": pass, "retry.jitter": pass}},
		"jitter that bunches by chance":                {[]senders.Trait{senders.BunchesByChance}, nil, outcomes{"retry.jitter": pass}},
		"lockstep, but for an early gap":               {[]senders.Trait{senders.BunchesByChance, senders.Lockstep}, nil, outcomes{"retry.jitter": warn}},
		"a queue that is polled rarely":                {[]senders.Trait{senders.PollsRarely}, nil, outcomes{"retry.backoff": unchecked}},
		"polled rarely, and late at times":             {[]senders.Trait{senders.PollsRarely, senders.StallsFirstAttempts}, nil, outcomes{"retry.backoff": unchecked}},
		"a retry that is due much later":               {[]senders.Trait{senders.DeliversInline}, []change{emitOnly, undeclared, stillPending}, outcomes{"retry.bounded": unchecked, "durability.dead-letter": unchecked}},
		"a lease in place of a timeout":                {[]senders.Trait{senders.NoTimeout}, []change{leased}, outcomes{"timeout.hang": fail}},
		"a lease in place of a deadline on the body":   {[]senders.Trait{senders.TimeoutPerRead}, []change{leased}, outcomes{"timeout.drip-body.200": unchecked, "timeout.drip-body.500": unchecked}},
		"a timeout far beyond the declared one":        {[]senders.Trait{senders.TimesOutLate}, nil, outcomes{"timeout.hang": warn}},
		"the secret is copied into the job":            {[]senders.Trait{senders.KeepsSecretInJob}, nil, outcomes{"request.rotation": warn}},
		"a new id after a restart":                     {[]senders.Trait{senders.NewIDOnRestart}, nil, outcomes{"durability.restart": warn}},
		"a long schedule that ends in a burst":         {[]senders.Trait{senders.EndsInABurst}, nil, outcomes{"retry.backoff": fail}},
		"nothing declared, at once and then flat":      {[]senders.Trait{senders.AtOnceThenFlat, senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{"retry.backoff": fail}},
		"nothing declared, only the library resends":   {[]senders.Trait{senders.OnlyLibraryResends}, []change{undeclared}, outcomes{"retry.network.reset": fail}},
		"nothing declared, a lag and then flat":        {[]senders.Trait{senders.AtOnceThenFlat, senders.Lags, senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{"retry.backoff": unchecked}},
		"nothing declared, a lag and then growth":      {[]senders.Trait{senders.Lags, senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{"retry.backoff": pass}},
		"nothing declared, flat but for a stall":       {[]senders.Trait{senders.FlatGaps, senders.StallsNineRetries, senders.DeliversInline}, []change{emitOnly, undeclared}, outcomes{"retry.backoff": fail}},
		"nothing declared, resends that stall":         {[]senders.Trait{senders.OnlyLibraryResends, senders.StallsTwoResends}, []change{undeclared}, outcomes{"retry.network.reset": fail}},
		"one retry":                                    {[]senders.Trait{senders.OneRetry}, nil, outcomes{"retry.network.reset": pass, "retry.network.close": pass}},
		"one retry, and one more after a reset":        {[]senders.Trait{senders.OneRetry, senders.ExtraNetworkAttempt}, nil, outcomes{"retry.bounded-after.reset": fail}},
		"resends that stall":                           {[]senders.Trait{senders.ResendsAfterReset, senders.StallsTwoResends}, nil, outcomes{"retry.bounded-after.reset": pass}},
		"resends that may be retries":                  {[]senders.Trait{senders.ExtraNetworkAttempt}, []change{long, slowEmit}, outcomes{"retry.bounded-after.reset": unchecked}},
		"one retry, with full jitter":                  {[]senders.Trait{senders.OneRetry, senders.FullJitter}, nil, outcomes{"retry.network.reset": pass}},
		"no retry but the library's":                   {[]senders.Trait{senders.OneRetry, senders.NeverRetries, senders.OnlyLibraryResends}, nil, outcomes{"retry.network.reset": unchecked}},
		"at once, and one more after a reset":          {[]senders.Trait{senders.FirstRetryAtOnce, senders.ExtraNetworkAttempt}, []change{noJitterDeclared}, outcomes{"retry.bounded-after.reset": unchecked}},
		"at once, and the library resends too":         {[]senders.Trait{senders.FirstRetryAtOnce, senders.ResendsAfterReset}, nil, outcomes{"retry.bounded-after.reset": pass, "retry.backoff": pass}},
		"a wait declared, at once and then flat":       {[]senders.Trait{senders.AtOnceThenFlat}, []change{noJitterDeclared}, outcomes{"retry.backoff": fail}},
		"at once and then flat, but for a stall":       {[]senders.Trait{senders.AtOnceThenFlat, senders.StallsBriefly}, []change{noJitterDeclared}, outcomes{"retry.backoff": fail}},
		"growth, but no time to look again":            {nil, []change{noJitterDeclared, inAHurry}, outcomes{"retry.backoff": unchecked}},
		"growth, and the time lost in a queue":         {nil, []change{noJitterDeclared, queuedOnce}, outcomes{"retry.backoff": pass}},
		"an id like a marker":                          {[]senders.Trait{senders.IDLikeAMarker}, nil, outcomes{"redirect.status.303": pass, "retry.status.500": pass}},
		"growth, but for a late first retry":           {[]senders.Trait{senders.LateFirstRetry}, nil, outcomes{"retry.backoff": unchecked}},
		"more attempts at once, each of them late":     {[]senders.Trait{senders.ExtraNetworkAttempt, senders.NetworkHotLoop, senders.Lags}, nil, outcomes{"retry.bounded-after.reset": unchecked}},
		"a wait declared, a lag and then flat":         {[]senders.Trait{senders.AtOnceThenFlat, senders.Lags}, []change{noJitterDeclared}, outcomes{"retry.backoff": unchecked}},
		"a wait declared, a lag and then growth":       {[]senders.Trait{senders.Lags}, []change{noJitterDeclared}, outcomes{"retry.backoff": pass}},
		"more attempts after a reset, at flat gaps":    {[]senders.Trait{senders.ExtraNetworkAttempt, senders.NetworkGapsFlat}, nil, outcomes{"retry.bounded-after.reset": unchecked}},
		"more attempts after a reset, all at once":     {[]senders.Trait{senders.ExtraNetworkAttempt, senders.NetworkHotLoop}, nil, outcomes{"retry.bounded-after.reset": unchecked}},
		"more attempts at once, but for a stall":       {[]senders.Trait{senders.ExtraNetworkAttempt, senders.NetworkHotLoop, senders.StallsTwoRetries}, nil, outcomes{"retry.bounded-after.reset": unchecked}},
		"a schedule of hours, and the library resends": {[]senders.Trait{senders.ResendsAfterReset}, []change{hours}, outcomes{"retry.network.reset": pass}},
		"one retry, and the library resends too":       {[]senders.Trait{senders.OneRetry, senders.ResendsAfterReset}, nil, outcomes{"retry.network.reset": pass}},
		"one retry, but only the library resends":      {[]senders.Trait{senders.OneRetry, senders.OnlyLibraryResends}, nil, outcomes{"retry.network.reset": unchecked}},
		"nothing declared, the library resends too":    {[]senders.Trait{senders.ResendsAfterReset}, []change{undeclared}, outcomes{"retry.network.reset": pass}},
		"nothing declared, polled rarely":              {[]senders.Trait{senders.PollsRarely}, []change{long, undeclared}, outcomes{"retry.backoff": unchecked}},
		"a poller that waits for its batch":            {[]senders.Trait{senders.WaitsForItsBatch}, nil, outcomes{"isolation.slow-endpoint": unchecked}},
		"one line for each endpoint":                   {[]senders.Trait{senders.OneLine}, nil, outcomes{"retry.backoff": pass}},
		"pending beyond the declared attempts":         {nil, []change{stillPending}, outcomes{"retry.bounded": unchecked}},
		"batches in order":                             {nil, []change{batchingInOrder}, outcomes{"order.per-resource": pass}},
		"one line, and a gap beyond the slack":         {[]senders.Trait{senders.OneLine, senders.WaitsLong}, nil, outcomes{"request.rotation": pass}},
		"batches": {nil, []change{batching}, outcomes{
			"retry.status.408": fail, "retry.status.500": pass, "retry.status.502": pass, "retry.status.503": pass, "retry.stable-id": pass,
		}},
		"one URL whose secret is rotated": {nil, []change{fixURLAndRotate}, outcomes{"request.rotation": pass, "request.signature": pass}},
		"one shared trap": {[]senders.Trait{senders.ResolvesTwice}, []change{fixPort}, outcomes{
			"destination.rebind": fail, "destination.dns-forbidden": pass, "destination.literal.hex": pass,
		}},
		"one shared trap, over TLS": {[]senders.Trait{senders.GuardsOnlyIPv4, senders.TrustsAnyCertificate}, []change{fixPort}, outcomes{
			"destination.literal.mapped": fail, "destination.dns-forbidden": pass, "destination.literal.hex": pass,
		}},
		"no trap":         {nil, []change{func(_ *testing.T, c *harness.SenderConfig) { c.Network.Trap = "" }}, outcomes{"destination.rebind": unchecked, "redirect.to-trap": unchecked}},
		"no resolver":     {nil, []change{func(_ *testing.T, c *harness.SenderConfig) { c.Network.Resolver = nil }}, outcomes{"destination.rebind": unchecked, "destination.literal.dotted": pass}},
		"on IPv6":         {[]senders.Trait{senders.OnIPv6}, nil, outcomes{"destination.rebind": pass, "destination.dns-mixed": pass, "destination.literal.user-info": pass, "destination.address-classes": pass}},
		"on IPv6, broken": {[]senders.Trait{senders.OnIPv6, senders.ResolvesTwice}, nil, outcomes{"destination.rebind": fail}},
	} {
		tests.run(name, func(t *testing.T) {
			if slices.Contains(c.traits, senders.OnIPv6) {
				probe, err := net.Listen("tcp", netip.AddrPortFrom(netip.IPv6Loopback(), 0).String())
				if err != nil {
					testenv.Missing(t, "there is no IPv6 loopback")
				}
				probe.Close()
			}
			report := certify(t, func(config *harness.SenderConfig) {
				for id := range c.want {
					config.Only = append(config.Only, "sender."+id)
				}
				for _, change := range c.changes {
					change(t, config)
				}
			}, c.traits...)
			for id, want := range c.want {
				if got := result(t, report, "sender."+id); got.Outcome != want {
					t.Errorf("want %s: %s", want, describe(got))
				}
			}
		})
	}
}

func TestABrokenHookIsNoFaultOfTheSender(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "sh")
	failing := func(context.Context, harness.Values) ([]byte, error) { return nil, errors.New("no such table") }
	tests := overlap{t: t}
	defer tests.running.Wait()
	for name, c := range map[string]struct {
		id, says string
		verdict  harness.Verdict
		change   func(*harness.SenderHooks)
	}{
		"emit fails": {"request.arrives", "no such table", harness.Errored, func(h *harness.SenderHooks) { h.Emit = failing }},
		"emit hangs": {"request.arrives", "booting", harness.Errored, func(h *harness.SenderHooks) {
			h.Emit, h.Timeout = harness.Command("echo booting; sleep 60"), 2*time.Second
		}},
		"emit panics": {"request.arrives", "panicked", harness.Errored, func(h *harness.SenderHooks) {
			h.Emit = func(context.Context, harness.Values) ([]byte, error) { panic("oops") }
		}},
		"setup fails": {"request.arrives", "no such table", harness.Errored, func(h *harness.SenderHooks) { h.Setup = failing }},
		"rotate hangs": {"request.rotation", "locked", harness.Incomplete, func(h *harness.SenderHooks) {
			h.Rotate, h.Timeout = harness.Command("echo locked >&2; sleep 60"), 2*time.Second
		}},
		"status rambles":       {"durability.dead-letter", "one word", harness.Incomplete, func(h *harness.SenderHooks) { h.Status = harness.Command("echo 'failed: 0, sent: 1'") }},
		"check_url is missing": {"destination.address-classes", "not found", harness.Incomplete, func(h *harness.SenderHooks) { h.CheckURL = harness.Command("no-such-program") }},
		// A register hook that breaks on odd URLs has refused nothing.
		"register breaks": {"destination.literal.hex", "no such table", harness.Incomplete, func(h *harness.SenderHooks) {
			register := h.Register
			h.Register = func(ctx context.Context, v harness.Values) ([]byte, error) {
				if strings.Contains(v["url"], "//0x") {
					return failing(ctx, v)
				}
				return register(ctx, v)
			}
		}},
	} {
		tests.run(name, func(t *testing.T) {
			report := certify(t, func(config *harness.SenderConfig) {
				config.Only = []string{"sender." + c.id}
				c.change(&config.Hooks)
			})
			got := result(t, report, "sender."+c.id)
			if got.Outcome != harness.Error || report.Verdict != c.verdict || !strings.Contains(got.Observed, c.says) || !strings.Contains(got.Observed, "set-up") {
				t.Errorf("the verdict is %s, and %s", report.Verdict, describe(got))
			}
		})
	}
}

func TestEndpointsAreRemovedAndSecretsHidden(t *testing.T) {
	t.Parallel()
	seen, removed := make(chan harness.Values, 100), make(chan string, 100)
	report := certify(t, func(c *harness.SenderConfig) {
		c.Only = []string{"sender.request.no-secret-sent", "sender.isolation.removed"}
		hooks := c.Hooks
		c.Hooks.Register = func(ctx context.Context, v harness.Values) ([]byte, error) {
			defer func() { seen <- maps.Clone(v) }()
			return hooks.Register(ctx, v)
		}
		c.Hooks.Remove = func(ctx context.Context, v harness.Values) ([]byte, error) {
			removed <- v["endpoint"]
			return hooks.Remove(ctx, v)
		}
	}, senders.SendsSecret)
	text, err := json.Marshal(report)
	if err != nil || !strings.Contains(string(text), "X-Webhook-Key") {
		t.Fatalf("the report does not show the request: %v", err)
	}
	close(seen)
	close(removed)
	var registered, gone []string
	for v := range seen {
		registered = append(registered, v["endpoint"])
		if found, _ := redact.Leak(text, signature.Secret(v["secret"])); found {
			t.Errorf("the report holds the secret of %s", v["endpoint"])
		}
	}
	for id := range removed {
		gone = append(gone, id)
	}
	if slices.Sort(registered); len(registered) == 0 || !slices.Equal(registered, slices.Sorted(slices.Values(gone))) {
		t.Errorf("registered %v, removed %v", registered, gone)
	}
}
