package scenarios

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/redact"
)

func receiverLogs() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.logs.no-secret", Level: harness.Must, Stage: harness.Last,
		Requirement: "The log holds no secret.",
		Why:         "Logs are read by more people and systems than the secret store is.",
		Fix:         "Log that verification failed, never with what. Keep the configuration and stack traces' arguments out of the log.",
		Needs:       harness.Logs,
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			log := logAfterTraffic(ctx, r, "")
			expectNoSecret(g, r, log, "the log")
			r.Saw(fmt.Sprintf("none in %d bytes of log", len(log)))
		},
	}, {
		ID: "receiver.logs.no-payload", Level: harness.Should,
		Requirement: "The log holds no field of an event.",
		Why:         "Events carry names, addresses and payment details.",
		Fix:         "Log the event's id and type, not its body.",
		Needs:       harness.Logs,
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			planted := "private" + rand.Text()
			log := logAfterTraffic(ctx, r, planted)
			shown := slices.ContainsFunc(redact.Spellings([]byte(planted)), func(form string) bool { return bytes.Contains(log, []byte(form)) })
			g.Expect(shown).To(gomega.BeFalse(), harness.Say("no trace of the event's text", "the log shows the planted text "+planted))
			r.Saw(fmt.Sprintf("none in %d bytes of log", len(log)))
		},
	}}
}

// logAfterTraffic takes an event down each path that may log, and returns the log.
func logAfterTraffic(ctx context.Context, r *harness.Receiver, text string) []byte {
	event := r.NewEvent(ctx)
	event.Text = text
	r.Sent("a forgery, the valid event, and its duplicate")
	r.Forge(ctx, event, events.WrongSecret())
	// Reading the log waits for the work, so there is no need to wait here.
	if answer := r.Deliver(ctx, event, firstAttempt()); !answer.Accepted() {
		awaitControl(ctx, r, event, answer)
	}
	r.Offer(ctx, event)
	log, live := r.Logs(ctx)
	if !live {
		r.NotChecked("the log did not change during the run, so it may not be the receiver's", "Give --logs the file that the receiver writes to, and turn its buffering off.")
	}
	return log
}
