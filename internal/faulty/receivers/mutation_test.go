package receivers_test

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/faulty/receivers"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

// overlap runs a subtest for each name, many at once: they mostly wait, and t.Parallel would run only one for each core.
func overlap(t *testing.T, names []string, test func(t *testing.T, i int)) {
	var group errgroup.Group
	group.SetLimit(32)
	for range testenv.Passes() {
		for i, name := range names {
			group.Go(func() error {
				t.Run(name, func(t *testing.T) { test(t, i) })
				return nil
			})
		}
	}
	_ = group.Wait()
}

func certify(t *testing.T, build receivers.Build, only ...string) *harness.Report {
	t.Helper()
	return certifyWith(t, build, func(config *harness.ReceiverConfig) { config.Only = only })
}

// certifyWith certifies under a changed configuration, with any scenarios of a user's own beside the catalogue.
func certifyWith(t *testing.T, build receivers.Build, change func(*harness.ReceiverConfig), own ...harness.ReceiverScenario) *harness.Report {
	t.Helper()
	receiver, err := build.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer receiver.Close()
	config := receiver.Config
	change(&config)
	report, err := harness.CertifyReceiver(t.Context(), config, append(scenarios.Receivers(), own...))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func describe(r harness.Result) string {
	return fmt.Sprintf("%s: %s\n  sent     %s\n  expected %s\n  observed %s", r.ID, r.Outcome, r.Sent, r.Expected, r.Observed)
}

func TestEveryScenarioHasADefectToCatch(t *testing.T) {
	for _, scenario := range scenarios.Receivers() {
		worst := harness.Fail
		if scenario.Level == harness.Should {
			worst = harness.Warn
		}
		if !slices.ContainsFunc(receivers.Defects(), func(d receivers.Defect) bool { return d.Scenario == scenario.ID && d.Outcome == worst && !d.Slow }) {
			t.Errorf("no faulty receiver makes %s %s", scenario.ID, worst)
		}
	}
}

func TestEveryDefectIsCaughtForItsOwnReason(t *testing.T) {
	t.Parallel()
	defects := receivers.Defects()
	var names []string
	for _, defect := range defects {
		names = append(names, defect.Name)
	}
	overlap(t, names, func(t *testing.T, i int) {
		defect := defects[i]
		if defect.Slow && !testenv.Long() {
			t.Skip("it takes many seconds to find: set CONFORM_TEST_LONG")
		}
		report := certify(t, defect.Build, slices.Concat(defect.Beside, defect.Spares, []string{defect.Scenario})...)
		at := slices.IndexFunc(report.Results, func(r harness.Result) bool { return r.ID == defect.Scenario })
		if at < 0 {
			t.Fatalf("the scenario did not run, because of %s", describe(report.Results[0]))
		}
		result := report.Results[at]
		t.Log(describe(result))
		if result.Outcome != defect.Outcome || !regexp.MustCompile(defect.Observed).MatchString(result.Observed) {
			t.Errorf("want %s, with an observation that matches %s", defect.Outcome, defect.Observed)
		}
		if result.Sent == "" || result.Expected == "" || result.Fix == "" {
			t.Error("a finding must say what was sent, what was expected and how to fix it")
		}
		for _, other := range report.Results {
			if slices.Contains(defect.Spares, other.ID) && other.Outcome != harness.Pass {
				t.Errorf("the wrong cause is blamed: %s", describe(other))
			}
		}
		if blocked := report.Verdict.ExitCode() != 0; blocked != (defect.Outcome == harness.Fail) {
			t.Errorf("the verdict is %s: %s", report.Verdict, report.Summary)
		}
	})
}

func TestCorrectReceiversAreCertified(t *testing.T) {
	t.Parallel()
	builds := append(receivers.Correct(), receivers.Lagging(300*time.Millisecond), receivers.Loading(time.Second))
	if testenv.Long() {
		builds = append(builds, receivers.Lagging(3*time.Second), receivers.Loading(7*time.Second))
	}
	// A defect proves something only if the receiver passes without it, under the same scheme.
	only := map[*signature.Scheme][]string{}
	for _, defect := range receivers.Defects() {
		if defect.Scheme != nil {
			only[defect.Scheme] = append(only[defect.Scheme], defect.Scenario)
		}
	}
	for scheme := range only {
		builds = append(builds, receivers.Build{Name: "queued, under " + scheme.Name(), Scheme: scheme})
	}
	var names []string
	for _, build := range builds {
		names = append(names, build.Name)
	}
	overlap(t, names, func(t *testing.T, i int) {
		report := certify(t, builds[i], only[builds[i].Scheme]...)
		if report.Verdict != harness.Certified && builds[i].Scheme == nil {
			t.Errorf("the verdict is %s: %s", report.Verdict, report.Summary)
		}
		for _, result := range report.Results {
			switch {
			case result.Outcome == harness.Pass, result.Outcome == harness.NotApplicable:
			case result.Outcome == harness.NotChecked && slices.Equal(result.Missing, []string{"effects-listen"}):
			case result.Outcome == harness.Warn && result.ID == "receiver.limits.slow-downstream" && builds[i].Synchronous:
			default:
				t.Error(describe(result))
			}
		}
	})
}

func TestALateSecondEffectIsNoDuplicate(t *testing.T) {
	t.Parallel()
	if result := certify(t, receivers.SecondEffect(), "*.tampered-id").Results[1]; result.Outcome != harness.Pass {
		t.Error(describe(result))
	}
}

func TestOneLostForgeryIsNoWarning(t *testing.T) {
	t.Parallel()
	if result := certify(t, receivers.Losing(), "*.wrong-secret").Results[1]; result.Outcome != harness.Pass {
		t.Error(describe(result))
	}
}

func TestARaceThatALimitPreventsIsNoPass(t *testing.T) {
	t.Parallel()
	if result := certify(t, receivers.Shielded(), "*.concurrent").Results[1]; result.Outcome != harness.Error || !strings.Contains(result.Observed, "no race") {
		t.Error(describe(result))
	}
}

func TestWorkThatMayBeLostOrLeasedLeavesTheVerdictIncomplete(t *testing.T) {
	t.Parallel()
	builds := []receivers.Build{receivers.Lingering()}
	if testenv.Long() {
		builds = append(builds, receivers.Leasing(90*time.Second))
	}
	var names []string
	for _, build := range builds {
		names = append(names, build.Name)
	}
	overlap(t, names, func(t *testing.T, i int) {
		if report := certify(t, builds[i], "*.durability.restart"); report.Verdict != harness.Incomplete || !strings.Contains(report.Results[1].Fix, "lease") {
			t.Errorf("the verdict is %s: %s", report.Verdict, describe(report.Results[1]))
		}
	})
}

func TestARestartWithNoRetryDueIsNotChecked(t *testing.T) {
	t.Parallel()
	if result := certify(t, receivers.GivingUp(), "*.durability.restart").Results[1]; result.Outcome != harness.NotChecked || !strings.Contains(describe(result), "even with no restart") {
		t.Error(describe(result))
	}
}

// certifyOwn runs a scenario of a user's own, beside those that the patterns select.
func certifyOwn(t *testing.T, rate float64, own harness.ReceiverScenario, only ...string) *harness.Report {
	t.Helper()
	own.ID, own.Level = "receiver.own", harness.Must
	return certifyWith(t, receivers.Build{}, func(config *harness.ReceiverConfig) {
		config.Rate, config.Only = rate, append(only, own.ID)
	}, own)
}

func TestALowRateIsNotTakenForAServerThatTakesTurns(t *testing.T) {
	t.Parallel()
	report := certifyOwn(t, 1, harness.ReceiverScenario{Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
		g.Expect(r.TakesTurns(ctx, r.NewEvent(ctx))).To(gomega.BeFalse())
	}})
	if result := report.Results[1]; result.Outcome != harness.Pass {
		t.Error(describe(result))
	}
}

