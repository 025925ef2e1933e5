package receivers

import (
	"slices"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

// Defect is a receiver with one thing wrong, and how the harness must report it.
type Defect struct {
	Build
	// Scenario is the id of the scenario that catches it, and Outcome what that gives.
	Scenario string
	Outcome  harness.Outcome
	// Observed is a regular expression for the result's observation.
	Observed string
	// Beside lists other scenarios that must run for the defect to show.
	Beside []string
	// Spares lists scenarios that must not blame it on something else.
	Spares []string
	// Slow marks a defect that takes many seconds to find.
	Slow bool
}

// Defects returns every faulty receiver.
func Defects() []Defect {
	return slices.Concat(acceptDefects(), signatureDefects(), replayDefects(), duplicateDefects(), failureDefects(), restartDefects(), logDefects(), otherDefects())
}

func fails(scenario, name, observed string, change func(*Receiver)) Defect {
	return Defect{Name: name, change: change, Scenario: "receiver." + scenario, Outcome: harness.Fail, Observed: observed}
}

func warns(scenario, name, observed string, change func(*Receiver)) Defect {
	d := fails(scenario, name, observed, change)
	d.Outcome = harness.Warn
	return d
}

func (d Defect) under(scheme *signature.Scheme) Defect {
	d.Scheme = scheme
	return d
}

func (d Defect) calling() Defect {
	d.Downstream = true
	return d
}

func (d Defect) beside(scenarios ...string) Defect {
	d.Beside = scenarios
	return d
}

func (d Defect) sparing(scenarios ...string) Defect {
	d.Spares = scenarios
	return d
}

func (d Defect) slow() Defect {
	d.Slow = true
	return d
}

// screening answers with a status, before reading, to the requests that a test picks.
func screening(status int, picks func(*request) bool) func(*Receiver) {
	return func(r *Receiver) { r.screen = answering(status, picks) }
}

// inspecting answers with a status to the verified requests that a test picks.
func inspecting(status int, picks func(*request) bool) func(*Receiver) {
	return func(r *Receiver) { r.inspect = answering(status, picks) }
}

func answering(status int, picks func(*request) bool) func(*request) int {
	return func(q *request) int {
		if picks(q) {
			return status
		}
		return 0
	}
}
