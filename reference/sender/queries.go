package sender

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxPage is the most deliveries that one call returns.
const MaxPage = 1000

// Health reports on the queue of each endpoint in a scope. Its cost does not grow with the number of deliveries.
func (s *Sender) Health(ctx context.Context, scope Scope) ([]EndpointHealth, error) {
	if err := checkNames("tenant", scope.Tenant); err != nil {
		return nil, err
	}
	return s.outbox.Health(ctx, scope, time.Now())
}

// Deliveries returns a page of deliveries, newest first: 50, unless the filter has a limit.
func (s *Sender) Deliveries(ctx context.Context, scope Scope, filter DeliveryFilter) ([]Delivery, error) {
	if filter.Limit < 0 || filter.Limit > MaxPage {
		return nil, invalid("limit: it must be from 1 to %d", MaxPage)
	}
	if !slices.Contains([]State{"", Pending, Delivered, Dead, Cancelled}, filter.State) {
		return nil, invalid("state: there are pending, delivered, dead and cancelled")
	}
	if err := checkNames("filter", scope.Tenant, filter.EndpointID, filter.EventID); err != nil {
		return nil, err
	}
	filter.Limit = cmp.Or(filter.Limit, 50)
	return s.outbox.Deliveries(ctx, scope, filter)
}

// Delivery returns a delivery with its payload and attempts.
func (s *Sender) Delivery(ctx context.Context, scope Scope, id int64) (DeliveryDetail, error) {
	detail, err := s.outbox.Delivery(ctx, scope, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("delivery %w", ErrNotFound)
	}
	return detail, err
}

// Redrive gives dead deliveries a fresh set of attempts, with the same event id and body, and returns how many.
// The zero filter selects all in the scope. Those of an endpoint that is not active stay dead.
func (s *Sender) Redrive(ctx context.Context, scope Scope, filter RedriveFilter) (count int, err error) {
	if err := checkNames("filter", scope.Tenant, filter.EndpointID, filter.EventID); err != nil {
		return 0, err
	}
	err = s.outbox.Redrive(ctx, scope, filter, time.Now(), func(endpoint int64, moved int) {
		count += moved
		s.wake(false, endpoint)
	})
	if count > 0 {
		s.config.Logger.Info("redriven", "deliveries", count)
	}
	return count, err
}
