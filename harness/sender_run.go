package harness

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onsi/gomega"
	"golang.org/x/sync/semaphore"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// senderHooksAtOnce keeps a hundred overlapped scenarios from starting a hundred interpreters in one instant.
const senderHooksAtOnce = 8

// SenderScenario is a requirement on senders.
type SenderScenario = Scenario[*Sender]

// CertifySender runs a catalogue against a sender. The error is for bad usage; whatever the sender does ends in a report.
func CertifySender(ctx context.Context, config SenderConfig, catalogue []SenderScenario) (*Report, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	network, err := openSenderNet(config.Network)
	if err != nil {
		return nil, err
	}
	defer network.close()
	r := &senderRun{
		SenderConfig: config, net: network, secrets: &redact.Redactor{}, gate: semaphore.NewWeighted(senderHooksAtOnce),
		hungHooks: map[string]error{}, endpoints: map[string]*Endpoint{}, events: map[string]*Emitted{},
		observed: map[string]map[Aspect]string{}, delays: &delays{}, doubted: map[string]int{},
	}
	r.hide(config.Secret)
	if config.Secret != "" {
		r.configured = []signature.Secret{config.Secret}
	}
	r.fixedURL, err = network.sim.Handle(simulator.EndpointConfig{
		Name: senderFixedName, Path: "/hook", Respond: r.respond, Key: r.key, Scheme: config.Scheme, Secrets: r.configured,
	})
	if err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	if err := r.delays.watch(running, &r.background); err != nil {
		return nil, err
	}
	report, err := certify(running, r, r.arrange(catalogue), config.Options, r.secrets)
	stop()
	r.background.Wait()
	if err != nil {
		return nil, err
	}
	if left := r.removeAll(context.WithoutCancel(ctx)); left != "" {
		report.Notes = append(report.Notes, r.secrets.Excerpt(left, maxExcerpt))
	}
	return report, nil
}

// senderRun is the state that the trials of one sender share.
type senderRun struct {
	SenderConfig
	net        *senderNet
	secrets    *redact.Redactor
	gate       *semaphore.Weighted
	background sync.WaitGroup
	delays     *delays
	fixedURL   *simulator.Endpoint

	// Calibration sets these, before any other trial runs.
	calibration SenderCalibration
	shared      *run

	pacing sync.Mutex
	pace   *senderPace

	mu        sync.Mutex
	cursor    uint64
	hungHooks map[string]error
	endpoints map[string]*Endpoint // by token
	events    map[string]*Emitted  // by marker
	unrouted  []simulator.Request  // what reached no endpoint, and connections that never became a request
	claims    []senderClaim
	observed  map[string]map[Aspect]string // by scenario
	doubted   map[string]int               // runs that the machine held up, by scenario
	awaited   time.Duration                // for the machine to be quiet
	lag       time.Duration                // the longest wait for a first attempt
	lost      int                          // events in a row that never came, though nothing ran beside them
	blamed    bool                         // a scenario has failed for a nameless connection to the trap
	announced time.Time
	overrun   time.Time // when the simulator last had no room for a request
	// configured holds the secrets that the sender's own configuration has had, the current one first.
	configured []signature.Secret
}

func (r *senderRun) hide(secret signature.Secret) {
	if secret == "" || r.Scheme == nil {
		return
	}
	key, _ := r.Scheme.Key(secret)
	r.secrets.Add(string(secret), string(key))
}

// arrange makes each body tidy up after itself. On a fixed URL, a rotation changes the secret of every scenario and a 410
// can switch it off for good, so there they come last, and a stall gets the 410 no second run.
func (r *senderRun) arrange(catalogue []SenderScenario) []SenderScenario {
	mayBeFixed := r.Hooks.Register == nil && r.net.listen.Port() != 0
	arranged := slices.Clone(catalogue)
	for i := range arranged {
		scenario := &arranged[i]
		body, gone := scenario.Run, scenario.Rule().Group() == "gone"
		scenario.Run = func(ctx context.Context, g gomega.Gomega, s *Sender) {
			repeatable := !gone || !r.calibration.FixedURL
			defer s.doubt(repeatable)
			defer s.finish(ctx)
			s.awaitQuiet(ctx, repeatable)
			body(ctx, g, s)
			if r.removesEarly() && len(s.claims) > 0 {
				s.sentinel(ctx)
				for _, claim := range s.claims {
					claim.assert(g)
				}
			}
		}
		if mayBeFixed && scenario.Needs&Rotate != 0 {
			scenario.Stage = Final
		}
		if mayBeFixed && gone {
			scenario.Stage, scenario.Needs = Final, scenario.Needs|Disruptive
		}
	}
	return arranged
}

// removesEarly reports whether endpoints go when their scenario ends, since each would otherwise get every later event.
func (r *senderRun) removesEarly() bool { return r.Policy.Broadcast && r.Hooks.Remove != nil }

