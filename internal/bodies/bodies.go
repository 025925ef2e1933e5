// Package bodies bounds the memory that many large bodies take together.
package bodies

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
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

// Read reads a request's body. One over the limit gives an *http.MaxBytesError. Whatever the outcome, call release
// once the body is no longer in use.
func (b Budget) Read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), err error) {
	release = func() {}
	if r.ContentLength > limit {
		return nil, release, &http.MaxBytesError{Limit: limit}
	}
	// A claimed length costs its sender nothing, so the start must arrive before the rest is given room.
	limited := http.MaxBytesReader(w, r.Body, limit)
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), Small)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(limited, Small+1)); err != nil || buffer.Len() <= Small {
		return buffer.Bytes(), release, err
	}
	size := limit
	if r.ContentLength > Small {
		size = r.ContentLength
	}
	ctx, cancel := context.WithTimeout(r.Context(), Patience)
	defer cancel()
	if _, err := b.Reserve(ctx, size); err != nil {
		return nil, release, err
	}
	if r.ContentLength > Small {
		buffer = bytes.NewBuffer(append(make([]byte, 0, min(size, 2*Total)+bytes.MinRead), buffer.Bytes()...))
	}
	_, err = buffer.ReadFrom(limited)
	// A body of unknown length had room for the limit. Others must not wait for that while this one is handled.
	reserved := min(size, Total)
	kept := min(reserved, int64(buffer.Cap()))
	b.free.Release(reserved - kept)
	return buffer.Bytes(), func() { b.free.Release(kept) }, err
}
