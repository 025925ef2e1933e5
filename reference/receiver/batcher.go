package receiver

import (
	"context"
	"sync"
	"time"
)

// batcher lets callers share a commit: whatever arrives while one commit is under way goes into the next.
// Nobody waits for a batch to fill, so a lone caller pays nothing for it.
type batcher[T any] struct {
	lanes   int           // commits under way at once
	limit   int           // items in one commit
	timeout time.Duration // for one commit
	commit  func(context.Context, []T) error

	mu      sync.Mutex
	waiting []ticket[T]
	running int
}

type ticket[T any] struct {
	ctx  context.Context
	item T
	done chan error
}

// submit queues an item. The channel gives the outcome of its commit, and need not be read.
// Once ctx ends the item is dropped, unless its commit has begun: one caller that leaves must not undo the others' work.
func (b *batcher[T]) submit(ctx context.Context, item T) <-chan error {
	done := make(chan error, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, ticket[T]{ctx, item, done})
	if b.running < b.lanes {
		b.running++
		go b.drain()
	}
	return done
}

func (b *batcher[T]) drain() {
	for batch := b.next(); len(batch) > 0; batch = b.next() {
		err := b.try(batch)
		for i, t := range batch {
			if err != nil && len(batch) > 1 && t.ctx.Err() == nil {
				t.done <- b.try(batch[i : i+1]) // one bad item must not fail its neighbours
			} else {
				t.done <- err
			}
		}
	}
}

func (b *batcher[T]) next() []ticket[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	var batch []ticket[T]
	for len(b.waiting) > 0 && len(batch) < b.limit {
		if t := b.waiting[0]; t.ctx.Err() == nil {
			batch = append(batch, t)
		} else {
			t.done <- t.ctx.Err()
		}
		b.waiting[0], b.waiting = ticket[T]{}, b.waiting[1:] // the array must not keep a body alive
	}
	if len(batch) == 0 {
		b.waiting = nil
		b.running--
	}
	return batch
}

func (b *batcher[T]) try(batch []ticket[T]) error {
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout)
	defer cancel()
	items := make([]T, len(batch))
	for i, t := range batch {
		items[i] = t.item
	}
	return b.commit(ctx, items)
}