func TestALogIsReadAfterItsOwnTraffic(t *testing.T) {
	t.Parallel()
	sent := false
	certifyOwn(t, 0, harness.ReceiverScenario{Stage: harness.Final, Run: func(ctx context.Context, _ gomega.Gomega, r *harness.Receiver) {
		r.Logs(ctx, "nothing", func() { sent = true })
	}}, "*.logs.*")
	if !sent {
		t.Error("the scenario was given a log that was read before its traffic")
	}
}

func TestAReceiverThatStopsIsNotJudged(t *testing.T) {
	t.Parallel()
	builds := receivers.Stopping()
	var names []string
	for _, build := range builds {
		names = append(names, build.Name)
	}
	overlap(t, names, func(t *testing.T, i int) {
		report := certify(t, builds[i], "*.accept.unicode", "*.duplicate.resigned")
		if report.Verdict != harness.Incomplete || report.Count(harness.Error) != 2 {
			t.Errorf("the verdict is %s: %s\n%s", report.Verdict, report.Summary, describe(report.Results[1]))
		}
	})
}

func TestARestartThatLeavesNoSignIsSaidToHaveLeftNone(t *testing.T) {
	t.Parallel()
	report := certifyWith(t, receivers.Build{}, func(config *harness.ReceiverConfig) {
		config.Only = []string{"*.after-restart"}
		config.Restart = func(context.Context, harness.Values) ([]byte, error) { return nil, nil }
	})
	if result := report.Results[1]; !strings.Contains(result.Observed, "no sign of a restart") || !strings.Contains(fmt.Sprint(report.Notes), "--restart-cmd") {
		t.Errorf("%s\nnotes: %s", describe(result), report.Notes)
	}
}

