package sender

import (
	"math"
	"net/http"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
)

func TestGapsKeepTheirBounds(t *testing.T) {
	policy, _ := Policy{}.withDefaults()
	testenv.Property(t, func(t *rapid.T) {
		tries, luck := rapid.IntRange(1, 5000).Draw(t, "tries"), rapid.Float64Range(0, 1).Draw(t, "luck")
		asked := time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "asked"))
		base := 5 * time.Second
		for range tries - 1 {
			base = min(3*base, 8*time.Hour)
		}
		if gap := policy.gap(tries, 0, luck); gap < base*8/10-1 || gap > base*12/10+1 {
			t.Errorf("a gap of %v is not within a fifth of %v", gap, base)
		}
		if gap := policy.gap(tries, asked, luck); gap < min(asked, time.Hour) || gap > max(time.Hour, base*12/10+1) {
			t.Errorf("a gap of %v after being asked for %v", gap, asked)
		}
	})
	if policy.gap(1, 0, 0) == policy.gap(1, 0, 1) {
		t.Error("there is no jitter")
	}
}

func TestRetriesEnd(t *testing.T) {
	const day = 24 * time.Hour
	for name, row := range map[string]struct {
		policy           Policy
		status, attempts int
		reason           string
	}{
		"by default, at the horizon": {Policy{}, 503, 17, ReasonHorizon},
		"at the limit":               {Policy{Attempts: 3}, 503, 3, ReasonExhausted},
		"after a long schedule":      {Policy{Schedule: []time.Duration{3 * day, 4 * day}}, 503, 3, ReasonExhausted},
		"on 404":                     {Policy{}, 404, 1, ReasonRejected},
		"on 404, by policy":          {Policy{Attempts: 3, RetryClientErrors: true}, 404, 3, ReasonExhausted},
		"on 410, whatever policy":    {Policy{RetryClientErrors: true}, 410, 1, ReasonGone},
	} {
		policy, err := row.policy.withDefaults()
		if err != nil {
			t.Fatal(err)
		}
		x := exchanged{answer: signature.Answer{Status: row.status, Header: http.Header{}}, class: classOfStatus(row.status)}
		job := &outbox.Job{FirstTryAt: time.Now()}
		result := outbox.Result{State: Pending, NextAt: job.FirstTryAt}
		for ; result.State == Pending; job.Tries++ {
			result = policy.decide(job, x, result.NextAt, result.NextAt, 0.5)
		}
		if job.Tries != row.attempts || result.Reason != row.reason {
			t.Errorf("%s: %d attempts, then %q", name, job.Tries, result.Reason)
		}
	}
}
