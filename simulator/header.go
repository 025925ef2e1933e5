package simulator

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// header returns the headers that the step adds to its answer, or nil.
func (s *Step) header(target string, now time.Time) http.Header {
	name, value := requiredField(s.Status)
	if name == "" && len(s.Header) == 0 && s.RetryAfter == "" && s.To == "" && !s.Loop && !s.generated() {
		return nil
	}
	header := http.Header{}
	if name != "" {
		header.Set(name, value)
	}
	if s.generated() {
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	if s.Payload == Gzip {
		header.Set("Content-Encoding", "gzip")
	}
	if seconds, err := strconv.Atoi(s.RetryAfter); err == nil && s.RetryAfterDate {
		// A date has no fractions. Rounding up keeps the wait at least as long as was asked.
		header.Set("Retry-After", now.Add(time.Duration(seconds+1)*time.Second-1).UTC().Format(http.TimeFormat))
	} else if s.RetryAfter != "" {
		header.Set("Retry-After", s.RetryAfter)
	}
	if s.Loop {
		header.Set("Location", reference("/"+strings.TrimLeft(target, `/\`)))
	} else if s.To != "" {
		header.Set("Location", reference(s.To))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Header)) {
		header[http.CanonicalHeaderKey(name)] = s.Header[name]
	}
	return header
}

// requiredField returns the header that RFC 9110 demands beside a status. Some clients take its absence for a broken answer.
func requiredField(status int) (name, value string) {
	switch status {
	case http.StatusUnauthorized:
		return "WWW-Authenticate", `Bearer realm="conform"`
	case http.StatusProxyAuthRequired:
		return "Proxy-Authenticate", `Bearer realm="conform"`
	case http.StatusMethodNotAllowed:
		return "Allow", "" // no method, for now
	}
	return "", ""
}

// reference escapes the bytes that a URI cannot hold, and which clients each treat in their own way.
func reference(to string) string {
	var b strings.Builder
	for _, c := range []byte(to) {
		if c > '~' || strings.IndexByte(" \"<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