func TestARestartMayTakeAsLongAsAStart(t *testing.T) {
	t.Parallel()
	var began, deadline time.Time
	certifyWith(t, receivers.Build{}, func(config *harness.ReceiverConfig) {
		config.Only, config.Wait = []string{"*.after-restart"}, time.Hour
		restart := config.Restart
		config.Restart = func(ctx context.Context, values harness.Values) ([]byte, error) {
			deadline, _ = ctx.Deadline()
			return restart(ctx, values)
		}
		began = time.Now()
	})
	if given := deadline.Sub(began); given < time.Hour {
		t.Errorf("the hook was given %s", given)
	}
}

func TestARefusalOfCalibrationIsPutDownToTheEncoder(t *testing.T) {
	t.Parallel()
	for cause, encode := range map[string]func([]byte) []byte{
		"json_encode": func(body []byte) []byte { return bytes.ReplaceAll(body, []byte("/"), []byte(`\/`)) },
		"json.dumps": func(body []byte) []byte {
			return []byte(strings.NewReplacer(`,"`, `, "`, `":`, `": `).Replace(string(body)))
		},
	} {
		if result := certify(t, receivers.Reencoding(signature.Shopify, encode)).Results[0]; !strings.Contains(result.Fix, cause) {
			t.Errorf("the fix does not name %s: %s", cause, result.Fix)
		}
	}
}

func TestAFindingInTheLogIsReproducedByTheWholeRun(t *testing.T) {
	t.Parallel()
	defects := receivers.Defects()
	leak := defects[slices.IndexFunc(defects, func(d receivers.Defect) bool { return d.Name == "logs the body when its call fails" })]
	report := certifyWith(t, leak.Build, func(config *harness.ReceiverConfig) {
		config.Only = append(leak.Beside, leak.Scenario)
		config.Reproduce = func(id string) string { return "again <" + id + ">" }
	})
	if result := report.Results[2]; result.ID != leak.Scenario || result.Reproduce != "again <>" {
		t.Errorf("%s\n  again    %s", describe(result), result.Reproduce)
	}
}

func TestAStateThatHoldsItsHistoryIsNotJudged(t *testing.T) {
	t.Parallel()
	if result := certify(t, receivers.Historian(), "*.stale-overwrite").Results[1]; result.Outcome != harness.Error || !strings.Contains(result.Observed, "both versions") {
		t.Error(describe(result))
	}
}

func TestWithNoSecretEveryHookLeadsToNoPassAndNoError(t *testing.T) {
	t.Parallel()
	report := certifyWith(t, receivers.Build{Downstream: true}, func(config *harness.ReceiverConfig) {
		config.Secret, config.PreviousSecret, config.RetiredSecret = "", "", ""
	})
	for _, result := range report.Results {
		if result.Outcome != harness.NotChecked && result.Outcome != harness.NotApplicable {
			t.Error(describe(result))
		}
	}
}
