package receiver

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/inbox"
)

const (
	// pollInterval bounds how long an event stored by another process waits, if that process does not handle it.
	pollInterval = time.Second
	// minPause keeps the worker from spinning on due events that another process is claiming.
	minPause      = 5 * time.Millisecond
	pruneInterval = time.Hour
	// shutdownGrace is how long running calls may go on once the worker is told to stop.
	shutdownGrace = 5 * time.Second
	maxText       = 500
)

// Run handles stored events until ctx ends, then lets running handlers finish and returns. It outlasts database
// outages. Any number of processes may run it on one database.
func (r *Receiver) Run(ctx context.Context) {
	calls, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	w := &worker{Receiver: r, held: map[*inbox.Row]struct{}{}}

	var chores sync.WaitGroup
	chores.Go(func() { r.repeat(calls, r.config.Lease/3, w.renew) })
	chores.Go(func() { r.repeat(ctx, pruneInterval, r.prune) })
	w.dispatch(ctx, calls)

	defer time.AfterFunc(shutdownGrace, cancelCalls).Stop()
	w.attempts.Wait()
	cancelCalls()
	chores.Wait()
}

// worker is the state of one Run.
type worker struct {
	*Receiver
	attempts sync.WaitGroup

	mu   sync.Mutex
	held map[*inbox.Row]struct{}
}

func (w *worker) dispatch(ctx, calls context.Context) {
	for ctx.Err() == nil {
		pause, err := w.claim(ctx, calls)
		wake := w.wake
		if err != nil && ctx.Err() == nil {
			w.log.Error("cannot take events from the inbox", "error", err)
			pause, wake = pollInterval, nil
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(pause):
		}
	}
}

// claim starts as many due events as there are free workers, and returns how long to wait if nothing wakes it.
func (w *worker) claim(ctx, calls context.Context) (time.Duration, error) {
	w.mu.Lock()
	free := w.config.Workers - len(w.held)
	w.mu.Unlock()
	if free == 0 {
		return pollInterval, nil
	}
	ctx, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	due, pending, err := w.inbox.NextDue(ctx)
	if err != nil || !pending {
		return pollInterval, err
	}
	if wait := time.Until(due); wait > 0 {
		return min(wait, pollInterval), nil
	}
	rows, err := w.inbox.Claim(ctx, free, w.config.Lease)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range rows {
		row := &rows[i]
		w.held[row] = struct{}{}
		w.attempts.Go(func() {
			w.attempt(calls, row)
			w.mu.Lock()
			delete(w.held, row)
			w.mu.Unlock()
			w.wakeWorker()
		})
	}
	return minPause, err
}

func (w *worker) renew(ctx context.Context) error {
	w.mu.Lock()
	held := slices.Collect(maps.Keys(w.held))
	w.mu.Unlock()
	if len(held) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, w.config.Lease)
	defer cancel()
	return w.inbox.Renew(ctx, held, w.config.Lease)
}

func (r *Receiver) wakeWorker() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// settlement is the end of one attempt, waiting for its commit.
type settlement struct {
	row     *inbox.Row
	handler Handler
	state   State
	delay   time.Duration
	reason  string
}

func (r *Receiver) attempt(ctx context.Context, row *inbox.Row) {
	end := settlement{row: row, state: Done}
	var err error
	switch end.handler, end.reason = r.handlerFor(row); {
	case end.reason != "":
		end.state = Ignored
	case row.Attempts > r.config.Retry.Attempts:
		err = errors.New("the last attempt never ended: its process stopped or lost the database")
	case row.Size > bodies.Small:
		var release func()
		if release, err = r.handling.Reserve(ctx, row.Size); err == nil {
			defer release()
			defer func() { row.Body = nil }() // rows that were claimed together keep each other alive
			row.Body, err = r.readBody(ctx, row)
		}
	}
	if err == nil && end.handler.Call != nil {
		ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
		err = contain(func() error { return end.handler.Call(ctx, eventOf(row)) })
		cancel()
	}
	if err == nil {
		err = <-r.settler.submit(context.WithoutCancel(ctx), end)
	}
	if err != nil && !errors.Is(err, inbox.ErrLeaseLost) {
		end = settlement{row: row, state: Failed, reason: storable(err.Error())}
		if !isPermanent(err) && row.Attempts < r.config.Retry.Attempts {
			end.state, end.delay = Pending, r.config.Retry.delay(row.Attempts)
		}
		err = <-r.settler.submit(context.WithoutCancel(ctx), end)
	}
	r.logAttempt(ctx, end, err)
}

func (r *Receiver) readBody(ctx context.Context, row *inbox.Row) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	return r.inbox.Body(ctx, row)
}

func (r *Receiver) logAttempt(ctx context.Context, end settlement, err error) {
	log := func(level slog.Level, message string, more ...any) {
		if r.log.Enabled(ctx, level) {
			about := []any{"event", storable(end.row.ID), "type", storable(end.row.Type), "attempt", end.row.Attempts}
			r.log.Log(ctx, level, message, append(about, more...)...)
		}
	}
	switch {
	case err != nil:
		log(slog.LevelError, "attempt not recorded", "error", err)
	case end.state == Failed:
		log(slog.LevelError, "event failed", "error", end.reason)
	case end.state == Pending:
		log(slog.LevelWarn, "event will be retried", "in", end.delay.Round(time.Millisecond), "error", end.reason)
	case end.state == Ignored:
		log(slog.LevelWarn, "event ignored", "reason", end.reason)
	default:
		log(slog.LevelInfo, "event handled")
	}
}

// settle commits the effects of attempts together with their new states.
func (r *Receiver) settle(ctx context.Context, batch []settlement) error {
	return r.config.DB.Write(ctx, func(tx *sql.Tx) error {
		for _, s := range batch {
			if err := contain(func() error { return s.handler.apply(ctx, tx, r.inbox, s.row) }); err != nil {
				return err
			}
			if err := r.inbox.Settle(ctx, tx, s.row, s.state, time.Now().Add(s.delay), s.reason); err != nil {
				return err
			}
		}
		return nil
	})
}

// delay is the gap after an attempt. It is cut by up to a fifth at random, so that events which failed together
// do not return together.
func (p Retry) delay(attempt int) time.Duration {
	gap := p.MaxGap
	if doublings := attempt - 1; p.FirstGap <= p.MaxGap>>doublings {
		gap = p.FirstGap << doublings
	}
	return gap - rand.N(gap/5+1)
}

func (r *Receiver) prune(ctx context.Context) error {
	before := time.Now().Add(-r.config.Retention)
	if err := r.inbox.Prune(ctx, Ignored, before); err != nil {
		return err
	}
	if r.replayableForEver {
		return nil
	}
	return r.inbox.Prune(ctx, Done, before)
}

// repeat does a chore now, and then at intervals until ctx ends.
func (r *Receiver) repeat(ctx context.Context, interval time.Duration, chore func(context.Context) error) {
	for ctx.Err() == nil {
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			r.log.Error("inbox upkeep failed", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

// storable bounds text and makes it fit for a log and for a TEXT column.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxText)], "\x00", "\uFFFD"), "\uFFFD")
}
