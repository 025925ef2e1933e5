package events

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Edit adds a change that is made to the body before it is signed.
func (e *Event) Edit(change func(body []byte) []byte) { e.edits = append(e.edits, change) }

// AddField gives the event, and its object, a field that no receiver knows. The value is JSON.
func (e *Event) AddField(name, value string) {
	t := e.template
	e.Edit(func(body []byte) []byte {
		if object := t.object(body); object.IsObject() && object.Index > bytes.IndexByte(body, '{') {
			body = slices.Concat(body[:object.Index], t.withField(body[object.Index:], name, value))
		}
		return t.withField(body, name, value)
	})
}

// Set replaces what is at one of the scheme's paths with a JSON value, and reports whether there was anything.
func (e *Event) Set(path, value string) bool {
	if path == "" || e.template.form || !gjson.GetBytes(e.Body(), e.template.path(path)).Exists() {
		return false
	}
	e.Edit(func(body []byte) []byte { return setRaw(body, e.template.path(path), value) })
	return true
}

// setRaw leaves the body as it is if the path is one that can be read but not written.
func setRaw(body []byte, path, value string) []byte {
	if changed, err := sjson.SetRawBytes(body, path, []byte(value)); err == nil {
		return changed
	}
	return body
}

func (t *Template) escape() func(string) string {
	if t.form {
		return url.QueryEscape
	}
	return EscapeJSON
}

// withText puts escaped text into a body whose template has no place for it.
func (t *Template) withText(body []byte, text string) []byte {
	if t.form {
		return slices.Concat(body, []byte("&conform_text="+text))
	}
	// The field may hold the marker, which must stay.
	path := t.path(t.definition.TextPath)
	if old := gjson.GetBytes(body, path); old.Type == gjson.String {
		return setRaw(body, path, strings.TrimSuffix(old.Raw, `"`)+" "+text+`"`)
	}
	return t.withField(body, "conform_text", `"`+text+`"`)
}

// withField adds a field at the start of the body's first object.
func (t *Template) withField(body []byte, name, value string) []byte {
	if t.form {
		return slices.Concat(body, []byte("&"+name+"="+url.QueryEscape(value)))
	}
	open := bytes.IndexByte(body, '{') + 1
	field := `"` + name + `":` + value
	if !bytes.HasPrefix(bytes.TrimSpace(body[open:]), []byte("}")) {
		field += ","
	}
	return slices.Concat(body[:open], []byte(field), body[open:])
}

// object finds the parent of the object's id.
func (t *Template) object(body []byte) gjson.Result {
	path := t.path(t.definition.ObjectIDPath)
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		return gjson.GetBytes(body, path[:dot])
	}
	return gjson.ParseBytes(body)
}

// path makes one of the scheme's paths point into the first item of a batch.
func (t *Template) path(path string) string {
	if t.batch {
		return "0." + path
	}
	return path
}
