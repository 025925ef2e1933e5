// Package events builds, signs and corrupts test events.
//
//	template, err := events.NewTemplate(signature.Stripe, events.Custom{})
//	…
//	request, err := template.New().Request(url, secret, events.Shift(-time.Hour))
package events

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/webhook-conform/conform/reference/signature"
)

// markerPrefix begins every marker. A marker is 20 lower-case letters and digits.
const markerPrefix = "cfm"

const seriesLength = len(markerPrefix) + 5

// SeriesOf returns the start of a marker, which the other events of its template share.
func SeriesOf(marker string) string { return marker[:min(len(marker), seriesLength)] }

// Event is one test event. Its fields fill the placeholders of its template, and may be changed until it is sent.
type Event struct {
	// Marker is unique to the event, and is part of EventID and ObjectID.
	Marker                             string
	EventID, EventUUID                 string
	ObjectID, ObjectUUID, ObjectNumber string
	Type                               string
	// Version is the object's, and Time that of the change. Neither is the time of signing.
	Version int
	Time    time.Time
	// Text goes in the object's free-text field. If Literal is set it is not escaped, and so may hold JSON escapes.
	Text    string
	Literal bool

	template *Template
	edits    []func([]byte) []byte
}

// New returns an event about a new object, with fresh ids.
func (t *Template) New() *Event {
	marker := t.series + letters(12)
	return &Event{
		Marker: marker, EventID: t.idPrefix + marker, EventUUID: uuid.NewV4().String(),
		ObjectID: t.objectPrefix + marker, ObjectUUID: uuid.NewV4().String(),
		// Thirteen digits are unique enough to search for, and survive a float.
		ObjectNumber: strconv.FormatInt(1e12+mathrand.Int64N(8e12), 10),
		Type:         t.eventType, Version: 1, Time: time.Now(), template: t,
	}
}

// Next returns a new event about the same object, one version and one second later.
func (e *Event) Next() *Event {
	next := e.template.New()
	next.ObjectID, next.ObjectUUID, next.ObjectNumber = e.ObjectID, e.ObjectUUID, e.ObjectNumber
	next.Type, next.Version, next.Time = e.Type, e.Version+1, e.Time.Add(time.Second)
	return next
}

// Renamed returns a copy that differs only in its event id. The new id holds the same marker.
func (e *Event) Renamed() *Event {
	renamed := *e
	renamed.EventID, renamed.EventUUID, renamed.edits = e.EventID+letters(4), uuid.NewV4().String(), slices.Clone(e.edits)
	return &renamed
}

func letters(n int) string { return strings.ToLower(rand.Text()[:n]) }

// Values returns the event's placeholders by name, other than its text.
func (e *Event) Values() map[string]string {
	return map[string]string{
		"marker": e.Marker, "event_id": e.EventID, "event_uuid": e.EventUUID,
		"object_id": e.ObjectID, "object_uuid": e.ObjectUUID, "object_number": e.ObjectNumber,
		"type": e.Type, "version": strconv.Itoa(e.Version), "time": e.Time.UTC().Format(time.RFC3339),
		"unix": strconv.FormatInt(e.Time.Unix(), 10), "unix_ms": strconv.FormatInt(e.Time.UnixMilli(), 10),
	}
}

func (e *Event) fill(template string, escape func(string) string) string {
	pairs := []string{"{text}", e.text(escape)}
	for name, value := range e.Values() {
		pairs = append(pairs, "{"+name+"}", escape(value))
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

func (e *Event) text(escape func(string) string) string {
	switch {
	case e.Text == "":
		return "test"
	case e.Literal:
		return e.Text
	}
	return escape(e.Text)
}

// EscapeJSON returns text as it is written between the quotes of a JSON string, with no needless escape.
func EscapeJSON(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return string(quoted.Bytes()[1 : quoted.Len()-2])
}

func verbatim(text string) string { return text }

// Scheme returns the scheme that the event is for.
func (e *Event) Scheme() *signature.Scheme { return e.template.scheme }

// ID returns the id by which the provider would know the event, or "" if it has none.
func (e *Event) ID() string { return e.fill(e.template.definition.ID, verbatim) }

// Headers returns the headers that are not part of the signature, Content-Type first.
func (e *Event) Headers() signature.Headers {
	headers := signature.Headers{{Name: "Content-Type", Value: e.template.contentType}}
	for _, header := range e.template.definition.Headers {
		headers = append(headers, signature.Header{Name: header.Name, Value: e.fill(header.Value, verbatim)})
	}
	return headers
}

// Body returns the bytes to send.
func (e *Event) Body() []byte {
	t := e.template
	body := []byte(e.fill(t.body, t.escape()))
	if e.Text != "" && !strings.Contains(t.body, "{text}") {
		body = t.withText(body, e.text(t.escape()))
	}
	for _, edit := range e.edits {
		body = edit(body)
	}
	return body
}

// Object returns the JSON of the object that the event is about, or {} if it cannot be found.
func (e *Event) Object() []byte {
	if object := e.template.object(e.Body()); object.IsObject() {
		return []byte(object.Raw)
	}
	return []byte("{}")
}
