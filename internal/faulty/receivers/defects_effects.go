package receivers

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

func duplicateDefects() []Defect {
	header := func(name string) func(event) string { return func(e event) string { return e.Header.Get(name) } }
	return []Defect{
		fails("duplicate.acknowledged", "answers a duplicate with 409", `409`, onDuplicate(func(*Receiver, event) int { return http.StatusConflict })),
		fails("duplicate.acknowledged", "lets the unique index's error out", `500`, onDuplicate(func(*Receiver, event) int { return http.StatusInternalServerError })),
		fails("duplicate.identical", "does not deduplicate", `^3 effects`, keyed(func(event) string { return rand.Text() })),
		fails("duplicate.identical", "holds one duplicate behind a backlog", `^2 effects`, behindBacklog),
		fails("duplicate.identical", "holds one duplicate until later traffic", `^2 effects at the last count`, untilLaterTraffic).beside("receiver.limits.burst"),
		fails("duplicate.resigned", "deduplicates by signature", `^2 effects`, keyed(header(signatureHeader))),
		fails("duplicate.resigned", "deduplicates by id and timestamp", `^2 effects`, keyed(func(e event) string {
			return e.id() + e.Header.Get("Webhook-Timestamp")
		})).under(signature.Standard),
		fails("duplicate.resigned", "deduplicates by attempt id", `^2 effects`, keyed(header("X-Webhook-Attempt-Id"))),
		fails("duplicate.concurrent", "looks up, then inserts", `^\d+ effects from 16 copies`, lookingUpFirst(10*time.Millisecond)),
		fails("duplicate.concurrent", "inserts after its outside call", `^\d+ effects from 16 copies`, lookingUpFirst(0)).calling(),
		warns("duplicate.concurrent", "looks up, then inserts, on its only worker", `one request at a time`, func(r *Receiver) {
			lookingUpFirst(time.Millisecond)(r)
			r.worker, r.Config.Replicas = new(sync.Mutex), nil
		}),
		fails("duplicate.after-disconnect", "keeps the id of cancelled work", `^0 effects from an event cut off`, func(r *Receiver) {
			r.take = func(e event) int {
				if _, won := r.insert(e); won && r.work(e.Context(), e) != nil {
					return http.StatusInternalServerError
				}
				return r.success
			}
		}).calling(),
		fails("duplicate.after-disconnect", "frees the id of work that goes on", `^2 effects from an event cut off`, freeingOnHangUp(0)).calling(),
		// With no call to stall, the hang-up must fall inside the work by timing alone.
		fails("duplicate.after-disconnect", "frees the id of slow work that goes on", `^2 effects from an event cut off`, freeingOnHangUp(2*time.Second)).slow(),
		fails("duplicate.forged-first", "records the id before verifying", `^0 effects from the real event`, func(r *Receiver) {
			r.refuse = func(q *request, _ error) int {
				r.insert(event{q, q.body, r.scheme})
				return http.StatusUnauthorized
			}
		}),
		fails("duplicate.distinct-events", "deduplicates by type and time", `^0 effects from the (first|second|third)`, func(r *Receiver) {
			// Zoom's times are milliseconds. With seconds the controls would be dropped too, and nothing could be judged.
			var last atomic.Value
			r.inspect = func(q *request) int {
				key := r.scheme.Field(q.body, "event_ts")
				if last.Swap(key) == key {
					return http.StatusOK
				}
				return 0
			}
		}).under(signature.Zoom),
		warns("duplicate.same-object", "deduplicates by object", `no new effect`, keyed(func(e event) string { return e.field("data.id") })),
		fails("duplicate.across-replicas", "keeps ids for each instance", `^2 effects`, keyed(func(e event) string { return e.URL.Path + e.id() })),
		fails("duplicate.across-replicas", "locks only within each instance", `^2 effects from .*copies`, func(r *Receiver) {
			lookingUpFirst(20 * time.Millisecond)(r)
			take, locks := r.take, map[string]*sync.Mutex{"/webhook": {}, "/replica": {}}
			r.take = func(e event) int {
				locks[e.URL.Path].Lock()
				defer locks[e.URL.Path].Unlock()
				return take(e)
			}
		}),
		fails("duplicate.across-replicas", "shares signatures but not ids", `^2 effects(;|$)`, func(r *Receiver) {
			refusingReplays(r)
			keyed(func(e event) string { return e.URL.Path + e.id() })(r)
		}),
		warns("duplicate.batch", "handles only the first item", `^0 effects from event 2`, func(r *Receiver) {
			r.split = func(body []byte) [][]byte { return r.scheme.Items(body)[:1] }
		}).under(signature.SendGrid),
		warns("duplicate.batch", "deduplicates whole batches", `^2 effects from event 1`, keyed(func(e event) string {
			return string(e.body) + e.id()
		})).under(signature.SendGrid),
	}
}

