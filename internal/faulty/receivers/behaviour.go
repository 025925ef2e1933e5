package receivers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
)

const (
	bodyLimit = 1 << 20
	// retryGap is the queue's wait after failed work.
	retryGap = 50 * time.Millisecond
)

var marker = regexp.MustCompile(`cfm[a-z0-9]{17}`)

// event is one item of a request.
type event struct {
	*request
	item   []byte
	scheme *signature.Scheme
}

func (e event) id() string               { return e.scheme.EventID(e.Header, e.item) }
func (e event) kind() string             { return e.scheme.EventType(e.Header, e.item) }
func (e event) field(path string) string { return e.scheme.Field(e.item, path) }
func (e event) paths() signature.Event   { return e.scheme.Definition().Event }

// claim is an event's row in the inbox. Its channel is closed when the work has ended, well or badly.
type claim struct {
	keys  []string
	ended chan struct{}
}

type object struct{ version, state string }

// behave sets every step to what a good receiver does.
func (r *Receiver) behave() {
	r.screen = func(*request) int { return 0 }
	r.inspect = r.screen
	r.read = func(q *request) ([]byte, error) { return io.ReadAll(http.MaxBytesReader(q.w, q.Body, bodyLimit)) }
	r.challenge = func(q *request) bool {
		answer, ok := r.verifier().Answer(r.signed(q), time.Now())
		if ok {
			answer.Write(q.w)
		}
		return ok
	}
	r.match = func(q *request) (string, error) {
		_, err := r.verifier().Verify(r.signed(q), time.Now())
		in, _, _ := r.scheme.Parse(r.signed(q))
		return in.Timestamp, err
	}
	window := r.scheme.Facts().Past.Value
	r.fresh = func(_ *request, timestamp string) bool { return window == 0 || age(timestamp).Abs() <= window }
	r.refuse = func(*request, error) int { return http.StatusUnauthorized }
	r.split = r.scheme.Items
	r.wanted = func(e event) bool {
		return e.kind() == e.paths().Type && cmp.Or(e.field(e.paths().SchemaPath), "1") == "1"
	}
	r.key = func(e event) []string {
		if r.scheme.Facts().SignsID {
			return []string{e.id()}
		}
		digest := fmt.Sprintf("%x", sha256.Sum256(e.item))
		return []string{cmp.Or(e.id(), digest), digest}
	}
	r.take = r.queued(r.finish)
	r.work = r.act
	// A scheme's versions are numbers, or times of one layout, so the longer or later text is the newer.
	r.newer = func(version, stored string) bool {
		return cmp.Or(cmp.Compare(len(version), len(stored)), cmp.Compare(version, stored)) >= 0
	}
}

// verifier checks signatures alone: the time is a step of its own.
func (r *Receiver) verifier() *signature.Verifier {
	verifier, err := r.scheme.NewVerifier(r.secrets...)
	if err != nil {
		panic(err) // the scheme made these secrets
	}
	return verifier.WithTolerance(signature.AnyTime)
}

func (r *Receiver) signed(q *request) signature.Request {
	return signature.Request{URL: r.Config.PublicURL, Header: q.Header, Body: q.body}
}

// age is how long ago a timestamp in seconds was. One that is no number is as old as can be.
func age(timestamp string) time.Duration {
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	return time.Since(time.Unix(seconds, 0))
}

// insert claims an event, as an insert under a unique index does. The loser gets the winner's claim.
func (r *Receiver) insert(e event) (c *claim, won bool) {
	keys := r.key(e)
	r.locked(func() {
		for _, key := range keys {
			c = cmp.Or(c, r.claims[key])
		}
		if won = c == nil; won {
			c = &claim{keys, make(chan struct{})}
			for _, key := range keys {
				r.claims[key] = c
			}
		}
	})
	return c, won
}

// release gives a claim up, as a rollback does.
func (r *Receiver) release(c *claim) {
	r.locked(func() {
		for _, key := range c.keys {
			delete(r.claims, key)
		}
	})
}

// queued answers at once, and gives each new event to a job.
func (r *Receiver) queued(job func(event)) func(event) int {
	return func(e event) int {
		if _, won := r.insert(e); won {
			r.jobs.Go(func() { job(e) })
		}
		return r.success
	}
}

// finish tries an event's work until it succeeds.
func (r *Receiver) finish(e event) {
	for r.work(r.ctx, e) != nil && r.pause(retryGap) {
	}
}

// synchronous does the work before it answers. A copy that meets running work gets the status busy, or with 0 waits.
func (r *Receiver) synchronous(busy int) func(event) int {
	return func(e event) int {
		for {
			c, won := r.insert(e)
			if won {
				defer close(c.ended)
				if r.work(r.ctx, e) != nil {
					r.release(c)
					return http.StatusInternalServerError
				}
				return r.success
			}
			select {
			case <-c.ended:
			default:
				if busy != 0 {
					return busy
				}
				<-c.ended
			}
			kept := false
			if r.locked(func() { kept = r.claims[c.keys[0]] == c }); kept {
				return r.success
			}
		}
	}
}

// act makes the outside call, if there is a downstream, and then books the event.
func (r *Receiver) act(ctx context.Context, e event) error {
	if r.Config.Downstream != nil {
		if err := r.call(ctx, e); err != nil {
			return err
		}
	}
	r.book(e)
	return nil
}

// call has no idempotency key, which would hide a duplicate.
func (r *Receiver) call(ctx context.Context, e event) error { return r.callBy(ctx, http.MethodPost, e) }

func (r *Receiver) callBy(ctx context.Context, method string, e event) error {
	call, err := http.NewRequestWithContext(ctx, method, r.Config.Downstream.URL, bytes.NewReader(e.item))
	if err != nil {
		return err
	}
	answer, err := r.client.Do(call)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the call got %d", answer.StatusCode)
	}
	return nil
}

// book has the effect, and stores the object.
func (r *Receiver) book(e event) {
	markers, paths := marker.FindAllString(string(e.item), -1), e.paths()
	slices.Sort(markers)
	id, version := e.field(paths.ObjectIDPath), cmp.Or(e.field(paths.VersionPath), e.field(paths.TimePath))
	r.locked(func() {
		for _, found := range slices.Compact(markers) {
			r.effects[found]++
		}
		if r.newer(version, r.objects[id].version) {
			r.objects[id] = object{version, fmt.Sprintf(`{"text":%q}`, e.field(paths.TextPath))}
		}
	})
}
