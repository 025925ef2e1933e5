package simulator

import (
	"errors"
	"sync"
	"sync/atomic"
)

// allowance is what each HTTP/1 request may hold outside the budget, so that large ones cannot crowd out ordinary ones.
// A connection has one such request at a time, and their number is limited.
const allowance = 8 << 10

var errBusy = errors.New("the simulator's memory for open requests is full; send fewer large ones at once")

// A budget is the memory that open requests share, from their first byte until their exchange ends. One that does not fit
// is refused at once. To wait for room would deadlock: part-read bodies hold some, and HTTP/2 streams share a window.
type budget struct {
	free   atomic.Int64
	ending sync.RWMutex // read-locked by each claim whose exchange is over, until it is given back
}

func (b *budget) take(n int64) bool {
	for free := b.free.Load(); free >= n; free = b.free.Load() {
		if b.free.CompareAndSwap(free, free-n) {
			return true
		}
	}
	return false
}

// takeFreed waits for the exchanges that are over. Their senders have had an answer, so the next request is not one too many.
func (b *budget) takeFreed(n int64) bool {
	b.ending.Lock()
	defer b.ending.Unlock()
	return b.take(n)
}

// A claim is one request's part of the budget.
type claim struct {
	budget *budget
	exempt int64
	size   int64
}

func (c *claim) taken() int64 { return max(c.size-c.exempt, 0) }

// grow reports whether there was room for n more bytes.
func (c *claim) grow(n int64) bool {
	more := max(c.size+n-c.exempt, 0) - c.taken()
	if more > 0 && !c.budget.take(more) && !c.budget.takeFreed(more) {
		return false
	}
	c.size += n
	return true
}

// shrink gives back all but size bytes.
func (c *claim) shrink(size int64) {
	before := c.taken()
	if c.size = size; before > 0 {
		c.budget.free.Add(before - c.taken())
	}
}

// end gives the whole claim back, after a last use of the request.
func (c *claim) end(last func()) {
	if c.taken() > 0 {
		c.budget.ending.RLock()
		defer c.budget.ending.RUnlock()
	}
	last()
	c.shrink(0)
}
