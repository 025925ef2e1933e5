package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
)

var errInterrupted = errors.New("the run was interrupted")

// smallCrowd is how many scenarios run again together. The whole crowd may be what held them up.
const smallCrowd = 8

// Options are the settings that receiver and sender runs share.
type Options struct {
	// Only and Skip select scenarios by id. In a pattern, * stands for any text, dots included. Calibration always runs.
	Only, Skip []string
	// KnownFailures are patterns of scenarios that are expected to fail. They still run, and one that passes fails the run.
	KnownFailures []string
	// Strict lets no warning through, and nothing that was not checked.
	Strict bool
	// Concurrency limits the scenarios that run at once. Zero overlaps all that can be overlapped.
	Concurrency int
	// Wait is how long the subject may take to come up. Zero means 2 s.
	Wait time.Duration
	// Disruptive allows the scenarios that can hurt a shared system.
	Disruptive bool
	// Credentials are further texts to keep out of the report, such as the token that a hook sends.
	Credentials []string
	// Observer, if set, follows the run.
	Observer Observer
	// Reproduce, if set, returns the command that runs one scenario again, or all of them if the id is empty.
	Reproduce func(id string) string
}

// patience returns Wait or its default.
func (o Options) patience() time.Duration { return cmp.Or(o.Wait, 2*time.Second) }

// subject is what the runner needs of a receiver or sender under test. S is the handle that scenarios get.
type subject[S any] interface {
	// plan describes the run before anything is sent.
	plan(selected []Rule) Plan
	// bind returns the handle through which one trial acts.
	bind(*Trial) S
	// lacks returns the needs that are not met, and a sentence on how to meet them.
	lacks(Needs) (Needs, string)
	// recount looks again at what trials saw, and may overturn or reopen them.
	recount(context.Context)
	// describe adds the subject's own fields to the report.
	describe(*Report)
}

// run is the state that trials share.
type run struct {
	Options
	secrets  *redact.Redactor
	observed sync.Mutex
}

// certify runs a catalogue. The error is for bad usage; whatever the subject does ends in a report.
func certify[S any](ctx context.Context, s subject[S], catalogue []Scenario[S], options Options, secrets *redact.Redactor) (*Report, error) {
	selected, deselected, err := choose(catalogue, options)
	if err != nil {
		return nil, err
	}
	secrets.AddTokens(options.Credentials...)
	began := time.Now()
	r := &runner[S]{run: &run{Options: options, secrets: secrets}, subject: s, scenarios: selected, trials: make([]*Trial, len(selected))}

	rules := make([]Rule, len(selected))
	for i, scenario := range selected {
		rules[i] = scenario.Rule()
	}
	plan := s.plan(rules)
	plan.Scenarios, plan.Target = len(selected), secrets.Text(plan.Target)
	r.observe(func(o Observer) { o.Begin(plan) })

	r.stage(ctx, Calibration)
	calibrated := !slices.ContainsFunc(r.trials, func(t *Trial) bool {
		return t != nil && (t.result.Outcome == Fail || t.result.Outcome == Error)
	})
	if calibrated {
		r.stage(ctx, Overlapped)
		r.again(ctx)
		r.stage(ctx, Apart)
		for s.recount(ctx); r.again(ctx); {
			s.recount(ctx)
		}
		r.inTurn(ctx, Last)
		r.inTurn(ctx, Final)
		for _, trial := range r.trials {
			if trial != nil && trial.lastLook != nil {
				trial.lastLook(ctx)
			}
		}
	}

	report := &Report{
		Format: ReportFormat, Catalogue: CatalogueVersion, Subject: plan.Subject, Target: plan.Target,
		Strict: options.Strict, Interrupted: ctx.Err() != nil, StartedAt: began.UTC().Format(time.RFC3339),
	}
	s.describe(report)
	for _, trial := range r.trials {
		if trial != nil {
			report.Results = append(report.Results, r.publish(trial))
		}
	}
	report.judge(calibrated, deselected)
	report.redact(secrets)
	report.DurationMS = time.Since(began).Milliseconds()
	return report, nil
}

type runner[S any] struct {
	*run
	subject   subject[S]
	scenarios []Scenario[S]
	trials    []*Trial
}

