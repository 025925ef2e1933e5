package harness

import (
	"cmp"
	"context"
	"fmt"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/loopback"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
)

// ReceiverScenario is a scenario for receivers.
type ReceiverScenario = Scenario[*Receiver]

// Receiver is a scenario's hold on the receiver under test.
type Receiver struct {
	*Trial
	*receiverRun
	// target is the instance that requests go to.
	target *url.URL
	// crowd lifts the limit on requests in flight, and secretless lets a scenario run with no secret.
	crowd, secretless bool
	// foundStalled is set if the worker had stopped before the trial began.
	foundStalled bool
}

// receiverRun is what the trials of one run share. Only trials that run alone write the plain fields.
type receiverRun struct {
	config   ReceiverConfig
	primary  *url.URL
	replicas []*url.URL
	local    bool
	secrets  *redact.Redactor
	ledger   *ledger

	scheme   *signature.Scheme
	template *events.Template
	// schemeFound is set once the search for a scheme has settled on one.
	schemeFound bool
	// secret is config.Secret or, if there is none, a random one.
	secret signature.Secret
	// latency is how long calibration's answer took, and timeout how long any may.
	latency, timeout time.Duration
	// usual is the body of the answer to every valid event, if that was seen not to vary.
	usual *string
	notes []string
	// logAtStart tells a log that is being written from one that is not. earlierLog is what a rotation or restart may have removed.
	logAtStart, earlierLog []byte
	// logs holds the log as it was after each named traffic.
	logging sync.Mutex
	logs    map[string][]byte

	slots    chan struct{}
	pace     *rate.Limiter
	requests atomic.Int64
	budget   int64
	// seeded holds the object ids that the set-up hook has printed.
	setups sync.Mutex
	seeded map[string]bool

	setupRetry, stateRetry retrier
	// throttled is set once the user has been told of a rate limit.
	throttled atomic.Bool
}

const (
	// inFlight keeps overlapping scenarios from being a load test.
	inFlight = 8
	// sharedRate is gentle enough for a staging system.
	sharedRate = 10
)

// CertifyReceiver runs a catalogue against a receiver. The error is for bad usage: whatever the receiver does ends in a report.
func CertifyReceiver(ctx context.Context, config ReceiverConfig, catalogue []ReceiverScenario) (*Report, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if config.Handler != nil {
		server := httptest.NewServer(config.Handler)
		defer func() {
			server.CloseClientConnections()
			// Close waits for handlers, and one may hang.
			go server.Close()
		}()
		config.Target = server.URL + "/" + strings.TrimPrefix(config.Target, "/")
	}
	for _, hook := range []*Hook{&config.Setup, &config.State, &config.Logs} {
		*hook = hook.within(hookTimeout)
	}
	// It may return only when the receiver is up, as a container's does.
	config.Restart = config.Restart.within(hookTimeout + config.Wait)
	ctx, cancel := context.WithCancel(ctx)
	run, err := newReceiverRun(config)
	if err != nil {
		cancel()
		return nil, err
	}
	defer run.ledger.running.Wait()
	defer cancel()
	return certify(ctx, run, catalogue, config.Options, run.secrets)
}

