package senders

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/webhook-conform/conform/reference/signature"
)

type event struct{ id, resource, marker, text string }

type delivery struct {
	event    event
	endpoint *endpoint
	after    *delivery // about the same resource
	nth      int       // among those pending at its endpoint, when it was queued
	restarts int       // of the sender, when it was queued
	done     chan struct{}
	state    string // guarded by the sender's lock
	// signedAt is kept by a sender that signs only once.
	signedAt time.Time
	secret   signature.Secret // the endpoint's, when it was queued
}

// deliver makes a delivery's attempts, and returns its last state.
func (s *Sender) deliver(d *delivery) string {
	if d.after != nil {
		<-d.after.done
	}
	for n := 0; s.wanted(d); n++ {
		done := s.poll()
		time.Sleep(s.lag(d, n))
		a := s.attempt(d, n)
		done()
		if a.err != nil && s.has(ResendsAfterReset, OnlyLibraryResends) && strings.Contains(a.err.Error(), "reset") {
			if s.has(StallsTwoResends) && n == 0 && s.stalls.Add(1) <= 2 {
				time.Sleep(600 * time.Millisecond)
			}
			a = s.attempt(d, n)
		}
		s.record(d, a, !s.delivered(a) && !s.retries(a, n))
		if s.delivered(a) {
			return "delivered"
		}
		if !s.retries(a, n) {
			break
		}
		if s.has(RetriesAllEndpoints, RetriesItsLoop) {
			s.repeatToSiblings(d)
		}
		select {
		case <-time.After(s.gap(a, n)):
		case <-s.ctx.Done():
		}
	}
	return "dead"
}

// lag returns how late attempt n is, from 0.
func (s *Sender) lag(d *delivery, n int) time.Duration {
	switch {
	case s.has(Lags):
		return 150 * time.Millisecond
	case s.has(StallsNineRetries) && n == 3 && s.stalls.Add(1) <= 9:
		return time.Second
	case s.has(LateFirstRetry) && n == 1:
		return 650 * time.Millisecond
	case s.has(StallsBriefly) && n == 3 && s.stalls.Add(1) <= 9:
		return 500 * time.Millisecond
	case s.has(StallsTwoRetries) && n == 4 && s.stalls.Add(1) <= 2:
		return 600 * time.Millisecond
	case s.has(StallsFirstAttempts) && n == 0 && d.endpoint.nth%3 == 1:
		return 500 * time.Millisecond
	}
	return 0
}

// poll waits for the sender's next look at its queue. The function that it returns is called after the attempt.
func (s *Sender) poll() (done func()) {
	tick := func(every time.Duration) { time.Sleep(time.Until(time.Now().Truncate(every).Add(every))) }
	switch {
	case s.has(Polls):
		tick(pollEvery)
	case s.has(PollsRarely):
		tick(13 * pollEvery)
	case s.has(WaitsForItsBatch):
		s.batch.Lock()
		s.batch.Unlock() // it only waited for the attempts that were open
		tick(5 * pollEvery)
		s.batch.RLock()
		return s.batch.RUnlock
	}
	return func() {}
}

func (s *Sender) wanted(d *delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx.Err() == nil && (!d.endpoint.removed || s.has(OutlivesEndpoint)) && (d.restarts == s.restarts || !s.has(ForgetsOnRestart))
}

func (s *Sender) repeatToSiblings(d *delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sibling := range s.endpoints {
		if sibling == d.endpoint && s.has(RetriesItsLoop) {
			return
		}
		if sibling != d.endpoint && sibling.group == d.endpoint.group {
			s.enqueue(d.event, sibling)
		}
	}
}

func (s *Sender) record(d *delivery, a answer, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(&s.log, "event=%s endpoint=%s status=%d", d.event.id, d.endpoint.id, a.status)
	switch {
	case s.has(LogsSecret), s.has(LogsSecretAtTheEnd) && last:
		fmt.Fprint(&s.log, " key=", string(d.endpoint.secret))
	case s.has(LogsURL) && a.err != nil:
		fmt.Fprint(&s.log, " error=", a.err)
	case s.has(LogsPayload) && a.status >= 500:
		fmt.Fprint(&s.log, " text=", d.event.text)
	}
	s.log.WriteByte('\n')
	if a.status != http.StatusGone {
		return
	}
	d.endpoint.disabled = !s.has(KeepsGoneEndpoint)
	if s.has(Retries410Late) {
		s.backlog = append(s.backlog, func() { s.enqueue(d.event, d.endpoint) })
	}
}

