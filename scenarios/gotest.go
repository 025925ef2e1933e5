package scenarios

import (
	"cmp"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testrun"
)

// runSubtests certifies a subject with a subtest for each rule, and returns the report, or nil if no subtest was selected.
//
// Scenarios overlap and are recounted at the end, so all must be known before any runs. Each subtest therefore starts, which
// shows that -run and -skip let it through, and then waits for the one run.
func runSubtests(t *testing.T, rules []harness.Rule, options harness.Options, certify testrun.Certify) *harness.Report {
	t.Helper()
	var (
		outcome  testrun.Outcome
		started  []string
		turns    []chan struct{}
		finished []chan struct{}
	)
	for _, rule := range rules {
		entered, turn, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
		go func() {
			defer close(done)
			t.Run(rule.ID, func(t *testing.T) {
				close(entered)
				<-turn
				outcome.Tell(t, rule.ID)
			})
		}()
		select {
		case <-entered:
			started, turns, finished = append(started, rule.ID), append(turns, turn), append(finished, done)
		case <-done:
		}
	}
	if len(started) == 0 {
		return nil
	}
	if options.Reproduce == nil {
		options.Reproduce = func(id string) string { return "go test -run '^" + t.Name() + "$/^" + cmp.Or(id, ".*") + "$'" }
	}
	outcome = testrun.Run(t.Context(), rules, started, options, certify)
	for i, turn := range turns {
		close(turn)
		<-finished[i]
	}
	outcome.Conclude(t)
	return outcome.Report
}

// Rules returns the readable part of each scenario of a catalogue.
func Rules[S any](catalogue []harness.Scenario[S]) []harness.Rule {
	rules := make([]harness.Rule, len(catalogue))
	for i, scenario := range catalogue {
		rules[i] = scenario.Rule()
	}
	return rules
}
