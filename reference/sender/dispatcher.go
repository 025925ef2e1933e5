package sender

import (
	"context"
	"sync"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/reference/store"
)

const (
	// maxBusyLanes bounds connections and memory. It takes this many hanging endpoints to delay another.
	maxBusyLanes = 4096
	maxClaim     = 4096
	// An idle lane that is not due within laneMemory is forgotten, until a recovery pass finds it again.
	laneMemory = 30 * time.Second
	// databaseTimeout ends a call on a connection that has silently died.
	databaseTimeout = 30 * time.Second
	databasePause   = 250 * time.Millisecond
)

// dispatcher moves deliveries through three stages: one goroutine claims them in batches, each endpoint's lane
// sends them, and one goroutine records the results in batches.
type dispatcher struct {
	*Sender
	// A lease covers the wait in a lane, the request, and the wait to be recorded. slack bounds each of the waits.
	slack, lease time.Duration

	claimSignal, recordSignal, urgentSignal chan struct{}
	workers                                 sync.WaitGroup
	refusedDigests                          []Digest // keepUp's own

	mu       sync.Mutex
	lanes    map[int64]*lane
	payloads payloads
	share    int // of the concurrency, for each busy lane
	stopping bool
	results  []outbox.Result
	// When the oldest result began to wait, and the oldest of those being written. Zero if there is none.
	waitingSince, writingSince time.Time
}

func newDispatcher(s *Sender) *dispatcher {
	slack := min(max(s.config.Policy.Timeout, time.Second), 5*time.Second)
	return &dispatcher{Sender: s, slack: slack, lease: s.config.Policy.Timeout + 2*slack, lanes: map[int64]*lane{},
		payloads:    payloads{byEvent: map[int64]*payload{}},
		claimSignal: make(chan struct{}, 1), recordSignal: make(chan struct{}, 1), urgentSignal: make(chan struct{}, 1)}
}

