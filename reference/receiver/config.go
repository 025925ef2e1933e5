package receiver

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

// The defaults of a [Config].
const (
	DefaultWorkers = 32
	DefaultTimeout = 30 * time.Second
	// DefaultRetention outlasts every built-in scheme's retries, and a month of resending by hand.
	DefaultRetention = 35 * 24 * time.Hour
)

const (
	defaultMaxBody = 4 << 20
	// githubMaxBody is GitHub's own cap. GitHub does not retry, so a lower limit would lose events.
	githubMaxBody = 25 << 20
)

// Config sets up a [Receiver]. Scheme, Secret, DB and Source are needed; zero values take the defaults.
type Config struct {
	Scheme *signature.Scheme
	// Secret is the shared secret, or the provider's public key.
	Secret signature.Secret
	// PreviousSecret is accepted as well until PreviousUntil. That is a date, so that a restart cannot prolong it.
	PreviousSecret signature.Secret
	PreviousUntil  time.Time
	// Tolerance is how far a signed timestamp may be from the clock. The default is the scheme's.
	Tolerance time.Duration
	// PublicURL is the address that the provider was given. It is needed where the scheme signs the URL.
	PublicURL string
	// MaxBody is the limit on a request's body, in bytes. For GitHub the default is 25 MiB.
	MaxBody int64
	// Logger gets ids, types and errors, never a secret or a payload. The default is slog.Default().
	Logger *slog.Logger

	DB *store.DB
	// Source names this endpoint's events in the database. Replicas share it; other endpoints must not.
	Source string
	// Handlers has a handler for each type of event. Any other type is acknowledged and ignored.
	Handlers map[string]Handler
	// Workers is how many events one [Receiver.Run] handles at once.
	Workers int
	// Timeout bounds a handler's Call, and again its transaction.
	Timeout time.Duration
	// Lease is how long the events of a worker that died wait for another. A live worker renews its leases.
	Lease time.Duration
	Retry Retry
	// Retention is how long ids are remembered. Where a scheme has no time window, a captured request stays
	// valid, so the ids of handled events are kept for ever.
	Retention time.Duration
}

// Retry says how a handler is retried. The defaults, 36 attempts with gaps from 5 s to 1 h, span about a day.
type Retry struct {
	Attempts int
	// The gap starts at FirstGap and doubles up to MaxGap.
	FirstGap, MaxGap time.Duration
}

func (c Config) withDefaults() (Config, error) {
	if c.Scheme == nil {
		return c, errors.New("no signature scheme is set")
	}
	if min(c.Tolerance, c.Timeout, c.Lease, c.Retention, c.Retry.FirstGap, c.Retry.MaxGap) < 0 || min(c.Workers, c.Retry.Attempts) < 0 || c.MaxBody < 0 {
		return c, errors.New("a limit or duration is negative")
	}
	if c.Scheme.Definition().Header == signature.GitHub.Definition().Header {
		c.MaxBody = cmp.Or(c.MaxBody, githubMaxBody)
	}
	c.MaxBody = cmp.Or(c.MaxBody, defaultMaxBody)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Handlers = maps.Clone(c.Handlers)
	c.Workers = cmp.Or(c.Workers, DefaultWorkers)
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.Retention = cmp.Or(c.Retention, DefaultRetention)
	c.Retry.Attempts = cmp.Or(c.Retry.Attempts, 36)
	c.Retry.FirstGap = cmp.Or(c.Retry.FirstGap, 5*time.Second)
	c.Retry.MaxGap = cmp.Or(c.Retry.MaxGap, max(c.Retry.FirstGap, time.Hour))
	if horizon := c.Scheme.Facts().RetryHorizon.Value; c.Retention <= horizon {
		return c, fmt.Errorf("the retention, %s, must be longer than the %s for which the provider retries", c.Retention, horizon)
	}
	return c, nil
}
