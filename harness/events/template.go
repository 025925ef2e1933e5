package events

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/webhook-conform/conform/reference/signature"
)

// MaxTemplate is the limit on a user's own event.
const MaxTemplate = 4 << 20

// Custom replaces parts of a scheme's default event.
type Custom struct {
	// Body is a template with placeholders such as {event_id}, or a real captured payload, whose ids get replaced.
	Body []byte
	// Type is the event type, wherever the scheme keeps it.
	Type string
}

// Template makes events of one shape. It is safe for concurrent use.
type Template struct {
	scheme      *signature.Scheme
	definition  signature.Event
	body        string
	contentType string
	form, batch bool

	eventType, idPrefix, objectPrefix string
	// series begins the markers of all its events, so that one search finds them.
	series string
}

// NewTemplate returns the scheme's default event, or the user's own.
func NewTemplate(scheme *signature.Scheme, custom Custom) (*Template, error) {
	d := scheme.Definition().Event
	t := &Template{
		scheme: scheme, definition: d, body: d.Body, contentType: cmp.Or(d.ContentType, "application/json"),
		form: scheme.Facts().Form, batch: d.Batch, eventType: d.Type, idPrefix: d.IDPrefix, objectPrefix: d.ObjectPrefix,
		series: markerPrefix + letters(seriesLength-len(markerPrefix)),
	}
	if custom.Body != nil {
		if err := t.adopt(bytes.TrimSpace(custom.Body)); err != nil {
			return nil, fmt.Errorf("the event %w", err)
		}
	}
	if strings.ContainsFunc(custom.Type, unicode.IsControl) {
		return nil, errors.New("the event type holds a control character")
	}
	t.eventType = cmp.Or(custom.Type, t.eventType)
	if len(t.eventType) > MaxTemplate/max(strings.Count(t.body, "{type}"), 1) {
		return nil, fmt.Errorf("with its type filled in, the event is over the limit of %d MiB", MaxTemplate>>20)
	}

	a, b := t.New(), t.New()
	if id := scheme.EventID(nil, a.Body()); id != "" && id == scheme.EventID(nil, b.Body()) {
		return nil, fmt.Errorf("the event has the same %s each time, so all would be duplicates: write {event_id} there", d.IDPath)
	}
	return t, nil
}

// Series returns the text that begins the marker of each of the template's events.
func (t *Template) Series() string { return t.series }

// IsForm reports whether events are forms, and not JSON.
func (t *Template) IsForm() bool { return t.form }

// Uses reports whether the body holds any of the placeholders, given by name.
func (t *Template) Uses(names ...string) bool {
	for _, name := range names {
		if strings.Contains(t.body, "{"+name+"}") {
			return true
		}
	}
	return false
}
