package sender

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// IssueToken makes a credential with which an integrator can see and redrive its own deliveries.
// Only its hash is stored.
func (s *Sender) IssueToken(ctx context.Context, tenant string, lifetime time.Duration) (string, error) {
	if lifetime <= 0 || lifetime > longestGap {
		return "", invalid("lifetime: it must be above 0 and at most a year")
	}
	if err := checkNames("tenant", tenant); err != nil {
		return "", err
	}
	token := "cft_" + rand.Text()
	hash := sha256.Sum256([]byte(token))
	if err := s.outbox.AddToken(ctx, hash[:], tenant, time.Now().Add(lifetime)); err != nil {
		return "", fmt.Errorf("saving the token: %w", err)
	}
	return token, nil
}

// Authenticate returns the scope of a token from IssueToken, or ErrNotFound if it is unknown, expired or revoked.
func (s *Sender) Authenticate(ctx context.Context, token string) (Scope, error) {
	hash := sha256.Sum256([]byte(token))
	tenant, err := s.outbox.TokenTenant(ctx, hash[:], time.Now())
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("token %w", ErrNotFound)
	}
	return Tenant(tenant), err
}

// RevokeTokens ends all of a tenant's tokens.
func (s *Sender) RevokeTokens(ctx context.Context, tenant string) error {
	if err := checkNames("tenant", tenant); err != nil {
		return err
	}
	return s.outbox.RemoveTokens(ctx, tenant)
}
