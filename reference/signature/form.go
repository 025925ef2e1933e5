package signature

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
)

func (s *Scheme) isForm() bool { return isFormBody(s.def.Event.ContentType, nil) }

func isFormBody(contentType string, body []byte) bool {
	if contentType != "" {
		media, _, _ := strings.Cut(contentType, ";")
		return strings.EqualFold(strings.TrimSpace(media), formType)
	}
	body = bytes.TrimLeft(body, " \t\r\n")
	return len(body) == 0 || body[0] != '{' && body[0] != '['
}

// formText decodes a name or value. Unlike url.ParseQuery it drops nothing that it cannot decode, as that would leave
// those bytes unsigned.
func formText(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

// formValue copies only what could be the name, and its value: the form may be huge, and is not yet verified.
func formValue(form []byte, name string) (string, bool) {
	for pair := range bytes.SplitSeq(form, []byte("&")) {
		field, value, _ := bytes.Cut(pair, []byte("="))
		if len(field) >= len(name) && len(field) <= len("%00")*len(name) && formText(string(field)) == name {
			return formText(string(value)), true
		}
	}
	return "", false
}

// appendParams appends each distinct name and value of a form, sorted by name and then by value.
func appendParams(dst, form []byte) []byte {
	fields := make([][2]string, 0, 32)
	for pair := range strings.SplitSeq(string(form), "&") {
		if name, value, _ := strings.Cut(pair, "="); pair != "" {
			fields = append(fields, [2]string{formText(name), formText(value)})
		}
	}
	slices.SortFunc(fields, func(a, b [2]string) int { return cmp.Or(strings.Compare(a[0], b[0]), strings.Compare(a[1], b[1])) })
	for _, field := range slices.Compact(fields) {
		dst = append(append(dst, field[0]...), field[1]...)
	}
	return dst
}

// These bound the copying and sorting that a stranger can ask for. Twilio's forms have a few dozen fields.
const (
	maxFormFields = 10_000
	maxFormSize   = 4 << 20
)

func formIsTooLarge(in *Input) bool {
	_, hashed := bodyHashIn(in.URL)
	return !hashed && (len(in.Body) > maxFormSize || bytes.Count(in.Body, []byte("&")) >= maxFormFields)
}

const bodyHashName = "bodySHA256"

func bodyHash(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

func bodyHashIn(address string) (string, bool) {
	_, query, _ := strings.Cut(address, "?")
	return formValue([]byte(query), bodyHashName)
}

func bodyHashHolds(in *Input) bool {
	claimed, hashed := bodyHashIn(in.URL)
	return !hashed || claimed == bodyHash(in.Body)
}

func withBodyHash(address string, body []byte) string {
	address, query, _ := strings.Cut(address, "?")
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return pair == "" || strings.HasPrefix(pair, bodyHashName+"=")
	})
	return address + "?" + strings.Join(append(pairs, bodyHashName+"="+bodyHash(body)), "&")
}

// togglePort removes a URL's port, or adds the default one.
func togglePort(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return address
	}
	host := strings.TrimSuffix(u.Host, ":"+u.Port())
	if u.Port() == "" {
		if host += ":443"; u.Scheme == "http" {
			host = u.Host + ":80"
		}
	}
	return strings.Replace(address, u.Host, host, 1)
}
