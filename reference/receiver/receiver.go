// Package receiver takes in webhooks so that none that was acknowledged is lost, and none has its effect twice.
//
// A [Receiver] is an http.Handler. It verifies a request, stores its events in an inbox under a unique index, and
// answers 2xx once they are durable. [Receiver.Run] then gives each event to its [Handler], with retries.
//
//	hooks, err := receiver.New(ctx, receiver.Config{
//		Scheme: signature.Stripe, Secret: secret, DB: db, Source: "stripe",
//		Handlers: map[string]receiver.Handler{"invoice.paid": {Apply: credit}},
//	})
//	…
//	mux.Handle("/webhook", hooks)
//	go hooks.Run(ctx)
package receiver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

const (
	// intakeTimeout is how long a request waits for the database before the provider is told to retry.
	intakeTimeout = 10 * time.Second
	// maxBatch bounds the rows of one request, each of which takes far more memory than the smallest item.
	maxBatch = 20_000
)

// Receiver is one webhook endpoint and its worker.
type Receiver struct {
	config Config
	log    *slog.Logger
	gate   *gate
	reader reader
	inbox  inbox.Inbox

	intake  *batcher[[]inbox.Event]
	settler *batcher[settlement]
	wake    chan struct{}
	// handling holds the large bodies of the events that workers have in hand.
	handling bodies.Budget

	success           int
	defaultVersions   []string
	replayableForEver bool
}

// New checks the configuration, and creates or upgrades the inbox's tables.
func New(ctx context.Context, config Config) (*Receiver, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if config.DB == nil || config.Source == "" {
		return nil, errors.New("a receiver needs a database, and a source to name its events there")
	}
	r := &Receiver{
		config: config, log: config.Logger.With("source", config.Source), reader: newReader(config.Scheme),
		inbox: inbox.Of(config.DB, config.Source), wake: make(chan struct{}, 1), success: http.StatusOK,
		handling: bodies.NewBudget(),
	}
	if r.gate, err = newGate(config, r.log); err != nil {
		return nil, err
	}
	r.learn(config.Scheme.Facts())

	r.intake = &batcher[[]inbox.Event]{lanes: 1, limit: 256, timeout: intakeTimeout, commit: r.add}
	// SQLite has one writer, so handlers share its commits. PostgreSQL merges concurrent commits itself; the few
	// lanes leave connections free for intake.
	r.settler = &batcher[settlement]{lanes: 1, limit: 32, timeout: config.Timeout, commit: r.settle}
	if config.DB.Dialect == store.PostgreSQL {
		r.settler.lanes, r.settler.limit = 8, 1
		if pool := config.DB.Stats().MaxOpenConnections; pool > 0 {
			r.settler.lanes = max(1, pool/2)
		}
	}
	if err := inbox.Migrate(ctx, config.DB); err != nil {
		return nil, err
	}
	return r, nil
}

// learn takes in what the provider does and expects.
func (r *Receiver) learn(facts signature.Facts) {
	if statuses := facts.SuccessStatus.Value; len(statuses) > 0 {
		r.success = statuses[0]
	}
	if r.reader.paths.SchemaPath != "" {
		r.defaultVersions = []string{"1"}
	}
	window := facts.Past.Value
	if facts.SignsTimestamp && r.config.Tolerance > 0 {
		window = r.config.Tolerance
	}
	// A request stamped ahead of the clock stays valid for two windows.
	r.replayableForEver = window == 0 || window >= r.config.Retention/2
}

// ServeHTTP acknowledges a genuine request once its events are durable, whether they are new or duplicates.
// The server should have a ReadTimeout.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.gate.admit(w, request, func(d delivery) { r.store(w, request, d) })
}

func (r *Receiver) store(w http.ResponseWriter, request *http.Request, d delivery) {
	if r.reader.paths.Batch && gjson.GetBytes(d.Body, "#").Int() > maxBatch {
		r.gate.refuse(w, request, http.StatusRequestEntityTooLarge, fmt.Sprintf("the batch has over %d events", maxBatch))
		return
	}
	// Storing goes on if the provider hangs up, for it may never retry.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), intakeTimeout)
	defer cancel()
	var err error
	select {
	case err = <-r.intake.submit(ctx, r.reader.events(d)):
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		r.log.Error("event not stored", "error", err)
		w.Header().Set("Retry-After", "5")
		http.Error(w, "the event was not stored: send it again", http.StatusServiceUnavailable)
		return
	}
	// Discord wants a content type even with no body.
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(r.success)
}

func (r *Receiver) add(ctx context.Context, deliveries [][]inbox.Event) error {
	defer r.wakeWorker()
	return r.inbox.Add(ctx, slices.Concat(deliveries...))
}
