// Package sender delivers webhooks durably, at least once, from an outbox in the application's own database.
//
//	s, err := sender.New(ctx, db, sender.Config{})
//	go s.Run(ctx)
//	…
//	_, err = s.Enqueue(ctx, tx, sender.Event{Tenant: "acme", Type: "invoice.paid", Data: data})
//	err = tx.Commit() // the event is sent if, and only if, this succeeds
//
// Any number of processes may enqueue and run on one PostgreSQL database. A crash can repeat a request,
// always with the same event id, so receivers must deduplicate.
package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/sender/guard"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

// The errors that a caller can cause. Any other error is the database's.
var (
	ErrInvalid    = errors.New("invalid")
	ErrNotFound   = errors.New("not found")
	ErrConflict   = errors.New("conflict")
	ErrUnverified = errors.New("the endpoint failed verification")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Config adjusts a Sender. The zero value suits production.
type Config struct {
	// Scheme signs for endpoints that name none: signature.Standard by default.
	Scheme *signature.Scheme
	// Schemes are those, beside the built-in ones, that an endpoint may name.
	Schemes []*signature.Scheme
	Policy  Policy
	// Guard says which addresses may be reached. Its timeouts are taken from Policy.
	Guard guard.Options

	// EndpointConcurrency is how many requests this process may have open to one endpoint: 32 by default.
	EndpointConcurrency int
	// Concurrency is how many requests are shared out among the endpoints that have work: 1024 by default.
	// Each gets at least one, so hanging endpoints cannot use them all up.
	Concurrency int

	// Retention is how long finished deliveries, dead ones included, are kept: 30 days by default.
	Retention time.Duration
	// DigestInterval is how often each tenant is told of its dead deliveries: daily by default, never if negative.
	DigestInterval time.Duration
	// OnDigest also gets each digest, to pass on by a way that works when all of a tenant's endpoints are down.
	// After an error, that digest is offered again each minute, for up to a day while this process runs.
	OnDigest func(context.Context, Digest) error

	// Logger is slog.Default() by default. It gets no secret, URL or payload.
	Logger *slog.Logger
}

// Sender is an outbox and its dispatcher. It is safe for concurrent use.
type Sender struct {
	config   Config
	db       *store.DB
	outbox   *outbox.Outbox
	guard    *guard.Guard
	direct   *guard.Guard // follows no redirect, for the answer to a challenge must come from the URL itself
	schemes  map[string]*signature.Scheme
	metrics  *metrics
	dispatch atomic.Pointer[dispatcher] // set while Run runs
}

// New creates or upgrades the outbox's tables. Nothing is delivered until some process calls Run.
// A PostgreSQL pool must use pgx's driver.
func New(ctx context.Context, db *store.DB, config Config) (*Sender, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	box, err := outbox.Open(ctx, db, pipeline)
	if err != nil {
		return nil, err
	}
	if db.Dialect == store.PostgreSQL {
		if err := withPgx(ctx, db, func(*pgx.Conn) error { return nil }); err != nil {
			return nil, err
		}
	}
	s := &Sender{config: config, db: db, outbox: box, guard: guard.New(config.Guard), schemes: map[string]*signature.Scheme{}}
	config.Guard.MaxRedirects = 0
	s.direct, s.metrics = guard.New(config.Guard), newMetrics(s)
	for _, scheme := range append(append(signature.Builtin(), config.Schemes...), config.Scheme) {
		s.schemes[scheme.Name()] = scheme
	}
	return s, nil
}

func (c Config) withDefaults() (_ Config, err error) {
	if c.EndpointConcurrency < 0 || c.Concurrency < 0 || c.Retention < 0 {
		return c, invalid("configuration: concurrency and retention cannot be negative")
	}
	if c.Policy, err = c.Policy.withDefaults(); err != nil {
		return c, err
	}
	c.Scheme = cmp.Or(c.Scheme, signature.Standard)
	c.Guard.Timeout, c.Guard.ConnectTimeout = c.Policy.Timeout, c.Policy.ConnectTimeout
	c.EndpointConcurrency = cmp.Or(c.EndpointConcurrency, 32)
	c.Concurrency = cmp.Or(c.Concurrency, 1024)
	c.Guard.MaxIdleConnsPerHost = cmp.Or(c.Guard.MaxIdleConnsPerHost, c.Concurrency) // many endpoints may share a host
	c.Retention = cmp.Or(c.Retention, 30*24*time.Hour)
	c.DigestInterval = cmp.Or(c.DigestInterval, 24*time.Hour)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}

// Policy returns the retry policy, with its defaults filled in.
func (s *Sender) Policy() Policy { return s.config.Policy }

// Run delivers, prunes and sends digests until ctx ends. It outlasts a database that is down, logging the errors.
// Before it returns, open requests finish, within Policy.Timeout, and are recorded.
func (s *Sender) Run(ctx context.Context) error {
	d := newDispatcher(s)
	if !s.dispatch.CompareAndSwap(nil, d) {
		return errors.New("the sender is already running")
	}
	defer s.dispatch.Store(nil)
	defer s.guard.CloseIdleConnections()
	defer s.direct.CloseIdleConnections()
	d.run(ctx)
	return nil
}
