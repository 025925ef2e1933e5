package scenarios

import (
	"context"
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
			log, forgery := logAfterTraffic(ctx, r)
			expectNoSecret(g, r, log, "the log")
			r.LogStaysFree("no secret", func(log []byte) string {
				_, sure := leaksSecret(r, log)
				return unless(sure, "the log shows the secret at the end of the run")
			})
			if slices.ContainsFunc(forgery.Genuine, func(right []byte) bool { return redact.Shows(log, right) }) {
				r.Warn("no signature that was computed for a forgery", "the log shows it, so whoever reads the log can have any body signed")
			}
			r.Saw(fmt.Sprintf("none in %d bytes of log", len(log)))
		},
	}, {
		ID: "receiver.logs.no-payload", Level: harness.Should, Stage: harness.Last,
		Requirement: "The log holds no field of an event.",
		Why:         "Events carry names, addresses and payment details.",
		Fix:         "Log the event's id and type, not its body.",
		Needs:       harness.Logs,
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			planted := plantedText(r)
			log, _ := logAfterTraffic(ctx, r)
			g.Expect(redact.Shows(log, []byte(planted))).To(gomega.BeFalse(), harness.Say("no trace of the event's text", "the log shows the planted text "+planted))
			r.Saw(fmt.Sprintf("none in %d bytes of log", len(log)))
		},
	}}
}

// plantedText stands for personal data. It is the same for a whole run, so that any scenario can carry it down a path of its own.
func plantedText(r *harness.Receiver) string { return "private" + r.Template().Series() }

// logAfterTraffic takes events down each path that may log, and returns the log. Only the first caller of a run gets the forgery.
func logAfterTraffic(ctx context.Context, r *harness.Receiver) (log []byte, forgery events.Request) {
	log, live := r.Logs(ctx, "a forgery, a valid event, and its duplicate", func() {
		// The forged event is never sent rightly signed, so its signature can reach the log only from the verifier.
		forged, event := r.NewEvent(ctx), r.NewEvent(ctx)
		forged.Text, event.Text = plantedText(r), plantedText(r)
		forgery = r.Forge(ctx, forged, events.WrongSecret()).Request
		// Reading the log waits for the work, so there is no need to wait here.
		if answer := r.Deliver(ctx, event, firstAttempt()); !answer.Accepted() {
			awaitControl(ctx, r, event, answer)
		}
		r.Offer(ctx, event)
	})
	if !live {
		r.NotChecked("the log did not change during the run, so it may not be the receiver's", "Give --logs the file that the receiver writes to, and turn its buffering off.")
	}
	return log, forgery
}
