package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// Senders returns the sender catalogue.
func Senders() []harness.SenderScenario {
	return slices.Concat(
		senderRequests(), senderSuccess(), senderRetries(), senderRetryContent(), senderSchedule(), senderBounds(), senderRetryAfter(),
		senderGone(), senderTimeouts(), senderResponses(), senderRedirects(), senderDestinations(), senderNames(), senderChecks(),
		senderIsolation(), senderDurability(), senderOrder(), senderLogs(),
	)
}

// TestSender certifies a sender, with a subtest for each scenario of the catalogue and each of your own.
// It returns the report, or nil if -run left no subtest.
func TestSender(t *testing.T, config harness.SenderConfig, own ...harness.SenderScenario) *harness.Report {
	t.Helper()
	catalogue := append(Senders(), own...)
	return runSubtests(t, Rules(catalogue), config.Options, func(ctx context.Context, options harness.Options) (*harness.Report, error) {
		config.Options = options
		return harness.CertifySender(ctx, config, catalogue)
	})
}

// senderRows makes a scenario for each row of a table, from what they share.
func senderRows[Row any](shared harness.SenderScenario, rows []Row, fill func(*harness.SenderScenario, Row) (name string)) []harness.SenderScenario {
	scenarios := make([]harness.SenderScenario, len(rows))
	for i, row := range rows {
		scenarios[i] = shared
		name := fill(&scenarios[i], row)
		scenarios[i].ID += "." + name
	}
	return scenarios
}

func unlessUnsigned(s *harness.Sender) string {
	return unless(s.Scheme() == nil, "the scheme is none")
}

func unlessFixedURL(s *harness.Sender) string {
	return unless(s.Calibration().FixedURL, "the sender has one URL, which its operator chose")
}

func unlessNoRegistry(s *harness.Sender) string {
	if !s.Calibration().Registers {
		return cmp.Or(unlessFixedURL(s), "the sender keeps no endpoints: it is given a URL with each event")
	}
	return ""
}

// failuresToPlay returns how many times an event can be failed, up to most, and still be owed a retry that fits the budget.
func failuresToPlay(s *harness.Sender, most int) int {
	p := s.Policy()
	n := max(1, min(most, len(p.Schedule)))
	for n > 1 && p.Span(n) > s.Budget() {
		n--
	}
	return n
}

// holdFor returns how long an answer can be held back, up to most, without the sender timing out.
func holdFor(s *harness.Sender, most time.Duration) time.Duration {
	if timeout := s.Policy().Timeout; timeout > 0 {
		return min(most, timeout/2)
	}
	return most
}

// awaitRetry returns an event's attempts once there are n. Another scenario may hold a retry up, so it is missed only alone.
func awaitRetry(ctx context.Context, s *harness.Sender, event *harness.Emitted, n int) []simulator.Request {
	attempts := event.Await(ctx, n)
	if len(attempts) < n {
		s.RetryAlone()
	}
	return attempts
}

// needRetries is awaitRetry for a scenario that judges something else of them.
func needRetries(ctx context.Context, s *harness.Sender, event *harness.Emitted, n int) []simulator.Request {
	attempts := awaitRetry(ctx, s, event, n)
	if len(attempts) < n {
		s.NotChecked(fmt.Sprintf("it needs %d attempts of a failing event, and there came %d", n, len(attempts)), "Mend the retry scenarios first.")
	}
	return attempts
}

// failingEvent emits an event whose first attempts fail in a way that the sender is known to retry.
func failingEvent(ctx context.Context, s *harness.Sender, failures int) *harness.Emitted {
	status := s.Control(ctx)
	s.Sent(fmt.Sprintf("an event whose first %s got %d", plain.Count(failures, "attempt"), status))
	return s.Register(ctx, fmt.Sprintf("%dx%d,200", status, failures)).Emit(ctx, nil)
}

// answerByArrival lets an endpoint's answer depend on which of its events it is, counted from 0 in the order in which they came.
func answerByArrival(e *harness.Endpoint, answer func(nth int, attempt *simulator.Request) simulator.Step) {
	var mu sync.Mutex
	var markers []string
	e.Answer = func(attempt *simulator.Request) simulator.Step {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(markers, attempt.Event) {
			markers = append(markers, attempt.Event)
		}
		return answer(slices.Index(markers, attempt.Event), attempt)
	}
}

// resentMostly says how many events were sent again, if most were. At-least-once delivery allows a rare duplicate.
func resentMostly(events []*harness.Emitted, attempts func(*harness.Emitted) []simulator.Request) string {
	resent := 0
	for _, event := range events {
		if len(attempts(event)) > 1 {
			resent++
		}
	}
	if 2*resent <= len(events) {
		return ""
	}
	return fmt.Sprintf("%d of %s sent again", resent, plain.Count(len(events), "event"))
}

func medianOf(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