func newReceiverRun(config ReceiverConfig) (*receiverRun, error) {
	primary, err := parseTarget("the target", config.Target)
	if err != nil {
		return nil, err
	}
	run := &receiverRun{config: config, primary: primary, local: loopback.Host(primary.Hostname()), secrets: new(redact.Redactor), slots: make(chan struct{}, inFlight), seeded: map[string]bool{}, logs: map[string][]byte{}}
	for _, raw := range config.Replicas {
		replica, err := parseTarget("a replica", raw)
		if err != nil {
			return nil, err
		}
		run.replicas, run.local = append(run.replicas, replica), run.local && loopback.Host(replica.Hostname())
	}
	if err := run.use(cmp.Or(config.Scheme, signature.Standard)); err != nil && (config.Scheme != nil || run.use(signature.Twilio) != nil) {
		return nil, err
	}
	limit := rate.Limit(cmp.Or(config.Rate, sharedRate))
	if run.local && config.Rate == 0 {
		limit = rate.Inf
	}
	run.pace = rate.NewLimiter(limit, max(1, int(min(limit, inFlight))))
	run.ledger = newLedger(sumOf(config.probes()), config.Settle, run.sendSentinel)

	for _, secret := range []signature.Secret{config.Secret, config.PreviousSecret, config.RetiredSecret} {
		run.secrets.Add(redact.Forms(secret)...)
	}
	run.secrets.Add(redact.InText(config.Probe.Name)...)
	for _, raw := range slices.Concat(config.Replicas, []string{config.Target, config.PublicURL}) {
		run.secrets.Add(redact.InURL(raw)...)
	}
	for name, values := range config.Header {
		for _, value := range values {
			if len(value) >= 8 {
				run.secrets.AddTokens(redact.InHeader(name, value)...)
			}
		}
	}
	return run, nil
}

// use makes a scheme the run's.
func (r *receiverRun) use(scheme *signature.Scheme) error {
	template, err := events.NewTemplate(scheme, events.Custom{Body: r.config.Event, Type: r.config.EventType})
	if err != nil {
		return err
	}
	r.scheme, r.template, r.secret = scheme, template, r.config.Secret
	if r.secret == "" {
		r.secret, _ = scheme.GenerateSecret()
	}
	return nil
}

func (r *receiverRun) plan(selected []Rule) Plan {
	var total Cost
	for _, rule := range selected {
		if missing, _ := r.lacks(rule.Needs); missing == 0 {
			cost := cmp.Or(rule.Cost, Cost{Requests: 3, Events: 2})
			total.Requests, total.Events = total.Requests+cost.Requests, total.Events+cost.Events
		}
	}
	// Retries and sentinels depend on the receiver. The budget is what stops a run that they would drag out.
	r.budget = int64(4*total.Requests + 200)
	notice := fmt.Sprintf("It sends about %d requests (never over %d). About %d are valid events, which have real effects.", total.Requests, r.budget, total.Events)
	if limit := r.pace.Limit(); limit != rate.Inf {
		notice += fmt.Sprintf(" The rate is %g requests a second.", float64(limit))
	}
	return Plan{Subject: "receiver", Target: r.config.Target, Notice: notice}
}

func (r *receiverRun) bind(t *Trial) *Receiver {
	hold := &Receiver{Trial: t, receiverRun: r, target: r.primary}
	r.ledger.locked(func() { hold.foundStalled = r.ledger.stalled })
	return hold
}

func (r *receiverRun) lacks(needs Needs) (missing Needs, unlock string) {
	c := &r.config
	var ways []string
	for _, hook := range []struct {
		need Needs
		met  bool
		way  string
	}{
		{Effects, r.HasProbe(), "an effect probe (--effects-file, --effects-url, --effects-cmd or --effects-listen)"},
		{Listen, c.Downstream != nil, "--effects-listen, with the receiver's outside calls pointed at it"},
		{PreviousSecret, c.PreviousSecret != "", "--previous-secret"},
		{RetiredSecret, c.RetiredSecret != "", "--retired-secret"},
		{Restart, c.Restart != nil, "--restart-cmd"},
		{Replica, len(c.Replicas) > 0, "--replica"},
		{State, c.State != nil, "--state-url or --state-cmd"},
		{Logs, c.Logs != nil, "--logs"},
		{Disruptive, r.local || c.Disruptive, "--disruptive, if the target may be put under strain"},
	} {
		if needs&hook.need != 0 && !hook.met {
			missing, ways = missing|hook.need, append(ways, hook.way)
		}
	}
	return missing, "Give " + strings.Join(ways, ", and ") + "."
}

func (r *receiverRun) recount(ctx context.Context) {
	if r.config.Secret != "" {
		r.ledger.recount(ctx)
	}
}

