package receivers

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness"
)

func restartDefects() []Defect {
	return []Defect{
		fails("durability.restart", "keeps its retries in memory", `was not made again`, retryingInMemory(time.Second)).calling(),
		fails("durability.restart", "keeps its retries in memory, and is slow with its first answer", `was not made again`, func(r *Receiver) {
			retryingInMemory(time.Second)(r)
			var cold sync.Once
			r.screen = func(*request) int {
				cold.Do(func() { r.pause(time.Second) })
				return 0
			}
		}).calling(),
		fails("durability.restart", "keeps its retries in memory, and is slow to take up work after a restart", `was not made again`, func(r *Receiver) {
			r.Config.RetryWithin = time.Second
			r.take = r.queued(func(e event) {
				r.pause(time.Duration(r.restarts.Load()) * time.Second)
				r.finishInThisLife(e, time.Second)
			})
		}).calling(),
		fails("durability.restart", "keeps one of its two jobs in memory", `was not made again`, func(r *Receiver) {
			r.Config.RetryWithin = time.Second
			r.take = r.queued(func(e event) {
				r.jobs.Go(func() { r.finishInThisLife(e, time.Second) })
				for r.work(r.ctx, e) != nil && r.pause(time.Second) {
				}
			})
		}).calling(),
		fails("durability.restart", "books again when its job starts over", `done again`, func(r *Receiver) {
			r.countBoth()
			r.work = r.call
			r.take = r.queued(func(e event) {
				for r.book(e); !r.finishInThisLife(e, time.Second) && r.ctx.Err() == nil; {
					r.book(e)
				}
			})
		}).calling(),
		fails("durability.restart", "keeps a late call in memory", `was not made again`, func(r *Receiver) {
			r.Config.RetryWithin = 2 * time.Second
			// As in a whole run, the first event's late call is made before the scenario begins.
			var requests atomic.Int32
			lateCall := make(chan struct{})
			made := sync.OnceFunc(func() { close(lateCall) })
			r.screen = func(*request) int {
				if requests.Add(1) > 1 {
					<-lateCall
				}
				return 0
			}
			r.take = r.queued(func(e event) {
				defer made()
				life := r.restarts.Load()
				for r.work(r.ctx, e) != nil && r.pause(time.Second) {
				}
				// This comes after calibration has stopped waiting.
				if r.pause(400*time.Millisecond) && life == r.restarts.Load() {
					r.finish(e)
				}
			})
		}).calling(),
		fails("duplicate.after-restart", "keeps ids in memory", `^2 effects`, forgetful),
		fails("duplicate.after-restart", "keeps ids in memory, and restarts a while after it is told to", `^2 effects`, func(r *Receiver) {
			forgetful(r)
			r.Config.Restart = func(context.Context, harness.Values) ([]byte, error) {
				r.jobs.Go(func() {
					r.pause(time.Second)
					r.restart()
				})
				return nil, nil
			}
		}),
		fails("duplicate.after-restart", "does its finished work again when it starts", `the restart itself`, func(r *Receiver) {
			var done []event
			r.take = r.queued(func(e event) {
				r.finish(e)
				r.locked(func() { done = append(done, e) })
			})
			r.Config.Restart = func(context.Context, harness.Values) ([]byte, error) {
				r.restart()
				var again []event
				r.locked(func() { again = done })
				for _, e := range again {
					r.finish(e)
				}
				return nil, nil
			}
		}),
	}
}

// finishInThisLife tries an event's work until it succeeds or a restart comes, and reports whether it succeeded.
func (r *Receiver) finishInThisLife(e event, gap time.Duration) bool {
	for life := r.restarts.Load(); r.work(r.ctx, e) != nil; {
		if !r.pause(gap) || life != r.restarts.Load() {
			return false
		}
	}
	return true
}

// retryingInMemory answers at once, and keeps its retries where a restart ends them.
func retryingInMemory(gap time.Duration) func(*Receiver) {
	return func(r *Receiver) {
		r.Config.RetryWithin = time.Second
		r.take = r.queued(func(e event) { r.finishInThisLife(e, gap) })
	}
}

// Lingering returns a receiver that keeps its retries in memory, and goes on with them for a while when it is told to stop.
func Lingering() Build {
	return Build{Name: "retries in memory, and a slow stop", Downstream: true, change: func(r *Receiver) {
		retryingInMemory(300 * time.Millisecond)(r)
		r.Config.Restart = func(context.Context, harness.Values) ([]byte, error) {
			r.pause(500 * time.Millisecond)
			r.restart()
			return nil, nil
		}
	}}
}

// GivingUp returns a receiver that tries its work once, so that no retry is due whether it restarts or not.
func GivingUp() Build {
	return Build{Name: "one try", Downstream: true, change: func(r *Receiver) {
		r.Config.RetryWithin = time.Second
		r.take = r.queued(func(e event) { _ = r.work(r.ctx, e) })
	}}
}

func forgetful(r *Receiver) {
	keyed(func(e event) string { return fmt.Sprint(r.restarts.Load(), e.id()) })(r)
}
