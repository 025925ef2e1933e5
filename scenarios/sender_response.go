package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

const (
	// answerCap is the most of one answer that is sent, so that a sender which keeps it all is not run out of memory.
	answerCap = 48 << 20
	// answerLimit leaves room for a generous cap of 16 MiB, and for socket buffers.
	answerLimit = 24 << 20
	// bufferRoom is what can lie in the socket buffers of a sender that has stopped reading, and idleRoom in those of one that
	// read too little for them to grow.
	bufferRoom, idleRoom = 8 << 20, 1 << 20
)

// givesUp returns an event's first attempt, once the sender has ended it or has had all the time that it declared.
func givesUp(ctx context.Context, s *harness.Sender, event *harness.Emitted) simulator.Request {
	event.First(ctx)
	attempt := event.HungUp(ctx)
	// Without a declared timeout the wait was over a minute, which no crowded machine explains.
	if !attempt.HasEnded() && s.Policy().Timeout > 0 {
		s.RetryAlone()
	}
	return attempt
}

func senderTimeouts() []harness.SenderScenario {
	type stall struct{ name, step, what string }
	return senderRows(harness.SenderScenario{
		ID: "sender.timeout", Level: harness.Must,
		Why: "A few endpoints that never finish would hold every worker, and stop all deliveries.",
		Fix: "Put one deadline on the whole exchange, reading of the body included. A timeout for each read starts again with every byte.",
	}, []stall{
		{"hang", "hang", "never answers"},
		{"drip-headers", "drip-headers", "sends its headers a byte at a time"},
		{"drip-body.200", "200:drip", "sends the body of a 200 a byte at a time"},
		{"drip-body.500", "500:drip", "sends the body of a 500 a byte at a time"},
	}, func(row *harness.SenderScenario, stall stall) string {
		row.Requirement = "An attempt ends in time when the endpoint " + stall.what + "."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			timeout := s.Policy().Timeout
			s.Afford(timeout)
			s.Sent("an event, to an endpoint that " + stall.what)
			event := s.Register(ctx, stall.step+",200").Emit(ctx, nil)
			attempt := givesUp(ctx, s, event)
			expected := "the sender hangs up after " + timeout.String()
			if timeout == 0 {
				expected = "the sender hangs up within a minute, or declares a longer policy.timeout"
			}
			// Once it has the status, a sender may go on without closing the body. Before that, an open request is still waiting.
			if !attempt.HasEnded() && strings.HasPrefix(stall.name, "drip-body") && wentOn(ctx, s, event) {
				g.Expect(attempt.HungUp).To(gomega.BeZero())
				s.Warn(expected, "it went on, but left the connection open")
				return
			}
			// A sender that dies hangs up too, so this counts only if the event that closes the run comes through.
			s.Holds(g, expected, func() string {
				return unless(!attempt.HasEnded(), fmt.Sprintf("it was still waiting after %s", plain.Approx(time.Since(attempt.Arrived))))
			})
			took := plain.Approx(attempt.Ended.Sub(attempt.Arrived))
			if timeout > 0 && took > timeout*3/2 {
				s.RetryAlone() // a stall of the harness sets off a timeout for each read, which would pass for a deadline
			}
			if timeout > 0 && took > 2*timeout+s.Margin() {
				s.Warn(expected, fmt.Sprintf("it hung up only after %s", took))
			}
			s.Saw(fmt.Sprintf("it hung up after %s", took))
			if stall.name == "hang" {
				s.Observe(harness.AspectTimeout, took.String())
			}
		}
		return stall.name
	})
}

// wentOn reports whether the sender has finished with an attempt that it left open. A further attempt shows that only if it comes
// by the schedule: a queue also makes one when a lease runs out, while the first still holds its worker.
func wentOn(ctx context.Context, s *harness.Sender, event *harness.Emitted) bool {
	attempts := event.Attempts()
	if len(attempts) == 1 {
		return event.State(ctx) == harness.StateDelivered
	}
	if attempts[1].Arrived.Sub(attempts[0].Arrived) > s.Policy().Timeout+s.FirstGap(ctx)+s.Margin() {
		s.RetryAlone()
		s.NotChecked("the first attempt stayed open, and the second came so late that a lease may have run out on a worker that is stuck",
			"Put a deadline on reading the body, and close it. Declare policy.timeout.")
	}
	return true
}

