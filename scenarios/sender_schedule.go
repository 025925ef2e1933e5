package scenarios

import (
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
