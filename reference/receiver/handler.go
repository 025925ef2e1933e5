package receiver

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/inbox"
)

// AnyType, as a key of Config.Handlers, takes the events whose type has no handler of its own.
const AnyType = "*"

// Event is a verified event, as a handler sees it.
type Event struct {
	// ID is the same on every attempt. Give it to outside services as their idempotency key.
	// Under a scheme with no ids it is a digest of what was signed.
	ID   string
	Type string
	// Version is that of the event's format, or empty if it states none.
	Version string
	// ObjectID names what the event is about, or is empty.
	ObjectID    string
	ContentType string
	// Body is the request's body, byte for byte, or one item of it where the scheme sends batches.
	Body       []byte
	ReceivedAt time.Time
	// Attempt counts from 1.
	Attempt int
}

// Handler does the work for one type of event. Each function is optional; they run in the order given here.
// An error or a panic leads to another attempt. An error's text is logged and stored, so keep payloads out of it.
type Handler struct {
	// Versions lists the event formats that the handler understands; any other is acknowledged and ignored.
	// Write 2.0 as "2". Nil means version 1 under a scheme that numbers its formats, and everything under the other schemes.
	Versions []string

	// Call reaches an outside service. It runs under a lease and in no transaction, so it never delays intake.
	// It runs at least once: pass Event.ID on as an idempotency key.
	Call func(context.Context, Event) error

	// Apply changes the database, in the transaction that marks the event done. It may run again after a
	// rollback, but commits once. It should be brief, and use nothing but tx.
	Apply func(context.Context, *sql.Tx, Event) error

	// Save stores the object's new state. It is like Apply, but is skipped for an event that arrives after one with
	// a higher version of the same object or, where events carry no version, a later time.
	Save func(context.Context, *sql.Tx, Event) error

	// Kind tells Save which events are about the same sort of object, since an invoice and a customer may have the
	// same id. The default is the event's type up to its first dot or slash: "invoice" for "invoice.paid".
	Kind string
}

// Permanent marks an error that another attempt would not mend. The event fails at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// handlerFor returns the handler of an event, or the reason why it has none.
func (r *Receiver) handlerFor(row *inbox.Row) (handler Handler, reason string) {
	handler, ok := r.config.Handlers[row.Type]
	if !ok {
		if handler, ok = r.config.Handlers[AnyType]; !ok {
			return Handler{}, "no handler takes this type"
		}
	}
	versions := handler.Versions
	if versions == nil {
		versions = r.defaultVersions
	}
	if versions != nil && !slices.Contains(versions, row.Version) {
		return Handler{}, "the handler does not take this version"
	}
	return handler, ""
}

// apply runs the database half of a handler.
func (h Handler) apply(ctx context.Context, tx *sql.Tx, box inbox.Inbox, row *inbox.Row) error {
	if h.Apply != nil {
		if err := h.Apply(ctx, tx, eventOf(row)); err != nil {
			return err
		}
	}
	if h.Save == nil {
		return nil
	}
	if row.ObjectID != "" && row.ObjectClock != "" {
		family, _, _ := strings.Cut(strings.ReplaceAll(row.Type, "/", "."), ".")
		newest, err := box.Advance(ctx, tx, cmp.Or(h.Kind, family), row.Event)
		if err != nil || !newest {
			return err
		}
	}
	return h.Save(ctx, tx, eventOf(row))
}

func eventOf(row *inbox.Row) Event {
	return Event{
		ID: row.ID, Type: row.Type, Version: row.Version, ObjectID: row.ObjectID,
		ContentType: row.ContentType, Body: row.Body, ReceivedAt: row.ReceivedAt, Attempt: row.Attempts,
	}
}

// contain turns a panic into an error, so that one event cannot end the process.
func contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return work()
}
