package harness

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/webhook-conform/conform/reference/signature"
)

// ReceiverConfig says where a receiver is, and how to see what it does. Only Target or Handler is required, but there is no
// certificate without Secret and an effect probe.
type ReceiverConfig struct {
	Options

	// Target is the receiver's URL. With Handler it is the path to request, and may be empty for "/".
	Target  string
	Handler http.Handler
	// PublicURL is the URL to sign, for schemes that sign it, if the receiver knows itself by another than Target.
	PublicURL string
	// Header is added to every request. RootCAs replaces the system's roots.
	Header  http.Header
	RootCAs *x509.CertPool
	// Rate limits the requests in a second. Zero means 10 off loopback, and no limit on it.
	Rate float64

	// Scheme is found by trying each built-in one if it is nil.
	Scheme *signature.Scheme
	// Secret signs. For a public-key scheme it is the private key.
	Secret signature.Secret
	// PreviousSecret must still work, and RetiredSecret must not.
	PreviousSecret, RetiredSecret signature.Secret
	// Tolerance and Deadline replace the scheme's replay window and time to answer.
	Tolerance, Deadline time.Duration
	// Event is a template or a captured payload, in place of the scheme's default event. EventType replaces its type.
	Event     []byte
	EventType string

	// Effects or Probe is the effect probe. Downstream is one too, alone or beside it. Each must count the business effect
	// itself, such as the mail or the credit: inbox rows or an upserted row never show a duplicate.
	Effects    func(ctx context.Context, marker string) (int, error)
	Probe      Probe
	Downstream *Downstream
	// Settle is how long to wait for late effects, in place of the longest lag seen.
	Settle time.Duration
	// RetryWithin is how long the receiver's own retry of a failed call to Downstream may take, with any lease after a restart.
	RetryWithin time.Duration

	// Setup seeds what an event refers to. If its last line is one word, that becomes the object's id.
	Setup Hook
	// State returns an object's stored state, and Order says how the receiver keeps it current.
	State Hook
	Order Order
	// Restart restarts the receiver. Replicas are the URLs of other instances that share its storage.
	Restart  Hook
	Replicas []string
	// Logs returns the receiver's log.
	Logs Hook
}

// Order is how a receiver copes with events that arrive out of order.
type Order string

// The orders. With none given, either of the first two will do.
const (
	OrderVersion   Order = "version"   // it compares the object's version
	OrderTimestamp Order = "timestamp" // it compares the event's time
	OrderRefetch   Order = "refetch"   // it fetches the object from the provider, so order does not matter
)

func (c *ReceiverConfig) check() error {
	switch {
	case c.Effects != nil && c.Probe.Count != nil:
		return errors.New("give Effects or Probe, not both")
	case slices.Contains(c.Replicas, c.Target):
		return errors.New("a replica is the target itself; give the URL of another instance")
	case c.Tolerance < 0 || c.Deadline < 0 || c.Settle < 0 || c.RetryWithin < 0 || c.Rate < 0:
		return errors.New("tolerance, deadline, settle, retry-within and rate cannot be negative")
	case !slices.Contains([]Order{"", OrderVersion, OrderTimestamp, OrderRefetch}, c.Order):
		return fmt.Errorf("order is %q; it must be version, timestamp or refetch", c.Order)
	case c.Secret != "" && (c.Secret == c.RetiredSecret || c.Secret == c.PreviousSecret), c.RetiredSecret != "" && c.RetiredSecret == c.PreviousSecret:
		return errors.New("the current, previous and retired secrets must differ")
	}
	for name, values := range c.Header {
		if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) }) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
	}
	if c.PublicURL != "" {
		if _, err := parseTarget("the public URL", c.PublicURL); err != nil {
			return err
		}
	}
	if c.Scheme == nil {
		return nil
	}
	for _, secret := range []signature.Secret{c.Secret, c.PreviousSecret, c.RetiredSecret} {
		if _, err := c.Scheme.NewSigner(secret); secret != "" && err != nil {
			return err
		}
	}
	return nil
}

// probes returns the effect probes, whichever way they were given.
func (c *ReceiverConfig) probes() (probes []Probe) {
	if c.Effects != nil {
		probes = append(probes, Probe{Name: "the Effects function", Count: func(ctx context.Context, v Values) (int, error) { return c.Effects(ctx, v["marker"]) }})
	}
	if c.Probe.Count != nil {
		probes = append(probes, c.Probe)
	}
	if c.Downstream != nil {
		probes = append(probes, c.Downstream.probe())
	}
	return probes
}

func parseTarget(what, raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case raw == "":
		return nil, errors.New("no target: give the receiver's URL, as in --target http://127.0.0.1:8080/webhook")
	case !strings.Contains(raw, "://") || err == nil && (u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == ""):
		return nil, fmt.Errorf("%s must start with http:// or https:// and name a host", what)
	case err != nil:
		return nil, fmt.Errorf("%s is not a URL: %w", what, withoutURL(err))
	}
	return u, nil
}
