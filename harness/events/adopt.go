package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

var (
	placeholder = regexp.MustCompile(`\{(marker|event_id|event_uuid|object_id|object_uuid|object_number|type|version|time|unix|unix_ms|text)\}`)
	// identifying are the placeholders that no real payload holds. GitHub's URL templates do hold the likes of {type}.
	identifying = regexp.MustCompile(`\{(marker|event_id|event_uuid|object_id|object_uuid|object_number)\}`)
	uuidShape   = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	idPrefix    = regexp.MustCompile(`^([a-z]+_)+`)
)

// adopt takes the user's body. Its errors continue the words "the event".
func (t *Template) adopt(body []byte) error {
	isJSON := bytes.HasPrefix(body, []byte("{")) || bytes.HasPrefix(body, []byte("["))
	switch {
	case len(body) == 0:
		return errors.New("is empty")
	case len(body) > MaxTemplate:
		return fmt.Errorf("is over the limit of %d MiB", MaxTemplate>>20)
	case !utf8.Valid(body):
		return errors.New("is not UTF-8")
	case !isJSON && !t.form:
		return fmt.Errorf("is not a JSON object or array: it begins with %.1q", body)
	case isJSON && t.form:
		t.form, t.contentType = false, "application/json"
	}
	t.batch, t.body = body[0] == '[', string(body)
	if t.form {
		return t.adoptForm()
	}
	// A placeholder may stand for a number, outside quotes. Digits of the same length keep an error's position true.
	sample := placeholder.ReplaceAllFunc(body, func(p []byte) []byte { return bytes.Repeat([]byte("1"), len(p)) })
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(sample, new(json.RawMessage))); bad {
		return fmt.Errorf("is not valid JSON: line %d: %w", 1+bytes.Count(sample[:syntax.Offset], []byte("\n")), syntax)
	}
	if t.batch && !gjson.GetBytes(sample, "0").IsObject() {
		return errors.New("is an array that does not start with an object")
	}
	if !identifying.Match(body) && !json.Valid(body) {
		return errors.New("has placeholders but none for an id: add {event_id} and {object_id}")
	}
	if t.batch && !identifying.Match(body) {
		// The other items would keep their ids, and so be duplicates.
		body = []byte("[" + gjson.GetBytes(body, "0").Raw + "]")
	}
	if t.body = compactASCII(string(body)); !identifying.MatchString(t.body) {
		t.replaceIDs()
	}
	if !t.Uses("marker", "event_id", "object_id") {
		t.body = string(t.withField([]byte(t.body), "conform_marker", `"{marker}"`))
	}
	if !json.Valid(t.New().Body()) {
		return errors.New("has a placeholder for text outside quotes")
	}
	t.liftType()
	return nil
}

// liftType turns a fixed type into the placeholder, so that it can be varied.
func (t *Template) liftType() {
	path := t.path(t.definition.TypePath)
	if fixed := gjson.GetBytes(t.New().Body(), path); fixed.Type == gjson.String && !t.Uses("type") {
		key := path[strings.LastIndexByte(path, '.')+1:]
		t.eventType = fixed.Str
		t.body = strings.Replace(t.body, `"`+key+`":`+fixed.Raw, `"`+key+`":"{type}"`, 1)
	}
}

// replaceIDs turns a captured payload into a template.
func (t *Template) replaceIDs() {
	captured, d := t.body, t.definition
	at := func(path string) gjson.Result { return gjson.Get(captured, t.path(path)) }
	// A number's placeholder is quoted and flagged with DEL until the end, so that each change is made to valid JSON.
	put := func(path, value string, number bool) {
		if number {
			value = "\x7f" + value + "\x7f"
		}
		t.body = string(setRaw([]byte(t.body), t.path(path), `"`+value+`"`))
	}
	replace := func(path, kind string, prefix *string) {
		switch old := at(path); old.Type {
		case gjson.Number:
			put(path, "{object_number}", true)
		case gjson.String:
			name := "{" + kind + "_id}"
			if uuidShape.MatchString(old.Str) {
				name = "{" + kind + "_uuid}"
			} else if found := idPrefix.FindString(old.Str); found != "" {
				*prefix = found
			}
			put(path, name, false)
			// Other fields refer to the same id, as in a URL. A short id would be found in them by chance.
			if len(old.Str) >= 8 && strings.ContainsAny(old.Str, "0123456789") {
				t.body = strings.ReplaceAll(t.body, strings.Trim(old.Raw, `"`), name)
			}
		}
	}
	if !strings.Contains(d.IDPath, "+") {
		replace(d.IDPath, "event", &t.idPrefix)
	}
	replace(d.ObjectIDPath, "object", &t.objectPrefix)
	if old := at(d.VersionPath); old.Type == gjson.Number {
		put(d.VersionPath, "{version}", true)
	}
	switch old := at(d.TimePath); {
	case old.Type == gjson.Number && old.Int() > 1e11:
		put(d.TimePath, "{unix_ms}", true)
	case old.Type == gjson.Number:
		put(d.TimePath, "{unix}", true)
	case isRFC3339(old.Str):
		put(d.TimePath, "{time}", false)
	}
	if !t.Uses("event_id", "object_id") {
		t.body = string(t.withText([]byte(t.body), "{marker}"))
	}
	t.body = strings.NewReplacer("\"\x7f", "", "\x7f\"", "").Replace(t.body)
}

func isRFC3339(text string) bool {
	_, err := time.Parse(time.RFC3339, text)
	return err == nil
}

// adoptForm takes a form, as a template or as captured.
func (t *Template) adoptForm() error {
	values, err := url.ParseQuery(t.body)
	if err != nil || !strings.Contains(t.body, "=") || strings.ContainsAny(t.body, "\r\n") {
		return errors.New("is neither JSON nor a form on one line")
	}
	if !identifying.MatchString(t.body) {
		id, _, _ := strings.Cut(t.definition.IDPath, "+")
		if old := values.Get(id); len(old) >= 8 {
			t.body = strings.ReplaceAll(t.body, url.QueryEscape(old), "{event_id}")
		}
	}
	if !t.Uses("marker", "event_id", "object_id") {
		t.body += "&conform_marker={marker}"
	}
	if fixed := values.Get(t.definition.TypePath); fixed != "" && !t.Uses("type") {
		t.eventType = fixed
		t.body = strings.Replace(t.body, t.definition.TypePath+"="+url.QueryEscape(fixed), t.definition.TypePath+"={type}", 1)
	}
	return nil
}

// compactASCII removes the space outside strings and escapes all that is not ASCII, so that only the scenarios about such
// bytes meet them. It takes placeholders outside quotes, which a JSON library would not.
func compactASCII(text string) string {
	var b strings.Builder
	inString, escaped := false, false
	for _, r := range text {
		switch {
		case r >= 0x7f:
			for _, unit := range utf16.Encode([]rune{r}) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		case inString || !unicode.IsSpace(r):
			b.WriteRune(r)
		}
		inString = inString != (r == '"' && !escaped)
		escaped = r == '\\' && !escaped
	}
	return b.String()
}
