package scenarios

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/simulator"
)

func senderOrder() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.order.per-resource", Level: harness.Must,
		Requirement: "A later event about a resource waits for an earlier one that is being retried.",
		Why:         "Subscribers who were promised order would apply the older change last.",
		Fix:         "Hold an event back while an earlier one for the same endpoint and resource is pending.",
		Unless: func(s *harness.Sender) string {
			if s.Policy().Ordering != "per-resource" {
				return "the policy promises no order"
			}
			return ""
		},
		Run: senderKeepsOrder,
	}}
}

// senderKeepsOrder fails the later events too, since a sender may hold them behind the first and then let them all go. Both get
// the same answers, because two that come together cannot be told apart by their arrival.
func senderKeepsOrder(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	status, failures := s.Control(ctx), []int{failuresToPlay(s, 3), 1, 1}
	s.Sent(fmt.Sprintf("three events with the same {resource}, each of which got %d at first", status))
	e := s.NewEndpoint("200")
	answerByArrival(e, func(nth int, attempt *simulator.Request) simulator.Step {
		if attempt.Attempt <= failures[nth] {
			return simulator.Step{Status: status, Delay: holdFor(s, 200*time.Millisecond)}
		}
		return simulator.Step{}
	})
	about := harness.Values{"resource": "cfr" + strings.ToLower(rand.Text()[:13])}
	first := e.Register(ctx).Emit(ctx, about)
	first.First(ctx)
	second := e.Emit(ctx, about)
	second.Offered(ctx)
	third := e.Emit(ctx, about)

	broken := unless(overtakes(ctx, s, second, first), "the second came while the first was still being retried")
	if broken == "" {
		broken = unless(overtakes(ctx, s, third, second), "the third came before the second had been delivered")
	}
	if broken == "" && (!couldOvertake(ctx, s, second, first) || !couldOvertake(ctx, s, third, second)) {
		s.RetryAlone()
		s.NotChecked("the earlier event was delivered before the later one could overtake it", "Give the sender a longer schedule for the test.")
	}
	s.Observe(harness.AspectOrdering, map[bool]string{true: "not kept", false: "kept for one resource"}[broken != ""])
	g.Expect(broken).To(gomega.BeEmpty(), harness.Say("the later event waits", broken))
}

// delivery waits for the attempt that is answered 200.
func delivery(ctx context.Context, s *harness.Sender, event *harness.Emitted) simulator.Request {
	for n := 1; ; n++ {
		needRetries(ctx, s, event, n)
		if attempt := event.Over(ctx, n-1); attempt.Status == http.StatusOK {
			return attempt
		}
	}
}

// couldOvertake reports whether an event was emitted long enough before an earlier one's delivery to have come first.
func couldOvertake(ctx context.Context, s *harness.Sender, later, earlier *harness.Emitted) bool {
	delivered := delivery(ctx, s, earlier).Arrived
	spare := delivered.Sub(later.Started) - 2*s.Calibration().Latency - s.Margin()/3
	if spare >= 0 && spare < s.Delay(later.Started, delivered) {
		s.Delayed("the later event came last")
	}
	return spare >= 0
}

// overtakes reports whether an event was sent before an earlier one had been delivered, other than behind it in a batch.
func overtakes(ctx context.Context, s *harness.Sender, later, earlier *harness.Emitted) bool {
	delivered := delivery(ctx, s, earlier).Arrived
	later.First(ctx)
	return slices.ContainsFunc(later.Attempts(), func(attempt simulator.Request) bool {
		ahead, _, _ := bytes.Cut(attempt.Body, []byte(later.Marker))
		return attempt.Arrived.Before(delivered) && !bytes.Contains(ahead, []byte(earlier.Marker))
	})
}