func otherDefects() []Defect {
	unlimited := func(r *Receiver) { r.read = func(q *request) ([]byte, error) { return io.ReadAll(q.Body) } }
	lastWins := func(r *Receiver) { r.newer = func(string, string) bool { return true } }
	return []Defect{
		fails("order.stale-overwrite", "lets the last event win", `the state of version 1: .*older`, lastWins),
		fails("order.stale-overwrite", "lets the last event win, with no versions", `the state of version 1: .*older`, lastWins).under(signature.Stripe),
		fails("order.stale-overwrite", "compares the wrong way round", `the state of version 1: .*older`, func(r *Receiver) {
			r.newer = func(version, stored string) bool { return stored == "" || version < stored }
		}),
		warns("limits.oversize", "has no body limit", `^200`, unlimited),
		warns("limits.oversize", "limits only a declared length", `^200`, func(r *Receiver) {
			unlimited(r)
			screening(http.StatusRequestEntityTooLarge, func(q *request) bool { return q.ContentLength > bodyLimit })(r)
		}),
		warns("limits.slow-downstream", "works before it answers", `no answer until the call was let go`, synchronously(0)).calling(),
		fails("limits.burst", "drops what its queue cannot hold", `^0 effects from an acknowledged event`, func(r *Receiver) { r.bounded(http.StatusOK) }),
		fails("limits.burst", "lets two workers take one job when there are many", `^2 effects from an acknowledged event`, func(r *Receiver) {
			var jobs atomic.Int32
			r.take = r.queued(func(e event) {
				if r.finish(e); jobs.Add(1) == 20 {
					r.finish(e)
				}
			})
		}),
		warns("limits.after-forgeries", "counts forgeries against its rate limit", `429`, func(r *Receiver) {
			var requests atomic.Int32
			r.screen = answering(http.StatusTooManyRequests, func(*request) bool { return requests.Add(1) > 60 })
		}),
		fails("signature.wrong-secret", "verifies nothing, behind a limit that answers 503", `^1 effect`, unverifiedBehind(http.StatusServiceUnavailable, 2)),
		fails("signature.wrong-secret", "verifies nothing, and finds its database locked", `^1 effect`, unverifiedBehind(http.StatusInternalServerError, 2)),
		fails("signature.wrong-secret", "verifies nothing, behind a limit that takes every other request", `^1 effect`, unverifiedBehind(http.StatusTooManyRequests, 2, 4, 6)),
		warns("accept.awkward-json", "has a worker that one event blocks for good", `^0 effects`, func(r *Receiver) {
			r.take = r.queued(inTurn(func(e event) {
				if bytes.Contains(e.item, []byte(`\u0000`)) {
					<-r.ctx.Done()
				}
				r.finish(e)
			}))
		}).slow(),
	}
}

// unverifiedBehind takes any signature, but happens to answer some requests, counted from 1, with a status.
func unverifiedBehind(status int, unlucky ...int32) func(*Receiver) {
	return func(r *Receiver) {
		var requests atomic.Int32
		r.screen = answering(status, func(*request) bool { return slices.Contains(unlucky, requests.Add(1)) })
		r.refuse = func(q *request, _ error) int { return r.handle(q) }
	}
}

// keyed deduplicates by one key.
func keyed(key func(event) string) func(*Receiver) {
	return func(r *Receiver) { r.key = func(e event) []string { return []string{key(e)} } }
}

// Historian returns a receiver that lets the last event win, and whose state also shows each earlier one.
func Historian() Build {
	return Build{Name: "a state with its history", change: func(r *Receiver) {
		r.newer = func(string, string) bool { return true }
		state, history := r.Config.State, map[string][]byte{}
		r.Config.State = func(ctx context.Context, values harness.Values) ([]byte, error) {
			now, err := state(ctx, values)
			history[values["object_id"]] = append(now, history[values["object_id"]]...)
			return history[values["object_id"]], err
		}
	}}
}

// onDuplicate replaces what is done with an event that has been seen before.
func onDuplicate(answer func(*Receiver, event) int) func(*Receiver) {
	return func(r *Receiver) {
		r.take = func(e event) int {
			if _, won := r.insert(e); !won {
				return answer(r, e)
			}
			r.jobs.Go(func() { r.finish(e) })
			return r.success
		}
	}
}

// behindBacklog has one queue. The first duplicate joins it behind a second of other work, far more than any lag before.
func behindBacklog(r *Receiver) {
	var queue sync.RWMutex
	var first sync.Once
	r.work = func(ctx context.Context, e event) error {
		queue.RLock()
		defer queue.RUnlock()
		return r.act(ctx, e)
	}
	onDuplicate(func(r *Receiver, e event) int {
		first.Do(func() {
			queue.Lock()
			r.jobs.Go(func() {
				defer queue.Unlock()
				r.pause(time.Second)
				_ = r.act(r.ctx, e) // it makes no outside call, so it cannot fail
			})
		})
		return r.success
	})(r)
}

// untilLaterTraffic lets later events overtake the first duplicate, so that a sentinel does not show it.
func untilLaterTraffic(r *Receiver) {
	var held atomic.Pointer[event]
	var overtaken atomic.Int32
	r.work = func(ctx context.Context, e event) error {
		if duplicate := held.Load(); duplicate != nil && overtaken.Add(1) == 30 {
			_ = r.act(ctx, *duplicate) // it makes no outside call, so it cannot fail
		}
		return r.act(ctx, e)
	}
	onDuplicate(func(r *Receiver, e event) int {
		held.CompareAndSwap(nil, &e)
		return r.success
	})(r)
}

// lookingUpFirst looks for the id, works for a time, and only then records it.
func lookingUpFirst(gap time.Duration) func(*Receiver) {
	return func(r *Receiver) {
		r.slowWork(gap)
		r.take = func(e event) int {
			seen := false
			if r.locked(func() { seen = r.claims[e.id()] != nil }); !seen {
				r.finish(e)
				r.insert(e)
			}
			return r.success
		}
	}
}

// freeingOnHangUp gives up an event's id when the provider hangs up, and goes on with its work.
func freeingOnHangUp(work time.Duration) func(*Receiver) {
	return func(r *Receiver) {
		r.slowWork(work)
		r.take = func(e event) int {
			c, won := r.insert(e)
			if !won {
				return http.StatusConflict
			}
			defer context.AfterFunc(e.Context(), func() { r.release(c) })()
			r.finish(e)
			return r.success
		}
	}
}
