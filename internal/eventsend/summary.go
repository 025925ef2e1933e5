package eventsend

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
)

// Summary counts deliveries by their last attempt. Refused ones got a 4xx.
type Summary struct {
	Deliveries, Accepted, Refused int

	plan      *Plan
	statuses  map[int]int
	durations []float64
	elapsed   time.Duration
}

// AsExpected reports whether every genuine delivery was accepted, or every forged or stale one refused.
func (s Summary) AsExpected() bool {
	switch {
	case s.plan.hostile():
		return s.Refused == s.Deliveries
	case s.plan.eitherWay():
		return s.Accepted+s.Refused == s.Deliveries
	}
	return s.Accepted == s.Deliveries
}

// maxLines is how many attempts of a burst are shown.
const maxLines = 20

// Printer returns an observer that prints each attempt; in a burst, only the first few that go wrong.
func (p *Plan) Printer(w io.Writer) func(Attempt) {
	burst, shown := p.Count*p.Duplicate > maxLines, 0
	return func(a Attempt) {
		if burst && (shown == maxLines || a.Status != 0 && p.accepts(a.Status) != p.hostile()) {
			return
		}
		shown++
		line := fmt.Sprintf("%-16s %7.1f ms  %s", statusText(a.Status), a.Milliseconds, a.EventID)
		if p.Reorder {
			line += fmt.Sprintf("  version %d", a.Version)
		}
		if p.Duplicate > 1 {
			line += fmt.Sprintf("  copy %d", a.Copy)
		}
		if len(p.Retry) > 0 {
			line += fmt.Sprintf("  attempt %d", a.Attempt)
		}
		fmt.Fprintln(w, plain.Line(strings.TrimSpace(line+"  "+a.Answer+a.Error)))
	}
}

func statusText(status int) string {
	if status == 0 {
		return "no answer"
	}
	return strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
}

// Print writes the totals.
func (s Summary) Print(w io.Writer) {
	if s.Deliveries == 0 {
		return
	}
	p := s.plan
	fmt.Fprintln(w)
	if n := len(s.durations); n > maxLines {
		var counts []string
		for _, status := range slices.Sorted(maps.Keys(s.statuses)) {
			counts = append(counts, fmt.Sprintf("%d × %s", s.statuses[status], statusText(status)))
		}
		slices.Sort(s.durations)
		fmt.Fprintf(w, "%d requests in %s: %s\nmedian %.1f ms, 99th percentile %.1f ms, slowest %.1f ms\n", n, s.elapsed.Round(time.Millisecond),
			strings.Join(counts, ", "), s.durations[n/2], s.durations[n*99/100], s.durations[n-1])
	}
	switch only := p.Scheme.Facts().SuccessStatus; {
	case p.hostile() && s.Accepted > 0:
		fmt.Fprintf(w, "%d of %d got a 2xx, though forged or stale. `conform run` can tell whether such requests have an effect.\n", s.Accepted, s.Deliveries)
	case p.hostile():
		fmt.Fprintf(w, "%d of %d refused with a 4xx, as forged or stale requests should be.\n", s.Refused, s.Deliveries)
	case p.eitherWay():
		fmt.Fprintf(w, "%d of %d accepted, and %d refused with a 4xx. Either is right, as %s sets no limit on a request's age.\n", s.Accepted, s.Deliveries, s.Refused, p.Scheme)
	default:
		fmt.Fprintf(w, "%d of %d accepted. Each event has a marker that begins %s.\n", s.Accepted, s.Deliveries, p.template.Series())
		if s.Accepted < s.Deliveries && only.Confirmed && len(only.Value) > 0 {
			fmt.Fprintf(w, "%s counts only %v as delivered.\n", p.Scheme, only.Value)
		}
		if s.Refused == s.Deliveries {
			fmt.Fprintf(w, "The events were signed as %s. `conform run` finds the scheme, or the mistake, that a receiver expects.\n", p.Scheme)
		}
	}
}
