package sender

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/signature"
)

// Limits on an endpoint.
const (
	maxURL    = 2048
	maxTypes  = 1000
	maxSecret = 4096
	// maxOverlap is how long an old secret may go on signing.
	maxOverlap = 7 * 24 * time.Hour
)

// Registration asks for an endpoint.
type Registration struct {
	Tenant string `json:"tenant"`
	URL    string `json:"url"`
	// Types are the event types that it gets. None, or "*", means all.
	Types []string `json:"types"`
	// Scheme names how requests are signed: Config.Scheme by default.
	Scheme string `json:"scheme"`
	// Secret is generated if it is empty.
	Secret signature.Secret `json:"secret"`
	// Ordered holds an event back until the earlier ones of its resource are delivered or dead.
	Ordered bool `json:"ordered"`
	// VerifyLater puts the challenge off until Verify, for a receiver that needs the generated secret to answer it.
	// Until then the endpoint gets no event, and after a day it is forgotten.
	VerifyLater bool `json:"verify_later"`
}

// Registered is an endpoint with what its receiver needs to verify requests.
type Registered struct {
	Endpoint
	// Secret is the shared secret, or the public key. It cannot be read again.
	Secret signature.Secret `json:"secret"`
}

// CheckURL reports whether a URL could be registered. It looks the name up, but makes no connection.
func (s *Sender) CheckURL(ctx context.Context, address string) error {
	if len(address) > maxURL {
		return invalid("URL: it is over the limit of %d bytes", maxURL)
	}
	if err := s.guard.CheckURL(ctx, address); err != nil {
		return fmt.Errorf("%w URL: %w", ErrInvalid, err)
	}
	return nil
}

// Register saves an endpoint, if its URL is allowed and it answers a challenge.
func (s *Sender) Register(ctx context.Context, r Registration) (Registered, error) {
	types, err := subscriptions(r.Types)
	if err = cmp.Or(err, checkNames("tenant", r.Tenant)); err != nil {
		return Registered{}, err
	}
	scheme, err := s.scheme(r.Scheme)
	if err != nil {
		return Registered{}, err
	}
	signing, verifying, err := secretsFor(scheme, r.Secret)
	if err != nil {
		return Registered{}, err
	}
	r.URL = strings.TrimSpace(r.URL)
	if err := s.CheckURL(ctx, r.URL); err != nil {
		return Registered{}, err
	}
	address, err := url.Parse(r.URL)
	if err != nil || strings.ToValidUTF8(r.URL, "") != r.URL {
		return Registered{}, invalid("URL: it cannot be parsed")
	}
	now := time.Now().UTC().Truncate(time.Microsecond)
	shown, _ := maskURL(address)
	d := outbox.Destination{FullURL: r.URL, Secret: string(signing),
		ID: newID("ep_", now), Tenant: r.Tenant, URL: shown, Scheme: scheme.Name(), Types: types, Ordered: r.Ordered,
		Status: Unverified, CreatedAt: now}
	if !r.VerifyLater {
		if err := s.challenge(ctx, d); err != nil && r.Secret == "" {
			return Registered{}, fmt.Errorf("%w (if it needs the secret to answer, give one, or use verify_later)", err)
		} else if err != nil {
			return Registered{}, err
		}
		d.Status = Active
	}
	if err := s.outbox.AddEndpoint(ctx, &d); err != nil {
		return Registered{}, fmt.Errorf("saving the endpoint: %w", err)
	}
	s.config.Logger.Info("endpoint registered", "endpoint", d.ID, "status", d.Status)
	return Registered{d.Endpoint, verifying}, nil
}

func subscriptions(types []string) ([]string, error) {
	if len(types) > maxTypes {
		return nil, invalid("types: the limit is %d", maxTypes)
	}
	if len(types) == 0 || slices.Contains(types, outbox.AnyType) {
		return []string{outbox.AnyType}, nil
	}
	for _, name := range types {
		if err := checkType(name); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(types))), nil
}

func (s *Sender) scheme(name string) (*signature.Scheme, error) {
	if name == "" {
		return s.config.Scheme, nil
	}
	if scheme := cmp.Or(s.schemes[name], s.schemes[strings.ToLower(name)]); scheme != nil {
		return scheme, nil
	}
	return nil, invalid("scheme %.64q: there are %s", name, strings.Join(slices.Sorted(maps.Keys(s.schemes)), ", "))
}