func senderResponses() []harness.SenderScenario {
	type flood struct{ name, step, what string }
	floods := senderRows(harness.SenderScenario{
		ID: "sender.response", Level: harness.Must,
		Why: "Any subscriber could use up the sender's memory or bandwidth.",
		Fix: "Read at most a few kilobytes of an answer, and then close it. Most HTTP clients read it all unless told to stream.",
	}, []flood{
		{"oversize.200", "200:size=1GiB", "a 200 of 1 GiB"}, {"oversize.500", "500:size=1GiB", "a 500 of 1 GiB"},
		{"endless.200", "200:endless", "a 200 with no end"}, {"endless.500", "500:endless", "a 500 with no end"},
	}, func(row *harness.SenderScenario, flood flood) string {
		row.Requirement = "The sender stops reading " + flood.what + "."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent(fmt.Sprintf("an event, answered with %s (cut off at %s)", flood.what, sizeOf(answerCap)))
			attempt, limit := mostRead(ctx, s, s.Register(ctx, fmt.Sprintf("%s:cap=%d,200", flood.step, answerCap)))
			seen := "it took " + sizeOf(attempt.Sent) + ", socket buffers included"
			if attempt.Capped {
				seen = "it was still reading at " + sizeOf(attempt.Sent)
			}
			if flood.name == "endless.200" {
				s.Observe(harness.AspectBytesRead, strings.TrimPrefix(strings.TrimPrefix(seen, "it took "), "it was "))
			}
			g.Expect(attempt.Sent).To(gomega.BeNumerically("<", limit), harness.Say("it hangs up within "+sizeOf(limit), seen))
			s.Saw(seen)
		}
		return flood.name
	})
	return append(floods, harness.SenderScenario{
		ID: "sender.response.gzip", Level: harness.Should, Stage: harness.Apart,
		Requirement: "The sender does not inflate a compressed answer without limit.",
		Why:         "A megabyte on the wire can become a gigabyte in memory, behind a cap that counts only what was sent.",
		Fix:         "Turn automatic decompression off, or apply the cap to the inflated bytes.",
		Run:         senderShrugsOffGzip,
	}, harness.SenderScenario{
		ID: "sender.response.binary", Level: harness.Must,
		Requirement: "A 200 whose body is not text counts as delivered.",
		Why:         "A NUL or invalid UTF-8 can make the record of the attempt fail to save, so the event is sent again and again.",
		Fix:         "Clean the answer before storing it, or store it as bytes.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("3 events, answered 200 with NULs and invalid UTF-8")
			staysDelivered(ctx, g, s, s.NewEndpoint("200:binary"), 3)
		},
	}, harness.SenderScenario{
		ID: "sender.response.connections", Level: harness.Should, Stage: harness.Apart,
		Requirement: "Connections are closed or reused.",
		Why:         "One left open for each event uses up the sender's file descriptors, and the receiver's.",
		Fix:         "Close every answer's body, and share one HTTP client between deliveries.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			// A pool may keep a connection for each of its workers, but not one for each event.
			const waves, each, most = 8, 4, 24
			s.Sent(fmt.Sprintf("%d events, %d at a time, to an endpoint that keeps connections open", waves*each, each))
			e := s.NewEndpoint("200:size=2KiB")
			e.KeepAlive = true
			e.Register(ctx)
			for range waves {
				for _, event := range e.EmitMany(ctx, each) {
					event.First(ctx)
				}
			}
			open := map[uint64]bool{}
			s.Until(ctx, s.Slack(), func() bool {
				clear(open)
				for _, attempt := range e.Attempts() {
					if attempt.Conn.Closed.IsZero() {
						open[attempt.Conn.ID] = true
					}
				}
				return len(open) <= most
			})
			g.Expect(len(open)).To(gomega.BeNumerically("<=", most), harness.Say("a few connections left open at most", fmt.Sprintf("%d are open", len(open))))
		},
	})
}

// mostRead returns the attempt that shows how much of a flood the sender takes, and the limit by which to judge it.
// On a crowded machine a sender with no cap can meet its timeout first, which must not pass for a cap.
func mostRead(ctx context.Context, s *harness.Sender, e *harness.Endpoint) (most simulator.Request, limit int64) {
	// More than one event, because a stall of the harness can make the sender time out before it has read anything.
	prompt := 0
	for range 3 {
		event := e.Emit(ctx, nil)
		event.First(ctx)
		attempt := event.Over(ctx, 0)
		if attempt.Sent >= most.Sent {
			most = attempt
		}
		if attempt.HasEnded() && attempt.Ended.Sub(attempt.Arrived) < cmp.Or(s.Policy().Timeout, time.Second)/3 {
			prompt++
		} else if most.Sent < answerLimit {
			s.RetryAlone()
		}
		if prompt == 2 || most.Sent >= answerLimit {
			return most, answerLimit
		}
	}
	if timeout := s.Policy().Timeout; timeout == 0 || most.Ended.Sub(most.Arrived) < timeout*2/3 || most.Sent < idleRoom {
		return most, answerLimit
	}
	if most.Sent < bufferRoom {
		s.NotChecked("the sender met its timeout after "+sizeOf(most.Sent)+", so a cap cannot be told from none", "Give it a longer timeout for the test.")
	}
	return most, bufferRoom
}

func sizeOf(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
}
