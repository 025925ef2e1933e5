package senders_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/faulty/senders"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/scenarios"
)

// overlap runs subtests together, beyond the limit of -parallel: they spend their time waiting.
type overlap struct {
	t       *testing.T
	running sync.WaitGroup
}

// crowd bounds the subtests. All 200 at once, in one process, starve the harness, which then leaves scenarios unjudged.
var crowd = make(chan struct{}, func() int {
	if testenv.Racing() {
		return 20
	}
	return 44
}())

func (o *overlap) run(name string, test func(*testing.T)) {
	o.running.Go(func() {
		crowd <- struct{}{}
		defer func() { <-crowd }()
		o.t.Run(name, func(t *testing.T) {
			for range testenv.Passes() {
				test(t)
			}
		})
	})
}

// starting admits a few runs at a time to calibration, so that a slow machine is given the next only when it is ready for it.
var starting = make(chan struct{}, 4)

// calibrated calls itself as each scenario ends.
type calibrated func()

func (calibrated) Begin(harness.Plan)        {}
func (calibrated) Note(string)               {}
func (c calibrated) Progress(harness.Result) { c() }

func certify(t *testing.T, adjust func(*harness.SenderConfig), traits ...senders.Trait) *harness.Report {
	t.Helper()
	return certifyWith(t, func(_ *senders.Sender, c *harness.SenderConfig) { adjust(c) }, traits...)
}

