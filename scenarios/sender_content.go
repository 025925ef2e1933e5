package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// freshSpan is how far apart two attempts must be for timestamps in whole seconds to tell a fresh one from a reused one.
const freshSpan = 3 * time.Second

func senderRetryContent() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.retry.stable-id", Level: harness.Must,
		Requirement: "An event keeps one id over all its attempts, and no other event has it.",
		Why:         "The id is how a receiver drops duplicates. If it changes they get through; if it is shared, real events are dropped.",
		Fix:         "Make the id when the event is stored, and send that one on every attempt.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			status, n := s.Control(ctx), failuresToPlay(s, 2)
			s.Sent(fmt.Sprintf("two events about one resource, answered %d at first", status))
			e := s.Register(ctx, fmt.Sprintf("%dx%d,200", status, n))
			about := harness.Values{"resource": "cfrsame"}
			var ids [2]string
			for i := range ids {
				// In turn, or a sender that batches would give both the id of one request.
				attempts := needRetries(ctx, s, e.Emit(ctx, about), n+1)
				ids[i] = needEventID(g, s, attempts[0])
				for j, attempt := range attempts {
					g.Expect(s.EventID(attempt)).To(gomega.Equal(ids[i]),
						harness.Say(fmt.Sprintf("the id %q on every attempt", ids[i]), fmt.Sprintf("attempt %d has %q", j+1, s.EventID(attempt))))
				}
			}
			g.Expect(ids[0]).NotTo(gomega.Equal(ids[1]), harness.Say("an id for each event", fmt.Sprintf("both have %q", ids[0])))
		},
	}, {
		ID: "sender.retry.unique-attempt-id", Level: harness.Should,
		Requirement: "An attempt id, if one is sent, differs on each attempt.",
		Why:         "It is how both sides find one attempt in their logs.",
		Fix:         "Make the attempt id inside the retry loop.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			attempts, found := needRetries(ctx, s, failingEvent(ctx, s, 1), 2), false
			for name, values := range attempts[0].Header {
				if regexp.MustCompile(`(?i)attempt.?(id|uuid)$`).MatchString(name) {
					found = true
					g.Expect(attempts[1].Header[name]).NotTo(gomega.Equal(values), harness.Say("a new "+name, fmt.Sprintf("%q on both attempts", values[0])))
				}
			}
			if !found {
				s.NotApplicable("the sender sends no header such as X-Webhook-Attempt-Id")
			}
		},
	}, {
		ID: "sender.retry.signed", Level: harness.Must, Unless: unlessUnsigned,
		Requirement: "A retry is signed as the first attempt is.",
		Why:         "A receiver refuses an unsigned retry, so every event that fails once is lost.",
		Fix:         "Build every attempt with the same code, signature included.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			n := failuresToPlay(s, 2)
			attempts := needRetries(ctx, s, failingEvent(ctx, s, n), n+1)
			needSignature(s, attempts[0])
			for i, attempt := range attempts {
				g.Expect(attempt.Signature.Valid).To(gomega.BeTrue(),
					harness.Say("a valid signature on each attempt", fmt.Sprintf("attempt %d: %s", i+1, attempt.Explain().Text)))
			}
		},
	}, {
		ID: "sender.retry.fresh-timestamp", Level: harness.Must,
		Requirement: "Each attempt is signed with the time at which it is sent.",
		Why:         "Receivers refuse an old timestamp as a replay, so late retries could never succeed.",
		Fix:         "Take the time and sign inside the retry loop.",
		Unless: func(s *harness.Sender) string {
			if s.Scheme() != nil && !s.Scheme().Facts().SignsTimestamp {
				return "the scheme signs no timestamp"
			}
			return unlessUnsigned(s)
		},
		Run: senderSignsAfresh,
	}, {
		ID: "sender.retry.whole-body", Level: harness.Must,
		Requirement: "A retry carries the whole event again.",
		Why:         "A body that is a stream is used up by the first attempt, and the retry goes out empty.",
		Fix:         "Keep the body as bytes, and make a new reader for each attempt.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			n := failuresToPlay(s, 2)
			attempts := needRetries(ctx, s, failingEvent(ctx, s, n), n+1)
			first := attempts[0]
			for i, attempt := range attempts[1:] {
				// A body may count its attempts, or carry their time.
				whole := bytes.Equal(attempt.Body, first.Body) || bytes.Contains(attempt.Body, []byte(first.Event)) &&
					gjson.ValidBytes(attempt.Body) == gjson.ValidBytes(first.Body) && 10*len(attempt.Body) >= 9*len(first.Body)
				g.Expect(whole && attempt.Problem == "" && attempt.Method == first.Method).To(gomega.BeTrue(), harness.Say(
					fmt.Sprintf("a %s of %d bytes, as at first", first.Method, len(first.Body)),
					fmt.Sprintf("attempt %d is a %s of %d bytes", i+2, attempt.Method, len(attempt.Body))))
			}
		},
	}}
}

// needEventID returns an attempt's event id. With none, the trial fails if one was promised, and otherwise does not apply.
func needEventID(g gomega.Gomega, s *harness.Sender, attempt simulator.Request) string {
	id := s.EventID(attempt)
	if id == "" && s.Policy().EventID == "" && (s.Scheme() == nil || !s.Scheme().Facts().HasID.Confirmed || !s.Scheme().Facts().HasID.Value) {
		s.NotApplicable("the scheme promises no event id, and none was found; if the sender has one, say where with policy.event_id")
	}
	g.Expect(id).NotTo(gomega.BeEmpty(), harness.Say("an event id", "there is none; if it is in an unusual place, say where with policy.event_id"))
	return id
}

func senderSignsAfresh(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	status := s.Control(ctx)
	// Whichever of a slow answer, Retry-After and the schedule the sender heeds will stretch the attempts out.
	hold := min(freshSpan, cmp.Or(s.Policy().Timeout, time.Hour)*4/5)
	e := s.NewEndpoint(fmt.Sprintf("%d:retry-after=3:delay=%dms", status, hold.Milliseconds()))
	e.Asks = freshSpan
	event := e.Register(ctx).Emit(ctx, nil)
	first := event.First(ctx)
	needSignature(s, first)
	last := first
	for n := 2; last.Arrived.Sub(first.Arrived) < freshSpan; n++ {
		attempts := awaitRetry(ctx, s, event, n)
		if len(attempts) < n {
			s.NotChecked(fmt.Sprintf("the sender gave up within %s, too soon to tell a fresh timestamp from an old one", freshSpan),
				"Give the sender a schedule or timeout under which its attempts span 3 s.")
		}
		last = attempts[n-1]
	}
	apart, advanced := last.Arrived.Sub(first.Arrived), last.Signature.Time.Sub(first.Signature.Time)
	s.Sent(fmt.Sprintf("an event whose attempts were made to span %s", plain.Approx(apart)))
	if last.Signature.Time.IsZero() {
		s.NotChecked("the retry's signature is not valid", "Mend sender.retry.signed first.")
	}
	// A second may go to rounding, and one to the wait between signing and sending.
	if advanced < apart-2*time.Second {
		s.RetryAlone()
	}
	g.Expect(advanced).To(gomega.BeNumerically(">=", apart-2*time.Second),
		harness.Say(fmt.Sprintf("timestamps about %s apart", apart.Round(time.Second)), fmt.Sprintf("they are %s apart", advanced)))
}
