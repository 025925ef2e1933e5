package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/reference/signature"
)

// Event is a test event whose effects the run keeps count of.
type Event struct {
	*events.Event
	// Label names the event in a report, among the others of its scenario.
	Label string
	// Vector is the id of the published vector that the event follows, if any.
	Vector string

	run   *receiverRun
	trial *Trial
	account
}

// NewEvent returns an event about a new object, which the set-up hook has seeded.
func (r *Receiver) NewEvent(ctx context.Context) *Event {
	if !r.secretless {
		r.NeedSecret()
	}
	event, err := r.newEvent(ctx, r.Trial)
	r.Abort(err)
	return event
}

// Track puts on the run's books an event that was derived from another.
func (r *Receiver) Track(event *events.Event) *Event { return r.track(event, r.Trial) }

func (r *receiverRun) track(made *events.Event, trial *Trial) *Event {
	event := &Event{Event: made, run: r, trial: trial}
	r.ledger.add(event)
	if r.config.Downstream != nil {
		r.config.Downstream.expect(event)
	}
	return event
}

func (r *receiverRun) newEvent(ctx context.Context, trial *Trial) (*Event, error) {
	made := r.template.New()
	if r.config.Setup != nil {
		// Hooks that write at once to one SQLite file would lock each other out.
		r.setups.Lock()
		defer r.setups.Unlock()
		var output []byte
		err := r.setupRetry.do(ctx, func() (err error) {
			made = r.template.New() // what a failed try has half seeded is left behind
			output, err = r.config.Setup(ctx, r.values(&Event{Event: made}))
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("the setup hook: %w", err)
		}
		text := strings.TrimSpace(string(output))
		if id := strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]); id != "" && !strings.ContainsAny(id, " \t") {
			if r.seeded[id] {
				return nil, fmt.Errorf("the setup hook printed the object id %q twice; it must print a new id, or nothing", r.Excerpt([]byte(id)))
			}
			r.seeded[id] = true
			made.ObjectID, made.ObjectUUID = id, id
			if _, err := strconv.ParseUint(id, 10, 64); err == nil {
				made.ObjectNumber = id
			}
		}
	}
	return r.track(made, trial), nil
}

// Send makes one attempt, and takes whatever comes of it. Most scenarios want Deliver or Forge.
func (r *Receiver) Send(ctx context.Context, event *Event, twists ...events.Twist) Answer {
	return r.attempt(ctx, event, manner{}, twists)
}

// Once is Send, except that it waits out a 429.
func (r *Receiver) Once(ctx context.Context, event *Event, twists ...events.Twist) Answer {
	answer, err := persist(ctx, nil, func() (Answer, error) { return r.noteThrottle(r.Send(ctx, event, twists...)), nil })
	r.Abort(err)
	return answer
}

// Offer sends a valid request as a provider would: it waits out a 429, and tries a few more times after a 409, a 5xx or a broken
// connection. It returns the last answer.
func (r *Receiver) Offer(ctx context.Context, event *Event, twists ...events.Twist) Answer {
	answer, err := persist(ctx, r.gaps(), func() (Answer, error) { return r.noteThrottle(r.Send(ctx, event, twists...)), nil })
	r.Abort(err)
	return answer
}

// Deliver is Offer for an event that should have an effect. Once it is accepted, counts wait for that effect.
func (r *Receiver) Deliver(ctx context.Context, event *Event, twists ...events.Twist) Answer {
	answer := r.Offer(ctx, event, twists...)
	r.ledger.owe(event, answer)
	return answer
}

// Forgive stops counts from waiting for an event's effect, after something that may have erased it.
func (r *Receiver) Forgive(event *Event) {
	r.ledger.locked(func() { event.acknowledged = time.Time{} })
}

// maxThrottle is how long one request may be put off by 429s: a limit per minute, the commonest kind, has lapsed by then.
const maxThrottle = 2 * time.Minute

var errThrottled = errors.New("the receiver kept answering 429; raise its rate limit for the run, or lower --rate")

// gaps are the waits before retries. They let another copy finish, so they grow with the receiver's own time.
func (r *receiverRun) gaps() []time.Duration {
	return []time.Duration{20*time.Millisecond + r.latency, 200*time.Millisecond + r.latency, time.Second + 2*r.latency}
}

func persist(ctx context.Context, gaps []time.Duration, send func() (Answer, error)) (Answer, error) {
	var throttled time.Duration
	for {
		answer, err := send()
		if err != nil {
			return answer, err
		}
		var gap time.Duration
		switch {
		case answer.Status == http.StatusTooManyRequests:
			gap = answer.retryAfter(throttled)
			if throttled += gap; throttled > maxThrottle {
				return answer, errThrottled
			}
		case answer.passing() && len(gaps) > 0:
			gap, gaps = gaps[0], gaps[1:]
			if answer.Header.Get("Retry-After") != "" {
				gap = max(gap, min(answer.retryAfter(0), 10*time.Second))
			}
		default:
			return answer, nil
		}
		if err := sleep(ctx, gap); err != nil {
			return answer, err
		}
	}
}

