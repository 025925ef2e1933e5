package harness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/retryafter"
)

// Answer is what came of one request.
type Answer struct {
	Request events.Request
	// Status is 0 if no answer came. Err says why, or why the answer's body is not whole.
	Status int
	Header http.Header
	Body   []byte
	Err    error
	// Began is when the request was first written, and Took how long it then was until the answer's head.
	Began time.Time
	Took  time.Duration
	// Early is set if the receiver answered or hung up before the whole body was sent.
	Early bool
	// ShowsSignature is set if the answer holds a right signature that the request did not.
	ShowsSignature bool

	// head is the request's, as sent, and summary the answer in a phrase.
	head, summary string
}

// Accepted reports whether the status is 2xx.
func (a Answer) Accepted() bool { return a.Status/100 == 2 }

// TimedOut reports whether the receiver neither answered nor hung up.
func (a Answer) TimedOut() bool { return errors.Is(a.Err, errNoAnswer) }

// passing reports whether the failure is of a kind that a moment may cure.
func (a Answer) passing() bool {
	return a.Status == http.StatusConflict || a.Status == http.StatusLocked || a.Status >= 500 || a.Status == 0 && !a.TimedOut()
}

// String returns the answer in a phrase, with no secret in it.
func (a Answer) String() string { return a.summary }

// Text returns the answer's headers and body.
func (a Answer) Text() []byte {
	var text bytes.Buffer
	_ = a.Header.Write(&text) // a Buffer never fails
	text.WriteString("\r\n")
	text.Write(a.Body)
	return text.Bytes()
}

// limited reports whether the status is one that rate limiters give. nginx's gives 503.
func (a Answer) limited() bool {
	return a.Status == http.StatusTooManyRequests || a.Status == http.StatusServiceUnavailable
}

// Shed reports whether the request may never have reached the handler.
func (a Answer) Shed() bool {
	return a.limited() || a.Status == http.StatusBadGateway || a.Status == http.StatusGatewayTimeout || a.Status == 0 && !a.TimedOut()
}

// retryAfter returns the wait that a 429 asks for, or else one that doubles with the time already spent.
func (a Answer) retryAfter(spent time.Duration) time.Duration {
	asked, _ := retryafter.Parse(a.Header.Get("Retry-After"), time.Now())
	return cmp.Or(min(asked, 2*maxThrottle), min(max(spent, 250*time.Millisecond), 15*time.Second))
}

var pageTitle = regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title>`)

// summarise notes a leaked signature, which it hides from then on, and puts the answer in a phrase.
func (r *receiverRun) summarise(a *Answer) {
	text := a.Text()
	for _, genuine := range a.Request.Genuine {
		if redact.Shows(text, genuine) {
			a.ShowsSignature = a.ShowsSignature || !redact.Shows([]byte(a.head), genuine)
			r.secrets.Add(string(genuine))
		}
	}
	if a.Status == 0 {
		a.summary = r.Excerpt([]byte(a.Err.Error()))
		if !a.TimedOut() {
			a.summary = "no answer (" + a.summary + ")"
		}
		return
	}
	a.summary = strings.TrimSpace(fmt.Sprint(a.Status, " ", http.StatusText(a.Status)))
	switch title := pageTitle.FindSubmatch(a.Body[:min(len(a.Body), briefAnswer)]); {
	case a.Err != nil:
		a.summary += " (" + a.Err.Error() + ")"
	case a.Status/100 == 3:
		a.summary += " to " + r.Excerpt([]byte(a.Header.Get("Location")))
	case title != nil:
		a.summary += " (an HTML page: " + r.Excerpt(title[1]) + ")"
	case len(bytes.TrimSpace(a.Body)) > 0:
		a.summary += " (" + r.Excerpt(a.Body) + ")"
	}
}

var longToken = regexp.MustCompile(`([A-Za-z0-9+/_-]{12})[A-Za-z0-9+/_-]{8,}=*`)

// evidence shortens signatures, so that a report is no source of requests to replay.
func (r *receiverRun) evidence(event *Event, a Answer) Evidence {
	head := a.head
	for _, header := range a.Request.Headers {
		if header.Value != "" && slices.ContainsFunc(events.SignatureHeaders(r.scheme), func(name string) bool { return strings.EqualFold(name, header.Name) }) {
			head = strings.Replace(head, ": "+header.Value+"\r\n", ": "+longToken.ReplaceAllString(header.Value, "$1…")+"\r\n", 1)
		}
	}
	const shown = 600
	return Evidence{
		Label:    cmp.Or(event.Label, "a valid event"),
		Vector:   event.Vector,
		Request:  strings.ReplaceAll(head, "\r\n", "\n") + r.secrets.Excerpt(string(a.Request.Body[:min(len(a.Request.Body), 8*shown)]), shown),
		Response: fmt.Sprintf("%s, after %s", a, a.Took.Round(100*time.Microsecond)),
	}
}
