package sender

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/store"
)

// MaxPayload is the limit on an event's Data or Body, in bytes.
const MaxPayload = 1 << 20

// The types of the events that the sender makes itself.
const (
	TypeTest   = "webhook.test"
	TypeDigest = "webhook.digest"
)

// Event is something to tell a tenant's endpoints.
type Event struct {
	// ID is generated if it is empty. Giving one makes enqueueing safe to repeat while the event is retained.
	ID string `json:"id"`
	// Tenant is the integrator whose endpoints get the event. The empty name is a tenant like any other.
	Tenant string `json:"tenant"`
	Type   string `json:"type"`
	// Version is that of the payload's format: 1 by default.
	Version int `json:"version"`
	// Resource names what the event is about. An ordered endpoint gets the events of one resource in turn.
	Resource string `json:"resource"`
	// Endpoint, if set, is the id of the one endpoint to send to, whatever its subscriptions.
	Endpoint string `json:"endpoint"`
	// Data is JSON, sent as "data" in an envelope with the id, type, version and time.
	Data json.RawMessage `json:"data"`
	// Body is JSON that is sent as it is, in place of the envelope.
	Body json.RawMessage `json:"body"`
}

// Receipt acknowledges an event.
type Receipt struct {
	EventID string `json:"id"`
	// Deliveries is how many endpoints it will go to.
	Deliveries int `json:"deliveries"`
	// Repeat is set if the event was already stored, and so nothing was added.
	Repeat bool `json:"repeat,omitempty"`
}

// Enqueue stores an event inside the caller's transaction. It is sent once that commits, and never if it rolls back.
func (s *Sender) Enqueue(ctx context.Context, tx *sql.Tx, event Event) (Receipt, error) {
	row, err := event.serialise(time.Now())
	if err != nil {
		return Receipt{}, err
	}
	endpoints, repeat, err := s.outbox.Enqueue(ctx, tx, row, true)
	if s.db.Dialect == store.SQLite {
		// There is no hook on a commit, and no need of one: the claim waits for the caller's write lock.
		s.wake(false, endpoints...)
	}
	return receipt(row, endpoints, repeat, err)
}

// Emit stores an event in a transaction of its own. It returns once the event is durable, and waits for no delivery.
func (s *Sender) Emit(ctx context.Context, event Event) (Receipt, error) {
	row, err := event.serialise(time.Now())
	if err != nil {
		return Receipt{}, err
	}
	var endpoints []int64
	var repeat bool
	err = s.db.Write(ctx, func(tx *sql.Tx) (err error) {
		// NOTIFY makes PostgreSQL commit one transaction at a time, so it is used only if no dispatcher is at hand.
		endpoints, repeat, err = s.outbox.Enqueue(ctx, tx, row, s.dispatch.Load() == nil)
		return err
	})
	s.wake(false, endpoints...)
	return receipt(row, endpoints, repeat, err)
}

func receipt(row outbox.Event, endpoints []int64, repeat bool, err error) (Receipt, error) {
	switch {
	case errors.Is(err, outbox.ErrEventIDReused):
		return Receipt{}, fmt.Errorf("%w: event %s: %w", ErrConflict, row.ID, err)
	case errors.Is(err, outbox.ErrNoAddressee):
		return Receipt{}, fmt.Errorf("%w: %w", ErrNotFound, err)
	case err != nil:
		return Receipt{}, fmt.Errorf("storing the event: %w", err)
	}
	return Receipt{EventID: row.ID, Deliveries: len(endpoints), Repeat: repeat}, nil
}

func (s *Sender) wake(changed bool, endpoints ...int64) {
	if d := s.dispatch.Load(); d != nil && len(endpoints) > 0 {
		d.wake(changed, endpoints...)
	}
}

// Ids and types travel in headers. An id has no dot, which divides the text that some schemes sign.
var (
	idForm   = regexp.MustCompile(`^[\w:-]{1,128}$`)
	typeForm = regexp.MustCompile(`^[\w.:/-]{1,128}$`)
)

func checkType(name string) error {
	if !typeForm.MatchString(name) {
		return invalid("event type: it needs 1 to 128 letters, digits and . _ - : /")
	}
	return nil
}

// checkNames refuses text that a database could not store, or that could forge a line of a log.
func checkNames(what string, names ...string) error {
	for _, name := range names {
		if len(name) > 256 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return invalid("%s: the limit is 256 bytes of UTF-8, with no control characters", what)
		}
	}
	return nil
}

func (e Event) check() error {
	switch {
	case e.ID != "" && !idForm.MatchString(e.ID):
		return invalid("event id: it needs 1 to 128 letters, digits and _ - :")
	case e.Version < 0 || e.Version > math.MaxInt32:
		return invalid("event version: it must be a positive 32-bit number")
	case len(e.Data) > 0 && len(e.Body) > 0:
		return invalid("event: give data or body, not both")
	case len(e.Data)+len(e.Body) > MaxPayload:
		return invalid("event: its %d bytes are over the limit of 1 MiB", len(e.Data)+len(e.Body))
	}
	return cmp.Or(checkType(e.Type), checkNames("tenant", e.Tenant), checkNames("resource", e.Resource), checkNames("endpoint", e.Endpoint))
}

// serialise makes the bytes that every attempt will send.
func (e Event) serialise(now time.Time) (outbox.Event, error) {
	// Many JSON encoders write null for a field that is not set.
	if string(e.Body) == "null" {
		e.Body = nil
	}
	if string(e.Data) == "null" {
		e.Data = nil
	}
	if err := e.check(); err != nil {
		return outbox.Event{}, err
	}
	row := outbox.Event{ID: e.ID, Tenant: e.Tenant, Type: e.Type, Version: cmp.Or(e.Version, 1),
		Resource: e.Resource, Endpoint: e.Endpoint, CreatedAt: now}
	if row.ID == "" {
		row.ID = newID("evt_", now)
	}
	payload := []byte(e.Body)
	var valid bool
	if len(e.Body) > 0 {
		row.Body, valid = payload, json.Valid(payload)
	} else {
		if len(e.Data) == 0 {
			e.Data = json.RawMessage("{}")
		}
		// "timestamp" is the name that Standard Webhooks gives the time.
		body := bytes.NewBuffer(make([]byte, 0, len(e.Data)+256))
		fmt.Fprintf(body, `{"id":"%s","type":"%s","version":%d,"created_at":"%[4]s","timestamp":"%[4]s","data":`,
			row.ID, row.Type, row.Version, now.UTC().Format("2006-01-02T15:04:05.000Z"))
		start := body.Len()
		valid = json.Compact(body, e.Data) == nil
		row.Body = append(body.Bytes(), '}')
		payload = row.Body[start:]
	}
	if !valid || !utf8.Valid(payload) {
		return row, invalid("event: its payload is not JSON in UTF-8") // the parser's own error quotes the payload
	}
	if e.ID != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%d\n%s\n%s\n%s", row.Type, row.Version, row.Resource, row.Endpoint, payload))
		row.Fingerprint = sum[:]
	}
	return row, nil
}
