package harness

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/testenv"
)

// bare is a subject with no hooks.
type bare struct{ onRecount func() }

func (bare) plan([]Rule) Plan                  { return Plan{Subject: "receiver"} }
func (bare) bind(t *Trial) *Trial              { return t }
func (bare) lacks(needs Needs) (Needs, string) { return needs, "Give it." }
func (bare) describe(*Report)                  {}
func (b bare) recount(context.Context) {
	if b.onRecount != nil {
		b.onRecount()
	}
}

type body = func(context.Context, gomega.Gomega, *Trial)

func holds(_ context.Context, g gomega.Gomega, _ *Trial) { g.Expect(1).To(gomega.Equal(1)) }
func breaks(_ context.Context, g gomega.Gomega, _ *Trial) {
	g.Expect(3).To(gomega.Equal(1), Say("1 effect", "100% of 3 effects"))
}
func aborts(_ context.Context, _ gomega.Gomega, t *Trial) { t.Abort(errors.New("the probe broke")) }

func must(run body, needs Needs) Scenario[*Trial] {
	return Scenario[*Trial]{ID: "receiver.group.x", Level: Must, Fix: "Mend it.", Needs: needs, Run: run}
}

func should(run body, needs Needs) Scenario[*Trial] {
	s := must(run, needs)
	s.Level = Should
	return s
}

func runBare(ctx context.Context, t interface{ Fatal(...any) }, s bare, options Options, scenarios ...Scenario[*Trial]) *Report {
	calibration := Scenario[*Trial]{ID: "receiver.accept.valid", Level: Must, Stage: Calibration, Run: holds}
	report, err := certify(ctx, s, append([]Scenario[*Trial]{calibration}, scenarios...), options, new(redact.Redactor))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestVerdicts(t *testing.T) {
	x := []string{"*.x"}
	for name, c := range map[string]struct {
		scenario Scenario[*Trial]
		options  Options
		outcome  Outcome
		verdict  Verdict
		scope    Scope
	}{
		"a must holds":                  {must(holds, 0), Options{}, Pass, Certified, ScopeFull},
		"a must fails":                  {must(breaks, 0), Options{}, Fail, Failed, ScopeFull},
		"a should fails":                {should(breaks, 0), Options{}, Warn, Certified, ScopeFull},
		"a should fails, strictly":      {should(breaks, 0), Options{Strict: true}, Warn, Failed, ScopeFull},
		"a core must is unchecked":      {must(holds, Effects), Options{}, NotChecked, Incomplete, ScopeCore},
		"an extended must is unchecked": {must(holds, Restart), Options{}, NotChecked, Certified, ScopeCore},
		"a disruptive must is withheld": {must(holds, Disruptive), Options{}, NotChecked, Certified, ScopeCore},
		"unchecked, strictly":           {should(holds, Restart), Options{Strict: true}, NotChecked, Incomplete, ScopeCore},
		"a must is an error":            {must(aborts, 0), Options{}, Error, Incomplete, ScopeCore},
		"a should is an error":          {should(aborts, 0), Options{}, Error, Certified, ScopeFull},
		"a known failure fails":         {must(breaks, 0), Options{KnownFailures: x}, Fail, Partial, ScopeFull},
		"a known failure passes":        {must(holds, 0), Options{KnownFailures: x}, Pass, Failed, ScopeFull},
		"a known failure is an error":   {must(aborts, 0), Options{KnownFailures: x}, Error, Incomplete, ScopeCore},
		"a must is skipped":             {must(breaks, 0), Options{Skip: x}, "", Partial, ScopeCore},
		"a should is skipped":           {should(breaks, 0), Options{Skip: x}, "", Certified, ScopeFull},
		"a body asserts nothing":        {must(func(context.Context, gomega.Gomega, *Trial) {}, 0), Options{}, Error, Incomplete, ScopeCore},
		"a body panics":                 {must(func(context.Context, gomega.Gomega, *Trial) { panic("oh") }, 0), Options{}, Error, Incomplete, ScopeCore},
		"a must is lowered": {must(func(ctx context.Context, g gomega.Gomega, t *Trial) {
			t.Lower("The provider does it.")
			breaks(ctx, g, t)
		}, 0), Options{}, Warn, Certified, ScopeFull},
		"a part fails": {must(func(ctx context.Context, g gomega.Gomega, t *Trial) {
			t.Together(2, func(i int) { []body{holds, breaks}[i](ctx, g, t) })
			holds(ctx, g, t)
		}, 0), Options{}, Fail, Failed, ScopeFull},
		"a bound is missed twice": {must(func(ctx context.Context, g gomega.Gomega, t *Trial) {
			t.RetryAlone()
			breaks(ctx, g, t)
		}, 0), Options{}, Fail, Failed, ScopeFull},
	} {
		t.Run(name, func(t *testing.T) {
			report := runBare(t.Context(), t, bare{}, c.options, c.scenario)
			outcome := append(report.Results, Result{})[1].Outcome
			if outcome != c.outcome || report.Verdict != c.verdict || report.Scope != c.scope {
				t.Errorf("got %q, %s, %s; want %q, %s, %s", outcome, report.Verdict, report.Scope, c.outcome, c.verdict, c.scope)
			}
		})
	}
}

func TestAFailureShowsItsPlainSentences(t *testing.T) {
	got := runBare(t.Context(), t, bare{}, Options{Reproduce: func(id string) string { return "again " + id }}, must(breaks, 0)).Results[1]
	if got.Expected != "1 effect" || got.Observed != "100% of 3 effects" || got.Fix != "Mend it." || got.Reproduce != "again receiver.group.x" {
		t.Errorf("got %+v", got)
	}
}

func TestAFailedCalibrationJudgesNothing(t *testing.T) {
	calibration := must(breaks, 0)
	calibration.ID, calibration.Stage = "receiver.accept.other", Calibration
	report := runBare(t.Context(), t, bare{}, Options{KnownFailures: []string{"*.other"}}, calibration, must(holds, 0))
	if report.Verdict != Errored || len(report.Results) != 2 || !strings.Contains(report.Summary, "3 effects") {
		t.Errorf("got %+v", report)
	}
}

func TestAnUnsoundCatalogueIsRefused(t *testing.T) {
	calibration := Scenario[*Trial]{ID: "receiver.accept.valid", Level: Must, Stage: Calibration, Run: holds}
	for name, catalogue := range map[string][]Scenario[*Trial]{
		"no calibration": {must(holds, 0)},
		"no level":       {calibration, {ID: "receiver.group.x", Run: holds}},
		"one id twice":   {calibration, must(holds, 0), must(breaks, 0)},
	} {
		if report, err := certify(t.Context(), bare{}, catalogue, Options{}, new(redact.Redactor)); err == nil {
			t.Errorf("%s: the verdict is %s", name, report.Verdict)
		}
	}
}

func TestAnInterruptIsNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	report := runBare(ctx, t, bare{}, Options{}, must(func(ctx context.Context, g gomega.Gomega, t *Trial) {
		cancel()
		breaks(ctx, g, t)
	}, 0))
	if report.Verdict != Incomplete || !report.Interrupted || report.Results[1].Outcome != Error {
		t.Errorf("got %+v", report)
	}
}

