package eventsend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/loopback"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/userfile"
)

// Attempt is one request, and what came of it.
type Attempt struct {
	EventID string `json:"event_id"`
	Marker  string `json:"marker"`
	Version int    `json:"version"`
	Copy    int    `json:"copy"`
	Attempt int    `json:"attempt"`
	// Status is 0 if there was no answer, and then Error says why.
	Status       int     `json:"status"`
	Milliseconds float64 `json:"duration_ms"`
	Answer       string  `json:"answer,omitempty"`
	Error        string  `json:"error,omitempty"`
}

type run struct {
	*Plan
	client  *http.Client
	limiter *rate.Limiter

	mu      sync.Mutex
	observe func(Attempt)
	summary Summary
}

// Send delivers the events, and shows each attempt to observe, one at a time. It stops with an error if a delivery
// gets no answer before any other has had one.
func (p *Plan) Send(ctx context.Context, observe func(Attempt)) (Summary, error) {
	transport, err := p.transport()
	if err != nil {
		return Summary{}, err
	}
	defer transport.CloseIdleConnections()
	r := &run{Plan: p, observe: observe, limiter: rate.NewLimiter(p.rate(), 1), summary: Summary{plan: p, statuses: map[int]int{}},
		client: &http.Client{Transport: transport, Timeout: p.Timeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
	if p.Concurrent {
		r.limiter = rate.NewLimiter(p.rate(), p.Duplicate)
	}

	start := time.Now()
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(p.Concurrency)
	for e := range p.events {
		if running.Err() != nil {
			break
		}
		group.Go(func() error { return r.deliverCopies(running, e) })
	}
	err = group.Wait()
	r.summary.elapsed = time.Since(start)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return r.summary, err
}

func (p *Plan) rate() rate.Limit {
	if p.Rate == 0 && loopback.Host(p.target.Hostname()) {
		return rate.Inf
	}
	return rate.Limit(cmp.Or(p.Rate, 10))
}

func (p *Plan) transport() (*http.Transport, error) {
	roots, err := userfile.Roots(p.CAFile)
	return &http.Transport{MaxIdleConnsPerHost: maxConcurrency, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10, TLSClientConfig: &tls.Config{RootCAs: roots}}, err
}

func (r *run) deliverCopies(ctx context.Context, e *events.Event) error {
	if !r.Concurrent {
		for number := range r.Duplicate {
			if err := r.limiter.Wait(ctx); err != nil {
				return err
			}
			if err := r.deliver(ctx, e, number+1); err != nil {
				return err
			}
		}
		return nil
	}
	if err := r.limiter.WaitN(ctx, r.Duplicate); err != nil {
		return err
	}
	var copies errgroup.Group
	release := make(chan struct{})
	for number := range r.Duplicate {
		copies.Go(func() error {
			<-release
			return r.deliver(ctx, e, number+1)
		})
	}
	close(release)
	return copies.Wait()
}

// deliver sends one copy, and retries it on the schedule until it is accepted.
func (r *run) deliver(ctx context.Context, e *events.Event, number int) error {
	for try := 0; ; try++ {
		a := Attempt{Marker: e.Marker, Version: e.Version, Copy: number, Attempt: try + 1}
		if err := r.attempt(ctx, e, &a); err != nil {
			return err
		}
		last := r.accepts(a.Status) || try == len(r.Retry)
		if answered := r.record(a, last); last && !answered {
			return fmt.Errorf("no answer from %s: %s", r.target.Host, a.Error)
		}
		if last {
			return nil
		}
		select {
		case <-time.After(r.Retry[try]):
		case <-ctx.Done():
		}
		if err := r.limiter.Wait(ctx); err != nil {
			return err
		}
	}
}

// accepts reports whether a status counts as taking the event. For a forgery any 2xx is too much.
func (p *Plan) accepts(status int) bool {
	if only := p.Scheme.Facts().SuccessStatus; only.Confirmed && len(only.Value) > 0 && !p.hostile() {
		return slices.Contains(only.Value, status)
	}
	return status/100 == 2
}

func (r *run) attempt(ctx context.Context, e *events.Event, a *Attempt) error {
	signed, address, err := r.sign(e)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(signed.Body))
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "conform")
	signed.Headers.Apply(request.Header)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	a.EventID = cmp.Or(r.Scheme.EventID(request.Header, signed.Body), e.Marker)

	start := time.Now()
	response, err := r.client.Do(request)
	a.Milliseconds = float64(time.Since(start).Microseconds()) / 1000
	if err != nil {
		// The URL, which may hold a token, is left out.
		if failure, ok := errors.AsType[*url.Error](err); ok {
			if err = failure.Err; failure.Timeout() {
				err = fmt.Errorf("timed out after %s", r.Timeout)
			}
		}
		a.Error = r.excerpt(err.Error())
		return ctx.Err()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status stands, even if the body breaks off
	a.Status, a.Answer = response.StatusCode, r.excerpt(string(body))
	if location := response.Header.Get("Location"); a.Status/100 == 3 {
		a.Answer = r.excerpt("redirect, not followed, to " + location)
	}
	return nil
}

func (p *Plan) excerpt(text string) string {
	bare := strings.TrimPrefix(string(p.Secret), p.Scheme.Definition().SecretPrefix)
	return plain.Cut(strings.TrimSpace(strings.ReplaceAll(text, cmp.Or(bare, string(p.Secret)), p.Secret.String())), 160)
}

// record counts an attempt, and reports whether the target has ever answered.
func (r *run) record(a Attempt, last bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.summary
	s.statuses[a.Status]++
	s.durations = append(s.durations, a.Milliseconds)
	if last {
		s.Deliveries++
		if r.accepts(a.Status) {
			s.Accepted++
		} else if a.Status/100 == 4 {
			s.Refused++
		}
	}
	r.observe(a)
	return s.statuses[0] < len(s.durations)
}
