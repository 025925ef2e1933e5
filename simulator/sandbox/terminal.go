package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

const (
	clock = "15:04:05.000"
	// batchPause gathers a burst into few writes.
	batchPause = 20 * time.Millisecond
	// explainedPerBatch bounds the search for causes when a burst has the wrong secret.
	explainedPerBatch = 20
)

// terminal follows the journal on its own goroutines, so a slow reader never holds up an answer.
type terminal struct {
	mu  sync.Mutex
	out io.Writer
}

func (t *terminal) line(format string, args ...any) { t.write(fmt.Appendf(nil, format+"\n", args...)) }

func (t *terminal) write(text []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.out != nil && len(text) > 0 {
		_, _ = io.WriteString(t.out, plain.Log(string(text)))
	}
}

func (s *Sandbox) greet() {
	var b bytes.Buffer
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "%-10s %s\n", label, plain.Line(fmt.Sprintf(format, args...)))
	}
	row("endpoints", "%s", s.Simulator.URL)
	for _, e := range s.Simulator.Endpoints() {
		row("", "%s  %s", e.URL, e.Config().Script)
	}
	row("page, API", "%s", s.URL)
	row("DNS", "%s", s.DNS.Addr)
	if s.Trap != nil {
		row("trap", "%s", s.Trap.Addrs[0])
	}
	if s.ca != nil {
		row("test CA", "%s", s.ca.File)
	}
	if s.config.Secret != "" {
		row("signatures", "checked as %s", s.scheme.Name())
	} else if s.scheme != nil {
		row("signatures", "not checked, as there is no secret")
	}
	for _, target := range s.targets() {
		row("target", "%s", target)
	}
	if s.file != nil {
		row("journal", "%s (%s read)", s.config.Journal, plain.Count(s.file.loaded.Records, "record"))
		if torn := s.file.loaded.Torn; torn > 0 {
			row("", "skipped %s that a crash had cut short", plain.Count(torn, "line"))
		}
	}
	fmt.Fprintf(&b, "\nTry this three times:\n  %s\n\n", s.firstCommand())
	s.terminal.write(b.Bytes())
}

func (s *Sandbox) follow(ctx context.Context) {
	s.running.Go(func() { s.followRequests(ctx) })
	s.running.Go(func() {
		followLog(ctx, s.DNS.Wait, func(q roguedns.Query) uint64 { return q.Seq }, func(q roguedns.Query) {
			s.terminal.line("%s  DNS %s %s → %s", q.Time.Format(clock), q.Type, plain.Line(q.Name), plain.Line(q.Answer()))
		})
	})
	if s.Trap != nil {
		s.running.Go(func() {
			followLog(ctx, s.Trap.Wait, func(h roguedns.Hit) uint64 { return h.Seq }, func(h roguedns.Hit) {
				s.terminal.line("%s  TRAP %s connected to %s", h.Time.Format(clock), h.Remote, h.Local)
			})
		})
	}
}

func followLog[T any](ctx context.Context, wait waiter[T], seq func(T) uint64, show func(T)) {
	var last uint64
	for err := error(nil); err == nil; time.Sleep(batchPause) {
		var items []T
		items, err = wait(ctx, 1, func(item T) bool { return seq(item) > last })
		for _, item := range items {
			last = seq(item)
			show(item)
		}
	}
}

func (s *Sandbox) followRequests(ctx context.Context) {
	journal := s.Simulator.Journal
	var cursor, last uint64
	open := map[uint64]bool{} // printed, and not yet ended
	for closed, first := false, true; ; first = false {
		var records []*simulator.Request
		var b bytes.Buffer
		records, cursor = journal.Changes(cursor)
		explain := explainedPerBatch
		for _, r := range records {
			fresh := r.Seq > last
			if fresh && r.Seq > last+1 && (!first || !r.Restored) {
				fmt.Fprintf(&b, "… %s left the journal before being printed\n", plain.Count(int(r.Seq-last-1), "request"))
			}
			if last = max(last, r.Seq); r.Restored {
				continue
			}
			if fresh {
				explain--
				b.WriteString(requestLine(r, explain >= 0))
				open[r.Seq] = true
			}
			if open[r.Seq] && r.HasEnded() {
				if delete(open, r.Seq); !r.HungUp.IsZero() {
					fmt.Fprintf(&b, "%s  #%d the sender hung up after %s and %s of the body\n", r.HungUp.Format(clock), r.Seq,
						r.HungUp.Sub(r.Arrived).Round(time.Millisecond), plain.Count(int(r.Sent), "byte"))
				}
			}
		}
		oldest := journal.Stats().Oldest
		for seq := range open {
			if seq < oldest {
				delete(open, seq)
			}
		}
		if s.terminal.write(b.Bytes()); closed {
			return
		}
		time.Sleep(batchPause)
		closed = journal.WaitChange(ctx, cursor) != nil
	}
}

func requestLine(r *simulator.Request, explain bool) string {
	show := func(text string) string { return plain.Line(plain.Cut(text, 200)) }
	line := fmt.Sprintf("%s  #%d ", r.Arrived.Format(clock), r.Seq)
	if r.Method == "" {
		return line + fmt.Sprintf("connection from %s (%s) %s\n", r.Conn.Remote, r.Problem, show(r.Detail))
	}
	// The query is left out, as it often holds a token.
	line += show(r.Method) + " " + show(r.Path) + " → " + show(cmp.Or(r.Step, "…"))
	switch {
	case r.Problem != "":
		line += "  " + show(r.Detail)
	case r.Attempt > 0:
		line += fmt.Sprintf("  %s attempt %d", show(r.Event), r.Attempt)
	case r.Challenge:
		line += "  set-up challenge"
	}
	switch {
	case r.Signature.Valid:
		line += "  ✓ signature"
	case r.Signature.Checked() && explain:
		line += "  ✗ " + plain.Line(r.Explain().Text)
	case r.Signature.Checked():
		line += "  ✗ " + show(r.Signature.Reason)
	}
	return line + "\n"
}