func (d *dispatcher) run(ctx context.Context) {
	var background, recorder sync.WaitGroup
	sent, allSent := context.WithCancel(context.WithoutCancel(ctx))
	recorder.Go(func() { d.recordResults(sent) })
	background.Go(func() { d.recoverLost(ctx) })
	background.Go(func() { d.keepUp(ctx) })
	if d.db.Dialect == store.PostgreSQL {
		background.Go(func() { d.listen(ctx) })
	}
	d.claimDue(ctx)

	d.mu.Lock()
	d.stopping = true
	for _, l := range d.lanes {
		d.release(l, time.Now())
	}
	d.mu.Unlock()
	d.workers.Wait()
	allSent()
	recorder.Wait()
	background.Wait()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits for a time or a signal, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// call runs one step against the database, and logs its failure.
func (d *dispatcher) call(ctx context.Context, what string, step func(context.Context) error) bool {
	bounded, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return d.report(ctx, what, step(bounded))
}

func (d *dispatcher) report(ctx context.Context, what string, err error) (ok bool) {
	if err != nil && ctx.Err() == nil {
		d.metrics.errors.Inc()
		d.config.Logger.Error(what+" failed, and will be tried again", "error", err)
	}
	return err == nil
}

func (d *dispatcher) lane(endpoint int64) *lane {
	l := d.lanes[endpoint]
	if l == nil {
		l = &lane{endpoint: endpoint}
		d.lanes[endpoint] = l
	}
	return l
}

// wake notes that endpoints have work now, or have changed.
func (d *dispatcher) wake(changed bool, endpoints ...int64) {
	now := time.Now()
	d.mu.Lock()
	for _, endpoint := range endpoints {
		l := d.lane(endpoint)
		l.dueBy(now)
		l.changed = l.changed || changed
	}
	d.mu.Unlock()
	signal(d.claimSignal)
}

func (d *dispatcher) claimDue(ctx context.Context) {
	for ctx.Err() == nil {
		now := time.Now()
		wants, idle := d.plan(now)
		if len(wants) == 0 {
			pause(ctx, idle, d.claimSignal)
			continue
		}
		var claims map[int64]outbox.Claimed
		// A claim is not cancelled at shutdown, which could leave rows leased to nobody.
		ok := d.call(context.WithoutCancel(ctx), "claiming deliveries", func(ctx context.Context) (err error) {
			claims, err = d.outbox.Claim(ctx, wants, now, now.Add(d.lease))
			return err
		})
		d.accept(wants, claims, now, ok)
		if !ok {
			pause(ctx, databasePause, nil)
		}
	}
}

// plan says what to claim now, or else for how long nothing needs claiming unless there is a signal.
func (d *dispatcher) plan(now time.Time) (wants []outbox.Want, idle time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	idle = d.slack / 2
	busy, ready := 0, 0
	for _, l := range d.lanes {
		d.release(l, now.Add(-d.slack))
		switch {
		case l.busy():
			busy++
		case l.held == 0 && (l.due.IsZero() || l.due.Sub(now) > laneMemory):
			delete(d.lanes, l.endpoint)
		case !l.due.IsZero() && !l.due.After(now):
			ready++
		}
	}
	if d.recordingLags(now) {
		return nil, idle
	}
	d.share = min(max(d.config.Concurrency/max(busy+ready, 1), 1), d.config.EndpointConcurrency)
	total := 0
	for _, l := range d.lanes { // in random order, so the limits favour no endpoint
		if l.due.IsZero() || total >= maxClaim || !l.busy() && busy >= maxBusyLanes {
			continue
		}
		if wait := l.due.Sub(now); wait > 0 {
			idle = min(idle, wait)
			continue
		}
		count := l.room(d.share, now)
		if count == 0 && !l.changed {
			continue
		}
		if !l.busy() {
			busy++
		}
		// Clearing due before the claim, not after, keeps a wake-up that comes during it.
		l.due, l.changed = time.Time{}, false
		wants, total = append(wants, outbox.Want{Endpoint: l.endpoint, Count: count}), total+count
	}
	return wants, idle
}

// recordingLags holds claims back while results pile up. Else a lease could run out, and a job be sent again,
// only because its result had not been written.
func (d *dispatcher) recordingLags(now time.Time) bool {
	late := func(since time.Time) bool { return !since.IsZero() && now.Sub(since) > d.slack/2 }
	return late(d.writingSince) || late(d.waitingSince)
}

// release gives back the queued jobs that were claimed no later than a time.
func (d *dispatcher) release(l *lane, claimedBy time.Time) {
	for len(l.queue) > 0 && !l.queue[0].at.After(claimedBy) {
		d.giveBack(l, l.pop())
	}
}

func (d *dispatcher) giveBack(l *lane, next leased) {
	if time.Since(next.at) < d.lease {
		d.finish(l, outbox.Result{Job: next.job, State: Pending})
	} else {
		l.held-- // it may be another process's by now
	}
}

func (d *dispatcher) accept(wants []outbox.Want, claims map[int64]outbox.Claimed, at time.Time, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, want := range wants {
		l := d.lane(want.Endpoint)
		claim, found := claims[want.Endpoint]
		if !ok {
			l.dueBy(at)
			l.changed = true
		}
		if !found {
			continue
		}
		if !l.target.sameAs(claim.Destination) {
			l.target = d.newTarget(claim.Destination)
		}
		if len(claim.Jobs) == 0 && want.Count > 0 && !claim.Next.IsZero() && !claim.Next.After(at) {
			claim.Next = at.Add(5 * time.Millisecond) // another process is claiming these very rows
		}
		l.dueBy(claim.Next)
		size := 0
		for i := range claim.Jobs {
			l.queue = append(l.queue, leased{&claim.Jobs[i], at})
			size += len(claim.Jobs[i].Body)
		}
		if len(claim.Jobs) > 0 {
			l.held, l.bodySize = l.held+len(claim.Jobs), size/len(claim.Jobs)
		}
		for l.workers < min(d.share, l.sending+len(l.queue)) {
			l.workers++
			d.workers.Go(func() { d.work(l) })
		}
	}
}

// work sends a lane's jobs until there are none.
func (d *dispatcher) work(l *lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for !d.stopping && l.workers <= d.share {
		now := time.Now()
		if d.release(l, now.Add(-d.slack)); len(l.queue) == 0 || !d.payloads.fits(l, l.queue[0].job) {
			break
		}
		next := l.pop()
		if result, unsent := l.unsent(next); unsent {
			d.finish(l, result)
		} else if result, sent := d.send(l, next); sent {
			d.finish(l, result)
		} else {
			d.giveBack(l, next)
		}
		l.pace++
		if !l.due.IsZero() && !l.due.After(now) && l.room(d.share, now) > 0 {
			signal(d.claimSignal)
		}
	}
	if l.workers--; l.workers == 0 && len(d.lanes) >= maxBusyLanes {
		signal(d.claimSignal)
	}
}

// send makes an attempt, unless the job's body cannot be read in time. It lets go of the mutex meanwhile.
func (d *dispatcher) send(l *lane, next leased) (result outbox.Result, sent bool) {
	var read func() []byte
	if next.job.Large() {
		var drop func()
		read, drop = d.holdBody(l, next.job)
		defer drop()
	}
	t := l.target
	l.sending++
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		l.sending--
	}()
	if read != nil {
		if next.job.Body = read(); next.job.Body == nil || time.Since(next.at) > d.slack {
			return result, false
		}
	}
	return d.attempt(context.Background(), t, next.job, time.Now()), true
}
