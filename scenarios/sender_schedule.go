package scenarios

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
)

// clockGrain allows for due times that are stored in whole milliseconds, or by a database with a clock of its own.
const clockGrain = 10 * time.Millisecond

// atOnce is the longest gap that is no wait.
const atOnce = 50 * time.Millisecond

// longestDelay is the most by which a machine is expected to stretch a gap.
const longestDelay = 3 * time.Second

func senderSchedule() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.retry.backoff", Level: harness.Must,
		Requirement: "The gaps between attempts grow, and keep to the declared schedule.",
		Why:         "Retrying at once, or at a flat rate, keeps a struggling receiver down.",
		Fix:         "Wait before each retry, and multiply the wait each time.",
		Run:         senderBacksOff,
	}, {
		ID: "sender.retry.jitter", Level: harness.Should,
		Requirement: "Events that fail together are not retried in lockstep.",
		Why:         "After an outage every retry would arrive in the same instant, and cause the next one.",
		Fix:         "Move each gap by a random share, such as 20% either way.",
		Run:         senderJitters,
	}}
}

// expectNoSooner judges a lower bound strictly. A gap is believed short only if it is so alone too, because an attempt that the
// harness answered after the sender's timeout looks the same.
func expectNoSooner(g gomega.Gomega, s *harness.Sender, gap, least time.Duration, saying string) {
	if gap < least-clockGrain {
		s.RetryAlone()
	}
	g.Expect(gap).To(gomega.BeNumerically(">=", least-clockGrain), saying)
}

// gapsOf fails n events together, each up to most times, and returns their gaps: gaps[i] holds the ith of each.
func gapsOf(ctx context.Context, s *harness.Sender, n, most int) (gaps [][]time.Duration) {
	status, declared := s.Control(ctx), s.Policy().Schedule != nil
	if declared {
		most = failuresToPlay(s, most)
	}
	s.Sent(fmt.Sprintf("%d events that kept getting %d", n, status))
	events := s.Register(ctx, fmt.Sprintf("%dx%d,200", status, most)).EmitMany(ctx, n)
	s.Together(n, func(i int) {
		if len(events[i].Await(ctx, most+1)) < 2 && !declared {
			needRetries(ctx, s, events[i], 2)
		}
	})
	// An attempt that timed out before it connected is never seen, and spoils that event's gaps alone. How many attempts an
	// event gets is for sender.retry.bounded to judge.
	short := func(e *harness.Emitted) bool { return declared && len(e.Attempts()) <= most }
	whole := slices.DeleteFunc(slices.Clone(events), short)
	if len(whole) < n*3/4 {
		for _, event := range events {
			needRetries(ctx, s, event, most+1)
		}
	} else {
		events = whole
	}
	for _, event := range events {
		most = min(most, len(event.Attempts())-1)
	}
	gaps = make([][]time.Duration, most)
	for i := range gaps {
		for _, event := range events {
			gaps[i] = append(gaps[i], harness.Gap(event.Attempts(), i))
		}
	}
	return gaps
}
