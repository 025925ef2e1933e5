package receivers

import (
	"context"
	"net/http"
	"time"
)

func failureDefects() []Defect {
	return []Defect{
		fails("duplicate.after-failure", "keeps the id of failed work", `^0 effects from an event that first got 500`, tryingOnce(http.StatusInternalServerError)).calling(),
		fails("duplicate.after-failure", "answers 2xx to failed work", `^0 effects from an event that first got 200`, tryingOnce(http.StatusOK)).calling(),
		fails("duplicate.after-failure", "books again when its call is retried", `^3 effects`, func(r *Receiver) {
			r.countBoth()
			r.work = func(ctx context.Context, e event) error {
				r.book(e)
				return r.call(ctx, e)
			}
		}).calling(),
		fails("duplicate.after-failure", "books again, and skips the call that failed", `call was not made again`, func(r *Receiver) {
			r.countBoth()
			r.Config.RetryWithin = time.Second
			r.take = r.queued(func(e event) {
				if r.book(e); r.call(r.ctx, e) != nil {
					r.book(e)
				}
			})
		}).calling(),
		fails("duplicate.after-failure", "pays again when its mail is retried", `^3 effects`, callingFirst(http.MethodPost)).calling(),
		fails("duplicate.after-failure", "ignores the failure of its second call", `^1 effect `, func(r *Receiver) {
			r.Config.RetryWithin = time.Second
			r.take = r.queued(func(e event) {
				r.finish(e)
				_ = r.call(r.ctx, e)
			})
		}).calling(),
	}
}

// callingFirst gives the work one more call, at its start, which a retry of the work makes again.
func callingFirst(method string) func(*Receiver) {
	return func(r *Receiver) {
		r.work = func(ctx context.Context, e event) error {
			if err := r.callBy(ctx, method, e); err != nil {
				return err
			}
			return r.act(ctx, e)
		}
	}
}

// tryingOnce marks an event done before its work, and answers with a status if that fails.
func tryingOnce(status int) func(*Receiver) {
	return func(r *Receiver) {
		r.Config.RetryWithin = time.Second
		r.take = func(e event) int {
			if _, won := r.insert(e); won && r.work(r.ctx, e) != nil {
				return status
			}
			return r.success
		}
	}
}
