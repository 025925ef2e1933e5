package harness

import (
	"context"
	"strings"

	"github.com/onsi/gomega"
)

// Rule is the part of a scenario that people read.
type Rule struct {
	ID          string `json:"id"`
	Level       Level  `json:"level"`
	Requirement string `json:"requirement"`
	Why         string `json:"why"`
	Fix         string `json:"fix"`
	Needs       Needs  `json:"-"`
	Cost        Cost   `json:"-"`
}

// Cost is about what a receiver scenario sends: its requests, and the valid events among them. Zero means a few.
type Cost struct{ Requests, Events int }

// Group returns the second part of the id, such as "duplicate".
func (r Rule) Group() string {
	_, rest, _ := strings.Cut(r.ID, ".")
	group, _, _ := strings.Cut(rest, ".")
	return group
}

// Scenario is one requirement, and the way to check it on a subject of type S.
type Scenario[S any] struct {
	// ID is side.group.name, with a further part for a row of a table.
	ID    string
	Level Level
	// Requirement, Why and Fix are plain sentences, for a reader who may never have seen Go.
	Requirement, Why, Fix string
	Needs                 Needs
	Stage                 Stage
	Cost                  Cost
	// Unless, if set, returns the reason why the scenario does not apply, or "". It is asked before Needs.
	Unless func(S) string
	// Run asserts with g, giving each assertion a [Say]. A body that asserts nothing is an error, not a pass.
	Run func(ctx context.Context, g gomega.Gomega, subject S)
}

// Rule returns the scenario without its body.
func (s Scenario[S]) Rule() Rule {
	return Rule{ID: s.ID, Level: s.Level, Requirement: s.Requirement, Why: s.Why, Fix: s.Fix, Needs: s.Needs, Cost: s.Cost}
}

// Stage says when a scenario runs.
type Stage int

// The stages. They run in the order Calibration, Overlapped, Apart, the subject's recount, Last, Final.
const (
	// Overlapped scenarios run together.
	Overlapped Stage = iota
	// Calibration runs first, whatever is selected. If it fails, the run ends with the verdict error.
	Calibration
	// Apart scenarios can disturb others, so they run one at a time.
	Apart
	// Last scenarios restart the subject, or look back on the whole run. They run one at a time.
	Last
	// Final scenarios can shut conform out, or block the subject's queue. They run one at a time, when nothing else is left.
	Final
)

// Needs is a set of hooks and settings.
type Needs uint32

// The needs. Effects and Network are core: without them there is no certificate. Any other makes a scenario extended,
// except that Disruptive does so only where it is withheld.
const (
	Effects Needs = 1 << iota
	Network
	Disruptive
	Listen
	PreviousSecret
	RetiredSecret
	Restart
	Replica
	State
	Logs
	Rotate
	CheckURL
	TLS
	Remove
	EmitRollback
	Status
	Redrive
)

// Names returns the needs in the set, as reports spell them.
func (n Needs) Names() []string {
	var names []string
	for bit, name := range [...]string{
		"effects", "network", "disruptive", "effects-listen", "previous-secret", "retired-secret", "restart", "replica", "state",
		"logs", "rotate", "check_url", "tls", "remove", "emit_rollback", "status", "redrive",
	} {
		if n&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// extended reports whether a scenario with these needs asks for an optional hook.
func (n Needs) extended() bool { return n&^(Effects|Network|Disruptive) != 0 }