func TestTheRecountOverturnsAPass(t *testing.T) {
	var trial *Trial
	report := runBare(t.Context(), t, bare{onRecount: func() { trial.overturn(Fail, "1 effect", "2 effects") }}, Options{},
		must(func(ctx context.Context, g gomega.Gomega, t *Trial) {
			trial = t
			holds(ctx, g, t)
		}, 0))
	if got := report.Results[1]; report.Verdict != Failed || got.Observed != "2 effects" || got.Fix != "Mend it." {
		t.Errorf("got %+v", report)
	}
}

func TestBadSelections(t *testing.T) {
	for want, options := range map[string]Options{
		`only: "x"`:               {Only: []string{"x"}},
		`skip: "["`:               {Skip: []string{"["}},
		`known failures: "y"`:     {KnownFailures: []string{"y"}},
		"no scenario is selected": {Only: []string{"*.X"}, Skip: []string{"receiver.*"}},
	} {
		if _, _, err := choose([]Scenario[*Trial]{must(holds, 0)}, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestExitZeroMeansNothingBlocks(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		report := Report{Strict: rapid.Bool().Draw(t, "strict"), Results: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Result {
			r := Result{Level: rapid.SampledFrom([]Level{Must, Should}).Draw(t, "level"), Extended: rapid.Bool().Draw(t, "extended"), KnownFailure: rapid.Bool().Draw(t, "known")}
			r.set(rapid.SampledFrom([]Outcome{Pass, Fail, Warn, NotApplicable, NotChecked, Error}).Draw(t, "outcome"), "", "")
			return r
		}), 1, 4).Draw(t, "results")}
		report.judge(true, nil)
		if blocked := slices.ContainsFunc(report.Results, func(r Result) bool { return r.Blocks }); blocked != (report.Verdict.ExitCode() != 0) {
			t.Fatalf("verdict %s, but blocked is %v", report.Verdict, blocked)
		}
		unseen := slices.ContainsFunc(report.Results, func(r Result) bool {
			return r.Level == Must && (r.Outcome == Fail || r.Outcome == Error || r.Outcome == NotChecked && !r.Extended)
		})
		if unseen && report.Verdict == Certified {
			t.Fatal("certified, though a must was not seen to hold")
		}
	})
}

func TestNoSpellingOfASecretSurvives(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z0-9+/<&" ]{12,40}`).Draw(t, "secret")
		spelling := rapid.SampledFrom(redact.Spellings([]byte(secret))).Draw(t, "spelling")
		var secrets redact.Redactor
		secrets.Add(secret)
		// The secret lies across the place where the text is cut.
		result := Result{Observed: strings.Repeat("x", maxExcerpt-rapid.IntRange(0, 60).Draw(t, "before the cut")) + spelling, Evidence: []Evidence{{Response: spelling}}}
		result.redact(&secrets)
		text, _ := json.Marshal(result)
		if strings.Contains(result.Observed+result.Evidence[0].Response, spelling[:8]) {
			t.Fatalf("%s shows the start of %s", text, spelling)
		}
	})
}

func FuzzSay(f *testing.F) {
	f.Add("1 effect", "100% of\x1f 3\x03")
	f.Fuzz(func(t *testing.T, expected, observed string) {
		// A subject's text may hold the separators, and must not be able to move itself into the other phrase.
		spelt := strings.NewReplacer("\x01", `\x01`, "\x02", `\x02`, "\x03", `\x03`, "\x1f", `\x1f`).Replace
		if e, o := parseSaying(Say(expected, observed) + "\nGomega's own words"); e != spelt(expected) || o != spelt(observed) {
			t.Fatalf("%q and %q came back as %q and %q", expected, observed, e, o)
		}
	})
}