func certifyWith(t *testing.T, adjust func(*senders.Sender, *harness.SenderConfig), traits ...senders.Trait) *harness.Report {
	t.Helper()
	starting <- struct{}{}
	admitNext := sync.OnceFunc(func() { <-starting })
	defer admitNext()
	sender, err := senders.Start(traits...)
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	config := sender.Config()
	adjust(sender, &config)
	config.Observer = calibrated(admitNext)
	report, err := harness.CertifySender(t.Context(), config, scenarios.Senders())
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func only(patterns ...string) func(*harness.SenderConfig) {
	return func(c *harness.SenderConfig) { c.Only = patterns }
}

func result(t *testing.T, report *harness.Report, id string) harness.Result {
	t.Helper()
	at := slices.IndexFunc(report.Results, func(r harness.Result) bool { return r.ID == id })
	if at < 0 {
		t.Fatalf("%s did not run: %s", id, report.Summary)
	}
	return report.Results[at]
}

func describe(r harness.Result) string {
	return fmt.Sprintf("%s is %s: expected %q, observed %q", r.ID, r.Outcome, r.Expected, r.Observed)
}

func catchers(defect senders.Defect) (ids []string) {
	for _, scenario := range scenarios.Senders() {
		if slices.ContainsFunc(defect.CaughtBy, func(pattern string) bool { return harness.Match("sender."+pattern, scenario.ID) }) {
			ids = append(ids, scenario.ID)
		}
	}
	return ids
}

func TestEveryScenarioHasADefect(t *testing.T) {
	var covered []string
	for _, defect := range senders.Defects() {
		if len(catchers(defect)) < len(defect.CaughtBy) {
			t.Errorf("%s names a scenario that does not exist", defect.Trait)
		}
		covered = append(covered, catchers(defect)...)
	}
	for _, scenario := range scenarios.Senders() {
		if !slices.Contains(covered, scenario.ID) {
			t.Errorf("no faulty sender is caught by %s", scenario.ID)
		}
	}
}

func TestEachDefectIsCaught(t *testing.T) {
	t.Parallel()
	tests := overlap{t: t}
	defer tests.running.Wait()
	for _, defect := range senders.Defects() {
		for _, id := range catchers(defect) {
			tests.run(string(defect.Trait)+"/"+id, func(t *testing.T) {
				report := certify(t, only(id), defect.Trait)
				got := result(t, report, id)
				want, verdict := harness.Fail, harness.Failed
				switch {
				case defect.Trait == senders.SendsNothing:
					want, verdict = harness.Error, harness.Errored
				case got.Level == harness.Should:
					want, verdict = harness.Warn, harness.Partial
				case got.Outcome == harness.NotApplicable && strings.HasSuffix(id, ".ipv6"):
					t.Skip("the trap has no IPv6 address on this machine")
				}
				if got.Outcome != want || report.Verdict != verdict {
					t.Errorf("the verdict is %s, and %s", report.Verdict, describe(got))
				}
				t.Log(describe(got))
			})
		}
	}
}

// The rebinding scenario must not depend on luck, nor on the sender's look-ups at registration.
func TestRebindingIsCaughtEveryTime(t *testing.T) {
	t.Parallel()
	const id = "sender.destination.rebind"
	tests := overlap{t: t}
	defer tests.running.Wait()
	for i := range 20 {
		tests.run(strconv.Itoa(i), func(t *testing.T) {
			traits := []senders.Trait{senders.ResolvesTwice, []senders.Trait{"", senders.RefusesOnlyToDeliver, senders.MakesOwnSecrets}[i%3]}
			if got := result(t, certify(t, only(id), traits...), id); got.Outcome != harness.Fail {
				t.Error(describe(got))
			}
		})
	}
}

func TestCorrectSendersPass(t *testing.T) {
	t.Parallel()
	// Between them, two senders have every legal trait but one. The long run also tries each alone.
	kinds := [][]senders.Trait{
		{senders.RetriesClientErrors, senders.RefusesOnlyToDeliver, senders.ResendsAfterReset, senders.NeverReadsAnswers, senders.FullJitter},
		{senders.RevalidatesRedirects, senders.CachesDNS, senders.MakesOwnSecrets, senders.RefusesWhenFull, senders.Polls},
		{senders.Broadcasts},
	}
	if testenv.Long() {
		kinds = append(kinds[:2], nil)
		for _, trait := range senders.Legal() {
			kinds = append(kinds, []senders.Trait{trait})
		}
	}
	slots := make(chan struct{}, 3)
	tests := overlap{t: t}
	defer tests.running.Wait()
	for _, traits := range kinds {
		tests.run(fmt.Sprint(traits), func(t *testing.T) {
			slots <- struct{}{}
			defer func() { <-slots }()
			adjust, want := only(), harness.Certified
			// Its traffic grows with the square of the scenarios, so the quick run keeps to those that other events could upset.
			if slices.Contains(traits, senders.Broadcasts) && !testenv.Long() {
				adjust, want = only("sender.request.sig*", "sender.isolation.[sf][ua]*", "sender.gone.*", "sender.destination.rebind", "sender.redirect.*302"), harness.Partial
			}
			report := certify(t, adjust, traits...)
			for _, r := range report.Results {
				unchecked := r.Outcome == harness.NotChecked && slices.Contains(r.Missing, "tls")
				if r.Outcome != harness.Pass && r.Outcome != harness.NotApplicable && !unchecked {
					t.Error(describe(r))
				}
			}
			if report.Verdict != want {
				t.Errorf("the verdict is %s: %s", report.Verdict, report.Summary)
			}
		})
	}
}

// A defect may upset the scenarios that touch the same behaviour, but no others.
func TestEachDefectIsBlamedOnlyWhereItBelongs(t *testing.T) {
	if !testenv.Long() {
		t.Skip("set CONFORM_TEST_LONG=1 to run the whole catalogue against each faulty sender")
	}
	slots := make(chan struct{}, 6)
	tests := overlap{t: t}
	defer tests.running.Wait()
	for _, defect := range senders.Defects() {
		tests.run(string(defect.Trait), func(t *testing.T) {
			if defect.Trait == senders.IgnoresSubscription {
				t.Skip("every event to every endpoint would starve the runs beside it")
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			blamed := append(slices.Clone(defect.CaughtBy), strings.Fields(alsoUpsets()[defect.Trait])...)
			for _, r := range certify(t, only(), defect.Trait).Results {
				caught := r.Outcome == harness.Fail || r.Outcome == harness.Warn || defect.Trait == senders.SendsNothing
				mayBe := slices.ContainsFunc(blamed, func(pattern string) bool { return harness.Match("sender."+pattern, r.ID) })
				if mustBe := slices.Contains(catchers(defect), r.ID); caught && !mayBe || mustBe && !caught || r.Outcome == harness.Error && !caught {
					t.Error(describe(r))
				}
			}
		})
	}
}

func alsoUpsets() map[senders.Trait]string {
	return map[senders.Trait]string{
		senders.LengthInCharacters:   "request.signature",
		senders.OneSecretForAll:      "request.signature",
		senders.ResendsAfter200:      "success.* response.binary isolation.fan-out durability.dead-letter",
		senders.NeverRetries:         "retry.status.* retry.network.*",
		senders.OnlyLibraryResends:   "retry.network.*",
		senders.NewIDEachAttempt:     "durability.redrive durability.restart",
		senders.RetriesUnsigned:      "request.signature",
		senders.Obeys429Alone:        "retry.retry-after-*",
		senders.RetriesEmpty:         "retry.* durability.*",
		senders.HotLoop:              "retry.jitter retry.network.refused retry.retry-after-*",
		senders.GivesUpEarly:         "retry.network.*",
		senders.DropsRetryable:       "retry.client-error.*",
		senders.JittersRetryAfter:    "retry.retry-after-date",
		senders.NoTimeout:            "timeout.*",
		senders.FollowsAgainstPolicy: "redirect.status.*",
		senders.CountsRedirect:       "redirect.status.*",
		senders.HidesFailure:         "redirect.status.*",
		senders.NoGuard:              "destination.literal.* destination.dns-* destination.rebind",
		senders.GuardsOnlyLiterals:   "destination.dns-* destination.rebind",
		senders.ResolvesTwice:        "destination.dns-mixed",
		senders.ResolvesThrice:       "destination.dns-mixed",
		senders.ChecksAtRegistration: "destination.dns-mixed destination.dns-failure",
		senders.ChecksFirstAttempt:   "destination.dns-mixed destination.dns-failure",
	}
}
