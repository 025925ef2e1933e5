package sender

import (
	"github.com/webhook-conform/conform/internal/outbox"
)

// The records that a Sender returns. Their fields are documented where they are declared.
type (
	Scope          = outbox.Scope
	Endpoint       = outbox.Endpoint
	EndpointStatus = outbox.EndpointStatus
	EndpointHealth = outbox.EndpointHealth
	State          = outbox.State
	Delivery       = outbox.Delivery
	DeliveryDetail = outbox.DeliveryDetail
	DeliveryFilter = outbox.DeliveryFilter
	RedriveFilter  = outbox.RedriveFilter
	Attempt        = outbox.Attempt
	ErrorClass     = outbox.ErrorClass
	Failures       = outbox.Failures
)

// The states of a delivery, and the statuses of an endpoint.
const (
	Pending   = outbox.Pending
	Delivered = outbox.Delivered
	Dead      = outbox.Dead
	Cancelled = outbox.Cancelled

	Unverified = outbox.Unverified
	Active     = outbox.Active
	Disabled   = outbox.Disabled
)

// AllTenants is the operator's scope.
func AllTenants() Scope { return Scope{All: true} }

// Tenant is the scope of one integrator. What belongs to another is not found.
func Tenant(name string) Scope { return Scope{Tenant: name} }
