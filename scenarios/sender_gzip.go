package scenarios

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// gzipBomb returns about 1 MiB that inflates to 1 GiB. The simulator's own takes time to make as it is sent, which would
// pass for the sender's. This one stops short of its checksum, which only a sender that inflates it all can notice.
func gzipBomb() string {
	var out bytes.Buffer
	w, zeros := gzip.NewWriter(&out), make([]byte, 1<<20)
	block := func() string {
		defer out.Reset()
		// Writing to memory cannot fail.
		_, _ = w.Write(zeros)
		_ = w.Flush()
		return out.String()
	}
	return block() + strings.Repeat(block(), 1023)
}

// senderShrugsOffGzip judges by time, as the compressed bytes fit in a socket's buffer. A gigabyte cannot be inflated without
// keeping the connection open for longer, or else making the retry late.
func senderShrugsOffGzip(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	s.Sent("events answered with 1 MiB that inflates to 1 GiB, with and without its Content-Encoding")
	bomb := gzipBomb()
	emit := func(status int, header http.Header) *harness.Emitted {
		e := s.NewEndpoint("200")
		e.Answer = func(attempt *simulator.Request) simulator.Step {
			return simulator.Script{{Status: status, Header: header, Body: bomb}, {}}.At(attempt.Attempt)
		}
		return e.Register(ctx).Emit(ctx, nil)
	}
	expectNoSlower(g, "the connection is closed", 0, func(header http.Header) time.Duration {
		event := emit(http.StatusOK, header)
		attempt := event.First(ctx)
		s.Until(ctx, s.Slack(), func() bool { attempt = event.Attempts()[0]; return !attempt.Conn.Closed.IsZero() })
		return cmp.Or(attempt.Conn.Closed, time.Now()).Sub(attempt.Arrived)
	})
	least, most := s.Policy().Gap(0)
	if s.Policy().Schedule == nil {
		most = s.FirstGap(ctx)
	}
	if most > time.Second || s.RetriedStatus(ctx) == 0 {
		s.Saw("the connection was closed as usual; no retry comes soon enough to show a delay")
		return
	}
	status := s.Control(ctx)
	expectNoSlower(g, "the retry comes", most-least, func(header http.Header) time.Duration {
		return harness.Gap(needRetries(ctx, s, emit(status, header), 2), 0)
	})
}

// expectNoSlower compares the time that something takes after the same answer, marked as compressed and not.
// Any delay of the machine's looks like inflating, so it must show three times running.
func expectNoSlower(g gomega.Gomega, what string, varies time.Duration, measure func(http.Header) time.Duration) {
	const inflating = 300 * time.Millisecond
	var bare, compressed []time.Duration
	for slower := true; slower; {
		bare, compressed = append(bare, measure(nil)), append(compressed, measure(http.Header{"Content-Encoding": {"gzip"}}))
		slower = slices.Min(compressed) > slices.Min(bare)+varies+inflating
		g.Expect(slower && len(bare) == 3).To(gomega.BeFalse(), harness.Say(
			fmt.Sprintf("%s as it does after a plain answer, in %s", what, plain.Durations(bare)), "it took "+plain.Durations(compressed)))
	}
}
