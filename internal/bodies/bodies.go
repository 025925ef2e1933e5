// Package bodies bounds the memory that many large bodies take together.
package bodies

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Small is the size up to which a body takes nothing from a budget, so that usual events never wait for large ones.
	Small = 64 << 10
	// Total is the size of a budget.
	Total = 16 << 20
	// Patience is how long a request waits for its turn.
	Patience = 10 * time.Second
)

// ErrBusy means that a request's turn did not come. It can be sent again.
var ErrBusy = errors.New("too many large bodies are in progress: try again")

// Budget is memory that large bodies take in turn. One that is larger than all of it takes all of it.
type Budget struct{ free *semaphore.Weighted }

// NewBudget returns a budget of [Total] bytes.
func NewBudget() Budget { return Budget{semaphore.NewWeighted(Total)} }

// Reserve waits until there is room for a body, or ctx ends.
func (b Budget) Reserve(ctx context.Context, size int64) (release func(), err error) {
	size = min(size, Total)
	if b.free.Acquire(ctx, size) != nil {
		return nil, ErrBusy
	}
	return func() { b.free.Release(size) }, nil
}
