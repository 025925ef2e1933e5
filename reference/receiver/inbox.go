package receiver

import (
	"context"

	"github.com/webhook-conform/conform/internal/inbox"
)

type (
	// State says where a received event stands.
	State = inbox.State
	// Stored is a received event and its progress: its ID, Type, State, Attempts, LastError and ReceivedAt.
	Stored = inbox.Row
)

// The states of a received event.
const (
	Pending = inbox.Pending // waiting, running, or to be retried
	Done    = inbox.Done    // handled; its body is no longer kept
	Ignored = inbox.Ignored // no handler takes its type or version
	Failed  = inbox.Failed  // out of attempts; kept until it is redriven
)

// List returns the latest events in a state, newest first, without their bodies.
func (r *Receiver) List(ctx context.Context, state State, limit int) ([]Stored, error) {
	return r.inbox.List(ctx, state, limit)
}

// Count returns the number of events in a state.
func (r *Receiver) Count(ctx context.Context, state State) (int64, error) {
	return r.inbox.Count(ctx, state)
}

// Redrive gives a failed or ignored event a fresh set of attempts. It reports whether there was such an event.
func (r *Receiver) Redrive(ctx context.Context, id string) (bool, error) {
	defer r.wakeWorker()
	return r.inbox.Redrive(ctx, id)
}

// RedriveFailed redrives every failed event, and returns their number.
func (r *Receiver) RedriveFailed(ctx context.Context) (int64, error) {
	defer r.wakeWorker()
	return r.inbox.RedriveFailed(ctx)
}
