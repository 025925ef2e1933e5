package receivers

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

// Correct returns receivers that meet every must, each in its own way.
func Correct() []Build {
	return []Build{
		{Name: "queued"},
		{Name: "queued, with outside calls", Downstream: true},
		{Name: "queued, with outside calls and bookings", Downstream: true, change: (*Receiver).countBoth},
		{Name: "queued, with a PUT that a retry repeats", Downstream: true, change: callingFirst(http.MethodPut)},
		{Name: "queued, with a PUT before its call and another after", Downstream: true, change: func(r *Receiver) {
			r.take = r.queued(func(e event) {
				for _, method := range []string{http.MethodPut, http.MethodPost, http.MethodPut} {
					for r.callBy(r.ctx, method, e) != nil && r.pause(retryGap) {
					}
				}
				r.book(e)
			})
		}},
		{Name: "queued, with a PUT and a DELETE that are retried together", Downstream: true, change: func(r *Receiver) {
			r.work = func(ctx context.Context, e event) error {
				err := errors.Join(r.callBy(ctx, http.MethodPut, e), r.callBy(ctx, http.MethodDelete, e))
				if err == nil {
					r.book(e)
				}
				return err
			}
		}},
		{Name: "queued, with two calls that are retried apart", Downstream: true, change: func(r *Receiver) {
			r.take = r.queued(func(e event) {
				r.finish(e)
				r.finish(e)
			})
		}},
		{Name: "synchronous", change: synchronously(0)},
		{Name: "synchronous, with outside calls", Downstream: true, Synchronous: true, change: synchronously(0)},
		{Name: "409 to a losing copy", change: synchronously(http.StatusConflict)},
		{Name: "409 to a losing copy, with outside calls", Downstream: true, Synchronous: true, change: synchronously(http.StatusConflict)},
		{Name: "503 to a losing copy", change: synchronously(http.StatusServiceUnavailable)},
		{Name: "three effects for each event", change: func(r *Receiver) {
			r.work = func(ctx context.Context, e event) (err error) {
				for i := 0; i < 3 && err == nil; i++ {
					err = r.act(ctx, e)
					r.pause(10 * time.Millisecond)
				}
				return err
			}
		}},
		{Name: "one worker at a time", change: func(r *Receiver) {
			r.slowWork(15 * time.Millisecond)
			r.take = r.queued(inTurn(r.finish))
		}},
		{Name: "one request at a time", change: func(r *Receiver) {
			synchronously(0)(r)
			var turn sync.Mutex
			take := r.take
			r.take = func(e event) int {
				turn.Lock()
				defer turn.Unlock()
				return take(e)
			}
		}},
		{Name: "503 when the queue is full", change: func(r *Receiver) { r.bounded(http.StatusServiceUnavailable) }},
		{Name: "401 to a signature seen before", change: refusingReplays},
		{Name: "401 to a signature seen before, with outside calls", Downstream: true, Synchronous: true, change: func(r *Receiver) {
			synchronously(0)(r)
			refusingReplays(r)
		}},
		{Name: "effects in no order", change: func(r *Receiver) {
			r.take = r.queued(func(e event) {
				r.pause(rand.N(200 * time.Millisecond))
				r.finish(e)
			})
		}},
		{Name: "a worker that polls", change: func(r *Receiver) {
			const interval = 200 * time.Millisecond
			r.take = r.queued(func(e event) {
				r.pause(time.Until(time.Now().Truncate(interval).Add(interval)))
				r.finish(e)
			})
		}},
		{Name: "hooks that find the database locked", change: func(r *Receiver) {
			var calls atomic.Int32
			flaky := func(hook harness.Hook) harness.Hook {
				return func(ctx context.Context, values harness.Values) ([]byte, error) {
					if calls.Add(1)%50 == 1 {
						return nil, errors.New("database is locked")
					}
					return hook(ctx, values)
				}
			}
			r.Config.Setup = flaky(func(context.Context, harness.Values) ([]byte, error) { return nil, nil })
			r.Config.State = flaky(r.Config.State)
		}},
		{Name: "202 and 400", change: func(r *Receiver) {
			r.success = http.StatusAccepted
			r.refuse = func(*request, error) int { return http.StatusBadRequest }
		}},
	}
}

// Loading returns a correct receiver whose port is open, but which answers nothing until it has loaded.
func Loading(load time.Duration) Build {
	return Build{Name: "loading for " + load.String(), change: func(r *Receiver) {
		loaded, count := time.Now().Add(load), r.Config.Effects
		r.Config.Wait, r.Config.Deadline = time.Minute, 3*time.Second
		r.screen = answering(http.StatusServiceUnavailable, func(*request) bool { return !r.pause(time.Until(loaded)) })
		r.Config.Effects = func(ctx context.Context, marker string) (int, error) {
			if time.Since(loaded) < time.Second {
				return 0, errors.New("still loading")
			}
			return count(ctx, marker)
		}
	}}
}