func (r *senderRun) plan(selected []Rule) Plan {
	p := r.Policy
	if !slices.ContainsFunc(selected, func(rule Rule) bool { return rule.Group() == "retry" || rule.Group() == "timeout" }) {
		return Plan{Subject: "sender", Target: r.Name} // it is these groups that wait out a schedule
	}
	notice := fmt.Sprintf("The policy leaves the timeout or schedule to be measured: a scenario may wait %s for the sender, and follows no event for over %s.",
		r.unknownWait(), r.Budget)
	if p.Schedule != nil && p.Timeout > 0 {
		// Scenarios overlap, so the run lasts for the longest wait that fits, and then for those that run apart.
		longest := time.Duration(0)
		waits := []time.Duration{p.RetryAfterMax, p.Timeout + p.Span(1), 2 * p.Span(1)}
		for n := range p.Schedule {
			waits = append(waits, p.Span(n+1), p.Span(n+1)+p.Schedule[n])
		}
		for _, wait := range waits {
			if wait <= r.Budget {
				longest = max(longest, wait)
			}
		}
		notice = fmt.Sprintf("If the sender keeps its policy, this takes about %s.", (max(longest, 4*time.Second) + 3*min(p.Span(1), longest) + 6*time.Second).Round(time.Second))
		if p.RetryAfterMax == 0 {
			notice += fmt.Sprintf(" Finding its cap on Retry-After may take %s more.", min(senderUnknownWait, r.Budget/2))
		}
		if whole := slices.Max(waits); whole > r.Budget {
			notice += fmt.Sprintf(" Some scenarios would wait %s, which is over the budget of %s, and will not be checked.", whole, r.Budget)
		}
	}
	return Plan{Subject: "sender", Target: r.Name, Notice: notice}
}

func (r *senderRun) bind(t *Trial) *Sender {
	return &Sender{Trial: t, r: r, site: r.net.main, watching: t.began, quietFrom: t.began}
}

func (r *senderRun) lacks(needs Needs) (missing Needs, unlock string) {
	h := r.Hooks
	for _, need := range []struct {
		Needs
		met    bool
		unlock string
	}{
		{Network, r.net.trap.IsValid(), r.net.noTrap},
		{Disruptive, r.Disruptive || r.net.listen.Addr().IsLoopback(), "It can hurt a shared system: allow it with --disruptive."},
		{TLS, r.Network.CA != nil, "Set network.tls to a folder, and tell the sender to trust the ca.pem in it."},
		{Restart, h.Restart != nil, "Add hooks.restart, which kills the sender and starts it again."},
		{Logs, h.Logs != nil, "Add hooks.logs, which prints the sender's log."},
		{Rotate, h.Rotate != nil, "Add hooks.rotate, which gives {endpoint} the new {secret}."},
		{CheckURL, h.CheckURL != nil, "Add hooks.check_url, which gives the guard's verdict on {url} without connecting."},
		{Remove, h.Remove != nil, "Add hooks.remove, which deletes {endpoint}."},
		{EmitRollback, h.EmitRollback != nil, "Add hooks.emit_rollback, which makes the change behind an event and rolls it back."},
		{Status, h.Status != nil, "Add hooks.status, which answers with the state of an event's delivery."},
		{Redrive, h.Redrive != nil, "Add hooks.redrive, which sends a failed event again."},
	} {
		if needs&need.Needs != 0 && !need.met {
			missing, unlock = missing|need.Needs, sentences(unlock, need.unlock)
		}
	}
	return missing, unlock
}

// recount looks again at all that rests on silence, once an event sent after everything else has come through.
func (r *senderRun) recount(ctx context.Context) {
	r.mu.Lock()
	// A delay may be what breaks a timed claim, so that of a doubted trial shows nothing.
	claims := slices.DeleteFunc(slices.Clone(r.claims), func(c senderClaim) bool { return c.timed && c.trial.doubted })
	r.mu.Unlock()
	if len(claims) == 0 {
		return
	}
	var t *Trial
	missed := 0
	quiet := quietly(func() bool {
		t = &Trial{run: r.shared, began: time.Now(), alone: true, result: Result{ID: "the closing event", Outcome: Pass}}
		t.play(ctx, func(g gomega.Gomega) {
			s := r.bind(t)
			defer s.finish(ctx)
			g.Expect(s.sentinel(ctx)).NotTo(gomega.BeEmpty())
		})
		// Like any missed bound of time, a sentinel that does not come gets a second run.
		if t.result.Outcome != Pass {
			missed++
			return missed == 1
		}
		return r.delays.stalledSince(t.began)
	})
	for _, claim := range claims {
		switch observed := claim.broken(); {
		case observed != "" && claim.timed && !claim.trial.alone:
			claim.trial.reopen()
		case observed != "":
			claim.trial.latest().overturn(Fail, claim.expected, observed)
		case t.result.Outcome != Pass:
			claim.trial.overturn(Error, "", "the event that closes the run did not come through, so silence shows nothing: "+t.result.Observed)
		case !quiet:
			claim.trial.overturn(Error, "", "the machine kept holding conform up as the run closed, so silence shows nothing")
		}
	}
}

// removeAll removes the endpoints that are still registered, and says if some remain.
func (r *senderRun) removeAll(ctx context.Context) string {
	var left []error
	var removing sync.WaitGroup
	for _, e := range r.allEndpoints() {
		removing.Go(func() {
			if err := e.remove(ctx); err != nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				left = append(left, err)
			}
		})
	}
	removing.Wait()
	if len(left) == 0 {
		return ""
	}
	return fmt.Sprintf("%s could not be removed: %v", plain.Count(len(left), "endpoint"), left[0])
}
