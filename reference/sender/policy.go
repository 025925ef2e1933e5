package sender

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"
)

// NoJitter is the Policy.Jitter that leaves gaps exactly as they are.
const NoJitter = -1

// longestGap keeps sums of times far from overflow.
const longestGap = 365 * 24 * time.Hour

// Policy says how long an attempt may take, and when it is repeated. Zero fields take their defaults.
//
// Network errors, timeouts, 408, 429 and 5xx are retried. 410 disables the endpoint.
type Policy struct {
	// Timeout bounds a whole attempt: 15 s. ConnectTimeout bounds the look-up and connection within it: 5 s.
	Timeout, ConnectTimeout time.Duration

	// Schedule lists the gaps between attempts, each from the end of the one before.
	// Without one, gaps start at FirstGap (5 s) and triple up to MaxGap (8 h).
	Schedule         []time.Duration
	FirstGap, MaxGap time.Duration
	// Jitter is the share by which a gap may differ either way: 0.2. See NoJitter.
	Jitter float64

	// Attempts is one more than Schedule has gaps, or else 20. Past the end of Schedule, its last gap repeats.
	Attempts int
	// Horizon is how long after the first attempt another may be due: 72 h, or long enough for all of Schedule.
	Horizon time.Duration

	// RetryAfterMax caps the wait that an endpoint may ask for: 1 h.
	RetryAfterMax time.Duration
	// RetryClientErrors also retries other 4xx answers, and redirects that were not followed.
	RetryClientErrors bool
}

func (p Policy) withDefaults() (Policy, error) {
	for _, d := range append([]time.Duration{p.Timeout, p.ConnectTimeout, p.FirstGap, p.MaxGap, p.Horizon, p.RetryAfterMax}, p.Schedule...) {
		if d < 0 || d > longestGap {
			return p, invalid("policy: %v is not between 0 and a year", d)
		}
	}
	switch {
	case p.Jitter != NoJitter && !(p.Jitter >= 0 && p.Jitter < 1):
		return p, invalid("policy: jitter is a share from 0 to below 1, not %v", p.Jitter)
	case p.Attempts < 0:
		return p, invalid("policy: the attempt limit cannot be negative")
	}
	p.Schedule = slices.Clone(p.Schedule)
	p.Timeout = cmp.Or(p.Timeout, 15*time.Second)
	p.ConnectTimeout = min(cmp.Or(p.ConnectTimeout, 5*time.Second), p.Timeout)
	p.FirstGap = cmp.Or(p.FirstGap, 5*time.Second)
	p.MaxGap = cmp.Or(p.MaxGap, max(8*time.Hour, p.FirstGap))
	p.Jitter = cmp.Or(p.Jitter, 0.2)
	p.RetryAfterMax = cmp.Or(p.RetryAfterMax, time.Hour)
	horizon := 72 * time.Hour
	if len(p.Schedule) > 0 {
		p.Attempts = cmp.Or(p.Attempts, len(p.Schedule)+1)
		var sum time.Duration
		for _, gap := range p.Schedule {
			sum = min(sum+2*gap+p.Timeout, longestGap)
		}
		horizon = max(horizon, sum)
	}
	p.Attempts = cmp.Or(p.Attempts, 20)
	p.Horizon = cmp.Or(p.Horizon, horizon)
	return p, nil
}

// gap is the wait after a number of failed attempts. luck is from 0 to 1.
func (p Policy) gap(tries int, retryAfter time.Duration, luck float64) time.Duration {
	base := min(float64(p.FirstGap)*math.Pow(3, float64(tries-1)), float64(p.MaxGap))
	if len(p.Schedule) > 0 {
		base = float64(p.Schedule[min(tries, len(p.Schedule))-1])
	}
	jitter := max(p.Jitter, 0)
	// Jitter only lengthens a wait that was asked for, and only up to the cap.
	asked := min(float64(retryAfter)*(1+jitter*luck/2), float64(p.RetryAfterMax))
	return time.Duration(max(base*(1+jitter*(2*luck-1)), asked))
}

// retries says whether a failure is worth another attempt.
func (p Policy) retries(class ErrorClass, status int) bool {
	if class != ErrorClient && class != ErrorRedirect {
		return true
	}
	return p.RetryClientErrors || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}