// Losing returns a correct receiver that never gets to answer its first forgery.
func Losing() Build {
	return Build{change: func(r *Receiver) {
		r.Config.Deadline = 3 * time.Second
		var lost atomic.Bool
		r.refuse = func(q *request, _ error) int {
			if !lost.Swap(true) {
				<-q.Context().Done()
			}
			return http.StatusUnauthorized
		}
	}}
}

// Lagging returns a correct receiver whose effects come late.
func Lagging(lag time.Duration) Build {
	return Build{Name: "queued for " + lag.String(), change: func(r *Receiver) { r.slowWork(lag) }}
}

// Leasing returns a correct receiver whose job retries its call itself, as client libraries do. A job that a restart has
// cut short is taken up when its lease has run out.
func Leasing(lease time.Duration) Build {
	return Build{Name: "a lease of " + lease.String(), Downstream: true, change: func(r *Receiver) {
		r.take = r.queued(func(e event) {
			for !r.finishInThisLife(e, time.Second) && r.pause(lease) {
			}
		})
	}}
}

// SecondEffect returns a correct receiver whose events have a further effect, later than calibration waits.
func SecondEffect() Build {
	return Build{Name: "a second effect on a slower queue", Scheme: signature.Standard, change: func(r *Receiver) {
		r.take = r.queued(func(e event) {
			r.finish(e)
			r.pause(250 * time.Millisecond)
			r.finish(e)
		})
	}}
}

// Shielded returns a receiver with a race, behind a limit that answers 503 to all but the first copy of an event.
func Shielded() Build {
	return Build{Name: "a race behind a limit", change: func(r *Receiver) {
		lookingUpFirst(10 * time.Millisecond)(r)
		var seen sync.Map
		r.inspect = answering(http.StatusServiceUnavailable, func(q *request) bool {
			_, again := seen.LoadOrStore(q.Header.Get("X-Webhook-Attempt-Id"), true)
			return again
		})
	}}
}

// Stopping returns receivers that are correct until, once calibration is over, a part of them stops for a reason of its own.
func Stopping() []Build {
	refusing := func(name string, status func() int) Build {
		return Build{Name: name, change: func(r *Receiver) {
			var requests atomic.Int32
			r.screen = func(*request) int {
				if requests.Add(1) == 1 {
					return 0
				}
				return status()
			}
		}}
	}
	return []Build{
		refusing("the process dies", func() int { panic(http.ErrAbortHandler) }),
		refusing("the process behind a proxy dies", func() int { return http.StatusBadGateway }),
		refusing("a firewall bans conform", func() int { return http.StatusForbidden }),
		{Name: "the worker dies", change: func(r *Receiver) {
			var first sync.Once
			r.take = r.queued(func(e event) { first.Do(func() { r.finish(e) }) })
		}},
	}
}

func synchronously(busy int) func(*Receiver) {
	return func(r *Receiver) {
		r.slowWork(5 * time.Millisecond)
		r.take = r.synchronous(busy)
	}
}

// refusingReplays remembers signatures as nonces. A provider's retry is signed afresh, so it gets through.
func refusingReplays(r *Receiver) {
	var seen sync.Map
	r.inspect = answering(http.StatusUnauthorized, func(q *request) bool {
		_, replayed := seen.LoadOrStore(q.Header.Get(signatureHeader), true)
		return replayed
	})
}

func (r *Receiver) slowWork(d time.Duration) {
	r.work = func(ctx context.Context, e event) error {
		r.pause(d)
		return r.act(ctx, e)
	}
}

// inTurn runs jobs one at a time, first come first served.
func inTurn(job func(event)) func(event) {
	turn := make(chan struct{}, 1)
	return func(e event) {
		turn <- struct{}{}
		defer func() { <-turn }()
		job(e)
	}
}

// bounded gives the receiver a queue of sixteen, and a status for the events that do not fit.
func (r *Receiver) bounded(full int) {
	r.slowWork(200 * time.Millisecond)
	room := make(chan struct{}, 16)
	r.take = func(e event) int {
		select {
		case room <- struct{}{}:
		default:
			return full
		}
		_, won := r.insert(e)
		r.jobs.Go(func() {
			if won {
				r.finish(e)
			}
			<-room
		})
		return r.success
	}
}

// Reencoding returns a receiver that verifies what a function makes of the body.
func Reencoding(scheme *signature.Scheme, encode func(body []byte) []byte) Build {
	return Build{Scheme: scheme, change: verifying(encode)}
}
