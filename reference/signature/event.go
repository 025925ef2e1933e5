package signature

import (
	"bytes"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// EventID returns the id that stays the same over an event's retries, or "" if it has none. For a whole batch it is
// the items' ids joined by commas: to deduplicate, call it on each of [Scheme.Items].
func (s *Scheme) EventID(header http.Header, body []byte) string {
	if s.def.IDHeader != "" {
		return headerValue(header, s.idKey)
	}
	var ids []byte
	for item := range s.items(body) {
		var parts []string
		for path := range strings.SplitSeq(s.def.Event.IDPath, "+") {
			parts = append(parts, s.Field(item, path))
		}
		if slices.Contains(parts, "") {
			return "" // part of an id would make different events look alike
		}
		if len(ids) > 0 {
			ids = append(ids, ',')
		}
		ids = append(ids, strings.Join(parts, ":")...)
	}
	return string(ids)
}

// EventType returns an event's type, or "". For a whole batch it is the first item's.
func (s *Scheme) EventType(header http.Header, body []byte) string {
	if name := s.def.Event.TypeHeader; name != "" {
		return headerValue(header, http.CanonicalHeaderKey(name))
	}
	return s.Field(body, s.def.Event.TypePath)
}

// Field returns the text or number at one of the paths of [Event], or "". For a whole batch it is the first item's.
func (s *Scheme) Field(body []byte, path string) string {
	switch {
	case path == "":
		return ""
	case s.isForm() && isFormBody("", body):
		value, _ := formValue(body, path)
		return value
	case s.isBatch(body):
		path = "0." + path
	}
	switch value := gjson.GetBytes(body, path); value.Type {
	case gjson.String:
		return value.Str
	case gjson.Number:
		return value.Raw // as written, for large ids do not survive a float
	default:
		return ""
	}
}

func (s *Scheme) isBatch(body []byte) bool {
	return s.def.Event.Batch && bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n"), []byte("["))
}

// Items returns the events of a batch, or else the body alone.
func (s *Scheme) Items(body []byte) [][]byte { return slices.Collect(s.items(body)) }

// items holds one event at a time. A list of tiny ones takes many times the memory of their body.
func (s *Scheme) items(body []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !s.isBatch(body) {
			yield(body)
			return
		}
		gjson.ParseBytes(body).ForEach(func(_, item gjson.Result) bool { return yield([]byte(item.Raw)) })
	}
}

// Batch joins the events of several bodies into one, with the line ends that SendGrid uses.
func (s *Scheme) Batch(bodies ...[]byte) []byte {
	var items [][]byte
	for _, body := range bodies {
		items = append(items, s.Items(body)...)
	}
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",\r\n")), []byte("]\r\n"))
}