func (r *receiverRun) describe(report *Report) {
	report.Scheme, report.Probe = r.scheme.Name(), r.ledger.probe.Name
	if r.config.Scheme == nil && !r.schemeFound {
		report.Scheme = "auto"
	}
	report.Requests, report.Markers = int(r.requests.Load()), r.ledger.markers()
	report.Notes = r.notes
	if len(report.Markers) > 0 && r.ledger.perEvent > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("One event has %s. The longest lag seen was %s. To clean up, search for %s, which begins every marker.",
			plain.Count(r.ledger.perEvent, "effect"), r.ledger.lag.Round(time.Millisecond), r.template.Series()))
	}
	report.OutOfScope = []string{
		"Whether signatures are compared in constant time.",
		"Whether event ids are remembered for as long as the provider retries.",
		"Races, if the server under test handles one request at a time: run it with several workers, as in production.",
		"Whether work that is stopped halfway is taken up again.",
		"Event types other than the one sent, and effects that the probe does not count or that come after the run.",
	}
}

// Config returns the run's settings.
func (r *receiverRun) Config() ReceiverConfig { return r.config }

// Scheme returns the scheme, as given or as found.
func (r *receiverRun) Scheme() *signature.Scheme { return r.scheme }

// Template returns the shape of the run's events.
func (r *receiverRun) Template() *events.Template { return r.template }

// HasProbe reports whether effects can be counted.
func (r *receiverRun) HasProbe() bool { return r.ledger.probe.Count != nil }

// Latency returns how long the receiver took to answer when it had nothing else to do.
func (r *receiverRun) Latency() time.Duration { return r.latency }

// Replicas returns a hold on each other instance.
func (r *Receiver) Replicas() []*Receiver {
	var replicas []*Receiver
	for _, target := range r.replicas {
		replica := *r
		replica.target = target
		replicas = append(replicas, &replica)
	}
	return replicas
}

// Crowd lifts the limit on requests in flight, for a scenario whose point is load.
func (r *Receiver) Crowd() { r.crowd = true }

// NeedsNoSecret lets a scenario that sends only forgeries run although no secret was given.
func (r *Receiver) NeedsNoSecret() { r.secretless = true }

// NeedSecret ends the trial as not checked if no secret was given.
func (r *Receiver) NeedSecret() {
	if r.config.Secret == "" {
		r.edit(func(result *Result) { result.Missing = []string{"secret"} })
		r.NotChecked("with no secret there is no valid event to compare with", "Give the receiver's secret: --secret, --secret-file or CONFORM_SECRET.")
	}
}

// hook calls one of the configured hooks about an event, which may be nil. If it fails, the trial ends as an error.
func (r *Receiver) hook(ctx context.Context, name string, hook Hook, event *Event) []byte {
	output, err := hook(ctx, r.values(event))
	if err != nil {
		r.Abort(fmt.Errorf("the %s hook: %w", name, err))
	}
	return output
}

// State returns what the state hook says of an event's object.
func (r *Receiver) State(ctx context.Context, event *Event) string {
	return string(r.hook(ctx, "state", func(ctx context.Context, values Values) (state []byte, err error) {
		err = r.stateRetry.do(ctx, func() error {
			state, err = r.config.State(ctx, values)
			return err
		})
		return state, err
	}, event))
}

// Lower makes the requirement a should, for a reason that lies with the provider. The fix gives the reason too, since that is
// what the terminal shows.
func (r *Receiver) Lower(reason string) {
	r.Trial.Lower(reason)
	r.Hint("This only warns. " + reason)
}

// values returns what hooks are told.
func (r *receiverRun) values(event *Event) Values {
	values := Values{}
	if event != nil {
		values = event.Values()
	}
	values["url"], values["secret"] = r.config.Target, string(r.config.Secret)
	return values
}

// Excerpt returns the start of a text, with no secret in it, to quote in a sentence.
func (r *receiverRun) Excerpt(text []byte) string {
	return r.secrets.Excerpt(strings.Join(strings.Fields(r.secrets.Excerpt(string(text), maxExcerpt)), " "), 160)
}
