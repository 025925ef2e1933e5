package sandbox

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/retryafter"
	"github.com/webhook-conform/conform/simulator"
)

// The page gets summaries of a bounded size, so its work does not grow with the journal or with a body.
const (
	maxLabel    = 200
	maxShown    = 256 << 10
	recentSteps = 8
	maxTimeline = 50
)

// An eventKey groups the attempts of one event at one endpoint. Any other record stands alone.
type eventKey struct {
	place, event string
	restored     bool
	alone        uint64
}

func keyOf(r *simulator.Request) eventKey {
	if r.Attempt == 0 {
		return eventKey{alone: r.Seq}
	}
	return eventKey{place: cmp.Or(r.Endpoint, r.Path), event: r.Event, restored: r.Restored}
}

type attemptView struct {
	Seq       uint64            `json:"seq"`
	Attempt   int               `json:"attempt"`
	Arrived   time.Time         `json:"arrived"`
	Step      string            `json:"step"`
	Status    int               `json:"status"`
	Problem   simulator.Problem `json:"problem,omitempty"`
	Signature string            `json:"signature"`
	Ended     bool              `json:"ended"`
	HungUp    bool              `json:"hung_up"`
	TookMS    float64           `json:"took_ms"`
	GapMS     *float64          `json:"gap_ms,omitempty"`
	Early     bool              `json:"early,omitempty"`
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// timeline sums up the attempts from..to.
func timeline(attempts []*simulator.Request, from, to int) []attemptView {
	var views []attemptView
	for i := max(from, 0); i < min(to, len(attempts)); i++ {
		r := attempts[i]
		view := attemptView{Seq: r.Seq, Attempt: r.Attempt, Arrived: r.Arrived, Step: plain.Cut(r.Step, maxLabel), Status: r.Status,
			Problem: r.Problem, Signature: verdict(r), Ended: r.HasEnded(), HungUp: !r.HungUp.IsZero()}
		if r.HasEnded() {
			view.TookMS = milliseconds(r.Ended.Sub(r.Arrived))
		}
		if i > 0 && attempts[i-1].Attempt == r.Attempt-1 {
			view.GapMS = new(milliseconds(r.GapAfter(attempts[i-1])))
			view.Early = r.Arrived.Before(retryAt(attempts[i-1]))
		}
		views = append(views, view)
	}
	return views
}

// retryAt returns the time that an answer's Retry-After named, or zero.
func retryAt(r *simulator.Request) time.Time {
	if wait, ok := retryafter.Parse(r.AnswerHeader.Get("Retry-After"), r.Answered); ok {
		return r.Answered.Add(wait)
	}
	return time.Time{}
}

// byArrival is needed because a file holds records in the order that they ended.
func byArrival(attempts []*simulator.Request) {
	slices.SortStableFunc(attempts, func(a, b *simulator.Request) int { return a.Arrived.Compare(b.Arrived) })
}

type eventView struct {
	Event     string        `json:"event"`
	Method    string        `json:"method"`
	Path      string        `json:"path"`
	Challenge bool          `json:"challenge"`
	Restored  bool          `json:"restored"`
	Count     int           `json:"count"`
	Invalid   int           `json:"invalid"`
	Attempts  []attemptView `json:"attempts"`
}

func (s *Sandbox) listEvents(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), q.wait)
	defer cancel()
	_ = s.Simulator.Journal.WaitChange(ctx, q.revision) // with no change, the caller gets the same again
	found, revision := s.matching(q)
	var order []eventKey
	groups, more := map[eventKey][]*simulator.Request{}, false
	for _, record := range slices.Backward(found) {
		key := keyOf(record)
		group, listed := groups[key]
		if !listed && len(order) == q.limit {
			more = true
			continue
		}
		if groups[key] = append(group, record); !listed {
			order = append(order, key)
		}
	}
	events := []eventView{}
	for _, key := range order {
		group := groups[key]
		slices.Reverse(group)
		byArrival(group)
		last := group[len(group)-1]
		event := eventView{Event: plain.Cut(last.Event, maxLabel), Method: plain.Cut(last.Method, maxLabel), Path: plain.Cut(last.Path, maxLabel),
			Challenge: last.Challenge, Restored: last.Restored, Count: len(group), Attempts: timeline(group, len(group)-recentSteps, len(group))}
		for _, record := range group {
			if verdict(record) == "invalid" {
				event.Invalid++
			}
		}
		events = append(events, event)
	}
	list := struct {
		Events    []eventView     `json:"events"`
		More      bool            `json:"more"`
		Requests  int             `json:"requests"`
		Revision  uint64          `json:"revision"`
		Journal   simulator.Stats `json:"journal"`
		FileError string          `json:"file_error,omitempty"`
	}{Events: events, More: more, Requests: len(found), Revision: revision, Journal: s.Simulator.Journal.Stats()}
	if s.file != nil {
		list.FileError = s.file.problem()
	}
	return reply(w, list)
}

// requestView is a record whose body, if it is shown whole, is text.
type requestView struct {
	simulator.Request
	Text *string `json:"body,omitempty"`
}

func (s *Sandbox) viewRequest(w http.ResponseWriter, r *http.Request) error {
	record, err := s.record(r)
	if err != nil {
		return err
	}
	key := keyOf(record)
	attempts, _ := s.matching(&query{tests: []func(*simulator.Request) bool{func(r *simulator.Request) bool { return keyOf(r) == key }}})
	byArrival(attempts)
	at := slices.IndexFunc(attempts, func(r *simulator.Request) bool { return r.Seq == record.Seq })
	from := max(0, min(at-maxTimeline/2, len(attempts)-maxTimeline))
	shown := record.Body[:min(len(record.Body), maxShown)]
	_, secret := s.signing(record.Endpoint)
	view := struct {
		Request   requestView   `json:"request"`
		BodyBytes int           `json:"body_bytes"`
		Clipped   bool          `json:"clipped"`
		HeadText  string        `json:"head_text"`
		BodyText  string        `json:"body_text"`
		Curl      string        `json:"curl"`
		EventFile string        `json:"event_file"`
		CanSign   bool          `json:"can_sign"`
		Count     int           `json:"count"`
		Timeline  []attemptView `json:"timeline"`
	}{
		Request: requestView{Request: explained(record)}, BodyBytes: len(record.Body), Clipped: len(shown) < len(record.Body),
		HeadText: plain.Lines(string(head(record))), BodyText: plain.Lines(string(shown)), Curl: s.curl(record), EventFile: eventFile(record),
		CanSign: secret != "", Count: len(attempts), Timeline: append([]attemptView{}, timeline(attempts, from, from+maxTimeline)...),
	}
	view.Request.Head, view.Request.Body = nil, nil
	if !view.Clipped && utf8.Valid(shown) {
		view.Request.Text = new(string(shown))
	}
	return reply(w, view)
}