func (s *Sender) delivered(a answer) bool {
	switch {
	case s.has(ResendsAfter200),
		s.has(Only200) && a.status != http.StatusOK,
		s.has(ParsesAnswer) && a.header.Get("Content-Type") == "application/json" && !json.Valid(a.body),
		s.has(ChokesOnBinary) && !utf8.Valid(a.body):
		return false
	}
	return a.status/100 == 2 || a.status/100 == 3 && s.has(CountsRedirect)
}

// retries reports whether attempt n, from 0, is followed by another.
func (s *Sender) retries(a answer, n int) bool {
	switch {
	case s.has(Spares429) && a.status == http.StatusTooManyRequests:
		return true
	case a.err != nil && (s.has(SparesNetworkErrors) || s.has(ExtraNetworkAttempts) && n <= 2*len(s.schedule()) || s.has(ExtraNetworkAttempt) && n <= len(s.schedule())):
		return !errors.Is(a.err, errForbidden)
	case s.has(NeverRetries), s.has(GivesUpEarly) && n == 1, n >= len(s.schedule()) && !s.has(RetriesForEver):
		return false
	case a.err != nil:
		return !s.has(DropsNetworkErrors, OnlyLibraryResends) && !errors.Is(a.err, errForbidden)
	case a.status == http.StatusGone:
		return s.has(Retries410)
	case a.status == http.StatusRequestTimeout, a.status == http.StatusTooManyRequests:
		return !s.has(RetriesOnly5xx)
	case a.status/100 == 3:
		return s.has(RetriesClientErrors)
	case a.status/100 == 4:
		return s.has(RetriesClientErrors, RetriesTerminal)
	}
	return true
}

func (s *Sender) jitter() float64 {
	if s.has(FullJitter) {
		return 0.9
	}
	return 0.2
}

func (s *Sender) gap(a answer, n int) time.Duration {
	gaps := s.schedule()
	gap, factor := gaps[min(n, len(gaps)-1)], 1+s.jitter()*(2*rand.Float64()-1)
	if s.has(Lockstep) {
		factor = 1
	}
	switch {
	case s.has(HotLoop), s.has(EndsInABurst) && n > 3, s.has(AtOnceThenFlat) && n == 0, s.has(NetworkHotLoop) && a.err != nil:
		return 0
	case s.has(NetworkGapsFlat) && a.err != nil:
		gap = gaps[0]
	case s.has(FlatGaps, AtOnceThenFlat):
		gap = gaps[len(gaps)-1]
	case s.has(BunchesByChance) && n == 2 && s.stalls.Load() < 32:
		if factor = 1; s.stalls.Add(1)%16 == 1 {
			factor = 0.85
		}
	}
	gap = time.Duration(float64(gap) * factor)

	text := a.header.Get("Retry-After")
	var asked time.Duration
	seconds, notSeconds := strconv.ParseInt(text, 10, 64)
	if notSeconds == nil {
		asked = time.Duration(min(seconds, 1<<30)) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		asked = time.Until(date)
	}
	switch {
	case s.has(IgnoresRetryAfter), asked == 0, s.has(Obeys429Alone) && a.status != http.StatusTooManyRequests:
		return gap
	case s.has(HasNoCap) && notSeconds == nil:
		return max(gap, time.Duration(seconds)*time.Second)
	case s.has(CapsOnlySeconds) && notSeconds != nil, s.has(Obeys429Alone):
		return max(gap, asked)
	case s.has(ObeysNegativeWait) && asked < 0, s.has(ObeysHugeWait) && asked > 0:
		return asked
	case s.has(JittersRetryAfter):
		asked = time.Duration(float64(min(asked, retryAfterMax)) * (0.5 + rand.Float64()/2))
	}
	return max(gap, min(asked, retryAfterMax))
}