func (r *runner[S]) stage(ctx context.Context, stage Stage) {
	limit := 1
	if stage == Overlapped {
		limit = cmp.Or(r.Concurrency, len(r.scenarios))
	}
	r.each(ctx, stage, limit, func(*Trial) bool { return true })
	together := func(t *Trial) bool { return t != nil && t.again && t.together }
	for slices.ContainsFunc(r.trials, together) {
		r.each(ctx, stage, min(limit, smallCrowd), together)
	}
}

// inTurn settles each of a stage's scenarios before the next, which may leave the subject unfit for a second run.
func (r *runner[S]) inTurn(ctx context.Context, stage Stage) {
	for i, scenario := range r.scenarios {
		if scenario.Stage == stage {
			for r.replace(i, r.try(ctx, scenario, false)); r.again(ctx); {
			}
		}
	}
}

// each runs those of a stage's scenarios that are due, going by their latest trial.
func (r *runner[S]) each(ctx context.Context, stage Stage, limit int, due func(*Trial) bool) {
	var group errgroup.Group
	group.SetLimit(limit)
	for i, scenario := range r.scenarios {
		if scenario.Stage == stage && due(r.trials[i]) {
			group.Go(func() error {
				r.replace(i, r.try(ctx, scenario, false))
				return nil
			})
		}
	}
	_ = group.Wait()
}

// again runs alone each trial that asked for it, and reports whether there was one.
func (r *runner[S]) again(ctx context.Context) bool {
	ran := false
	for i, trial := range r.trials {
		if trial != nil && trial.again {
			r.replace(i, r.try(ctx, r.scenarios[i], true))
			ran = true
		}
	}
	return ran
}

func (r *runner[S]) replace(i int, t *Trial) {
	if r.trials[i] != nil {
		r.trials[i].next = t
	}
	r.trials[i] = t
}

// try runs one scenario. The command, go test, Ginkgo and the mutation tests all come through here.
func (r *runner[S]) try(ctx context.Context, scenario Scenario[S], alone bool) *Trial {
	t := &Trial{run: r.run, began: time.Now(), stage: scenario.Stage, alone: alone, fix: scenario.Fix, result: Result{
		ID: scenario.ID, Level: scenario.Level, Outcome: Pass, Requirement: scenario.Requirement,
		Why: scenario.Why, Fix: scenario.Fix, Extended: scenario.Needs.extended(),
	}}
	if scenario.Needs&Logs == 0 {
		t.shownBy = scenario.ID
	}
	t.play(ctx, func(g gomega.Gomega) {
		handle := r.subject.bind(t)
		// A calibration that was cut short has not learnt enough to say what applies.
		if ctx.Err() != nil {
			t.Abort(errInterrupted)
		}
		if scenario.Unless != nil {
			if reason := scenario.Unless(handle); reason != "" {
				t.NotApplicable(reason)
			}
		}
		if missing, unlock := r.subject.lacks(scenario.Needs); missing != 0 {
			t.edit(func(result *Result) {
				result.Missing = missing.Names()
				result.Extended = result.Extended || missing&Disruptive != 0
			})
			t.NotChecked("needs "+strings.Join(missing.Names(), " and "), unlock)
		}
		scenario.Run(ctx, g, handle)
	})
	if !t.again {
		r.progress(t)
	}
	return t
}

// publish returns a trial's result as others may see it.
func (r *run) publish(t *Trial) Result {
	t.mu.Lock()
	result := t.result
	result.Evidence = append([]Evidence{}, result.Evidence...)
	t.mu.Unlock()

	result.KnownFailure = matchAny(r.KnownFailures, result.ID)
	switch result.Outcome {
	case Pass, NotApplicable:
		result.Fix = ""
	case Fail, Warn, Error:
		if r.Reproduce != nil {
			result.Reproduce = r.Reproduce(t.shownBy)
		}
	}
	// The scenario's fix is for a defect of the subject, which an error does not show.
	if result.Outcome == Error && !t.advised {
		result.Fix = ""
	}
	result.redact(r.secrets)
	return result
}

func (r *run) observe(tell func(Observer)) {
	if r.Observer != nil {
		r.observed.Lock()
		defer r.observed.Unlock()
		tell(r.Observer)
	}
}

func (r *run) progress(t *Trial) { r.observe(func(o Observer) { o.Progress(r.publish(t)) }) }

// note tells the user what the run is waiting for.
func (r *run) note(text string) {
	r.observe(func(o Observer) { o.Note(plain.Line(r.secrets.Text(text))) })
}
