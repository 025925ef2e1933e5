package outbox

import (
	"context"
	"time"
)

// AddToken saves the hash of a tenant's credential.
func (o *Outbox) AddToken(ctx context.Context, hash []byte, tenant string, expires time.Time) error {
	return o.exec(ctx, `INSERT INTO conform_outbox_tokens (hash, tenant, expires_at) VALUES ($1, $2, $3)`, hash, tenant, microsOf(expires))
}

// TokenTenant returns the tenant of a credential that is still valid, or sql.ErrNoRows.
func (o *Outbox) TokenTenant(ctx context.Context, hash []byte, now time.Time) (tenant string, err error) {
	err = o.db.QueryRowContext(ctx, `SELECT tenant FROM conform_outbox_tokens WHERE hash = $1 AND expires_at > $2`, hash, microsOf(now)).Scan(&tenant)
	return tenant, err
}

// RemoveTokens ends all of a tenant's credentials.
func (o *Outbox) RemoveTokens(ctx context.Context, tenant string) error {
	return o.exec(ctx, `DELETE FROM conform_outbox_tokens WHERE tenant = $1`, tenant)
}