// DeliverTogether sends identical copies on connections of their own, and releases their last bytes together. If a copy
// loses, with a 409 or 5xx, the event is then delivered again as a provider would. It returns how many copies were not shed,
// and so surely took part in the race. With other instances, the copies are dealt out among all.
func (r *Receiver) DeliverTogether(ctx context.Context, event *Event, copies int, others ...*Receiver) (raced int) {
	for range copies {
		r.Abort(r.admit(ctx))
	}
	instances := append([]*Receiver{r}, others...)
	requests := make([]events.Request, len(instances))
	for i, instance := range instances {
		requests[i] = instance.sign(event, nil)
	}
	var ready sync.WaitGroup
	ready.Add(copies)
	release, open := context.WithCancel(ctx)
	// A server with a short queue of connections keeps the rest from connecting until the first are served.
	defer time.AfterFunc(500*time.Millisecond, open).Stop()
	go func() {
		ready.Wait()
		// Long enough for the server to have read the heads, and to be waiting for that last byte.
		_ = sleep(release, 10*time.Millisecond)
		open()
	}()
	answers := make([]Answer, copies)
	r.Together(copies, func(i int) {
		arrived := sync.OnceFunc(ready.Done)
		defer arrived()
		at := i % len(instances)
		answers[i] = r.exchange(ctx, instances[at].target, requests[at], manner{crowd: true, beforeLastByte: func() {
			arrived()
			<-release.Done()
		}})
	})
	statuses, lost := make([]string, copies), false
	for i, answer := range answers {
		r.ledger.owe(event, answer)
		statuses[i], lost = strconv.Itoa(answer.Status), lost || !answer.Accepted()
		if answer.Status != 0 && !answer.Shed() {
			raced++
		}
	}
	evidence := r.evidence(event, answers[0])
	evidence.Text = "statuses of the copies (0 is no answer): " + strings.Join(statuses, " ")
	r.Record(evidence)
	if lost {
		if retry := r.Deliver(ctx, event); !retry.Accepted() && !slices.ContainsFunc(answers, Answer.Accepted) {
			r.Attribute(ctx, retry)
		}
	}
	return raced
}

// TakesTurns reports whether the server answers nothing while it waits for another request's last byte. It sends the event up to
// twelve times.
func (r *Receiver) TakesTurns(ctx context.Context, event *Event) bool {
	// Other scenarios, or a stall, can hold an answer up once, but hardly three times.
	for range 3 {
		// On a busy machine the second request can reach the only worker first, so one answer proves nothing.
		if !r.waitsBehind(ctx, event, 10*time.Millisecond) && !r.waitsBehind(ctx, event, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

// waitsBehind holds one request's last byte back, gives a worker a head start to take it up, and reports whether a second has to wait.
func (r *Receiver) waitsBehind(ctx context.Context, event *Event, headStart time.Duration) bool {
	// A wait for the run's own rate limit must not be put down to the server.
	r.Abort(r.admit(ctx))
	r.Abort(r.admit(ctx))
	request := r.sign(event, nil)
	holding, hold := newSignal()
	answered, answer := newSignal()
	var waited atomic.Bool
	r.Together(2, func(part int) {
		if part == 1 {
			defer answer()
			<-holding
			r.Sleep(ctx, headStart)
			r.exchange(ctx, r.target, request, manner{crowd: true})
			return
		}
		defer hold()
		r.exchange(ctx, r.target, request, manner{crowd: true, beforeLastByte: func() {
			hold()
			select {
			case <-answered:
			case <-time.After(headStart + 500*time.Millisecond + 8*r.latency):
				waited.Store(true)
			}
		}})
	})
	return waited.Load()
}

// HangUp sends a valid event whole, calls wait, and then closes the connection without reading the answer.
func (r *Receiver) HangUp(ctx context.Context, event *Event, wait func(), twists ...events.Twist) {
	r.attempt(ctx, event, manner{beforeHangingUp: wait}, twists)
}

// SendMessage sends a signed request that is no event, such as a set-up challenge.
func (r *Receiver) SendMessage(ctx context.Context, label string, message signature.Message, headers signature.Headers, twists ...events.Twist) Answer {
	r.NeedSecret()
	message.URL = r.publicURL(r.target)
	answer, err := persist(ctx, nil, func() (Answer, error) {
		return r.send(ctx, r.target, manner{}, func() (events.Request, error) { return events.Sign(r.scheme, r.secret, message, headers, twists...) })
	})
	r.Abort(err)
	r.Record(r.evidence(&Event{Label: label}, answer))
	return answer
}

func (r *Receiver) attempt(ctx context.Context, event *Event, how manner, twists []events.Twist) Answer {
	how.crowd = r.crowd
	answer, err := r.send(ctx, r.target, how, func() (events.Request, error) {
		return event.Request(r.publicURL(r.target), r.secret, twists...)
	})
	r.Abort(err)
	r.Record(r.evidence(event, answer))
	return answer
}

// noteThrottle says, once, why a run that is about to wait out a 429 is slow.
func (r *Receiver) noteThrottle(answer Answer) Answer {
	if answer.Status == http.StatusTooManyRequests && !r.throttled.Swap(true) {
		r.run.note("The receiver answers 429, so the run waits for its rate limit. Raising the limit shortens the run.")
	}
	return answer
}

func (r *Receiver) sign(event *Event, twists []events.Twist) events.Request {
	request, err := event.Request(r.publicURL(r.target), r.secret, twists...)
	r.Abort(err)
	return request
}

// sendSentinel delivers a fresh valid event that belongs to no scenario.
func (r *receiverRun) sendSentinel(ctx context.Context) (*Event, error) {
	event, err := r.newEvent(ctx, nil)
	if err != nil {
		return nil, err
	}
	// Many scenarios stand or fall with it, so it is given longer to get past a limit.
	answer, err := persist(ctx, append(r.gaps(), 3*time.Second), func() (Answer, error) {
		return r.send(ctx, r.primary, manner{}, func() (events.Request, error) {
			// A scenario may send it again, and that retry must have a later timestamp.
			return event.Request(r.publicURL(r.primary), r.secret, events.Shift(-time.Second))
		})
	})
	r.ledger.owe(event, answer)
	if err == nil && !answer.Accepted() {
		err = fmt.Errorf("a valid event, sent afterwards as a control, got %s, so the receiver may have been refusing everything", answer)
	}
	return event, err
}