// secretsFor checks a secret, or makes one.
func secretsFor(scheme *signature.Scheme, given signature.Secret) (signing, verifying signature.Secret, err error) {
	if given == "" {
		signing, verifying = scheme.GenerateSecret()
		return signing, verifying, nil
	}
	if text := string(given); len(text) > maxSecret || strings.ContainsRune(text, 0) || strings.ToValidUTF8(text, "") != text {
		return "", "", invalid("secret: the limit is %d bytes of text", maxSecret)
	}
	if key, err := scheme.Key(given); err == nil && scheme.Definition().Base == signature.Standard.Name() && !scheme.Asymmetric() &&
		(len(key) < 24 || len(key) > 64) {
		return "", "", invalid("secret: Standard Webhooks asks for a key of 24 to 64 bytes, and this has %d", len(key))
	}
	if _, err = scheme.NewSigner(given); err == nil {
		verifying, err = scheme.PublicKey(given)
	}
	if err != nil {
		return "", "", invalid("secret: %v", err)
	}
	return given, verifying, nil
}

func (s *Sender) destination(ctx context.Context, scope Scope, id string) (outbox.Destination, error) {
	d, err := outbox.Destination{}, sql.ErrNoRows
	if idForm.MatchString(id) {
		d, err = s.outbox.Destination(ctx, id)
	}
	if errors.Is(err, sql.ErrNoRows) || err == nil && !scope.Covers(d.Tenant) {
		return outbox.Destination{}, fmt.Errorf("endpoint %w", ErrNotFound)
	}
	return d, err
}

// Endpoint finds an endpoint.
func (s *Sender) Endpoint(ctx context.Context, scope Scope, id string) (Endpoint, error) {
	d, err := s.destination(ctx, scope, id)
	return d.Endpoint, err
}

// Verify challenges an endpoint, and makes it active if it answers. That is also how a disabled one is enabled.
func (s *Sender) Verify(ctx context.Context, scope Scope, id string) error {
	return s.setStatus(ctx, scope, id, Active)
}

// Disable stops new events from going to an endpoint, as a 410 does. Its pending deliveries become dead.
func (s *Sender) Disable(ctx context.Context, scope Scope, id string) error {
	return s.setStatus(ctx, scope, id, Disabled)
}

// Remove erases an endpoint's URL and secrets, and cancels its pending deliveries.
func (s *Sender) Remove(ctx context.Context, scope Scope, id string) error {
	return s.setStatus(ctx, scope, id, outbox.Removed)
}

func (s *Sender) setStatus(ctx context.Context, scope Scope, id string, status EndpointStatus) error {
	d, err := s.destination(ctx, scope, id)
	if err == nil && status == Active {
		err = s.challenge(ctx, d)
	}
	if err != nil {
		return err
	}
	if err := s.outbox.SetStatus(ctx, d.Endpoint, status); err != nil {
		return fmt.Errorf("saving the endpoint: %w", err)
	}
	s.wake(true, d.Seq)
	s.config.Logger.Info("endpoint changed", "endpoint", d.ID, "status", status)
	return nil
}

// Rotate signs with a new secret from now on, generating one if it is empty, and returns what the receiver needs.
// Where the scheme lets signatures repeat, the old secret signs too until the overlap ends, in at most 7 days.
func (s *Sender) Rotate(ctx context.Context, scope Scope, id string, secret signature.Secret, overlap time.Duration) (Registered, error) {
	if overlap < 0 || overlap > maxOverlap {
		return Registered{}, invalid("overlap: it must be from 0 to %v", maxOverlap)
	}
	d, err := s.destination(ctx, scope, id)
	if err != nil {
		return Registered{}, err
	}
	scheme, err := s.scheme(d.Scheme)
	if err != nil {
		return Registered{}, err
	}
	signing, verifying, err := secretsFor(scheme, secret)
	if err != nil {
		return Registered{}, err
	}
	if err := s.outbox.Rotate(ctx, d.Seq, string(signing), time.Now().Add(overlap)); err != nil {
		return Registered{}, fmt.Errorf("saving the secret: %w", err)
	}
	s.wake(true, d.Seq)
	s.config.Logger.Info("secret rotated", "endpoint", d.ID, "overlap", overlap)
	return Registered{d.Endpoint, verifying}, nil
}

// SendTest emits an event of TypeTest to one endpoint. It is stored, signed, retried and recorded like any other.
// Calls within one second share an event, so that an integrator cannot fill the database with them.
func (s *Sender) SendTest(ctx context.Context, scope Scope, id string) (Receipt, error) {
	d, err := s.destination(ctx, scope, id)
	if err != nil {
		return Receipt{}, err
	}
	if d.Status != Active {
		return Receipt{}, fmt.Errorf("%w: the endpoint is %s; verify it first", ErrConflict, d.Status)
	}
	return s.Emit(ctx, Event{ID: derivedID("test %d %s", time.Now().Unix(), id), Tenant: d.Tenant, Type: TypeTest, Endpoint: id,
		Data: fmt.Appendf(nil, `{"id":%q}`, id)})
}
