package sender

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/signature"
)

// challenge proves that whoever runs the URL wants these webhooks.
func (s *Sender) challenge(ctx context.Context, d outbox.Destination) error {
	t, now := s.newTarget(d), time.Now()
	if t.err != nil {
		return t.err
	}
	token, _ := signature.Versioned.NewChallenge(now)
	own, hasOwn := t.scheme.NewChallenge(now)
	request := token
	switch {
	case hasOwn && t.scheme.Definition().Handshake == "challenge-header":
		// That challenge is optional, and leaves the body free. So one request offers both ways to answer.
		request.Headers = own.Headers
	case hasOwn:
		request = own
	}
	x := t.exchange(ctx, s.direct, message{id: request.ID, attemptID: newID("att_", now), body: request.Body, headers: request.Headers}, now, math.MaxInt64)
	if x.answer.Status == 0 {
		return fmt.Errorf("%w: %s", ErrUnverified, t.excerpt(x, nil))
	}
	secret := signature.Secret(d.Secret)
	err := token.Check(secret, x.answer)
	if key, _ := t.scheme.Key(secret); err == nil || token.Check(signature.Secret(key), x.answer) == nil {
		return nil
	}
	if hasOwn {
		err = own.Check(secret, x.answer)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnverified, err)
	}
	return nil
}
