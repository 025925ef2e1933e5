package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/webhook-conform/conform/simulator"
)

const (
	defaultLimit = 100
	maxLimit     = 10_000
	maxWait      = 5 * time.Minute
	maxSearch    = 1000 // bytes
)

// A query is the parameters of a listing. It is used by one goroutine.
type query struct {
	url.Values
	cursor, revision uint64
	limit, count     int
	wait             time.Duration
	tests            []func(*simulator.Request) bool
}

func parseQuery(values url.Values) (*query, error) {
	q := &query{Values: values}
	var problems []error
	number := func(name string, fallback, least, most uint64) uint64 {
		if q.Get(name) == "" {
			return fallback
		}
		n, err := strconv.ParseUint(q.Get(name), 10, 64)
		if err != nil || n < least || n > most {
			problems = append(problems, fmt.Errorf("%s must be a whole number from %d to %d", name, least, most))
		}
		return n
	}
	q.cursor, q.revision = number("cursor", 0, 0, math.MaxInt64), number("revision", math.MaxInt64, 0, math.MaxInt64)
	q.count = int(number("count", 1, 1, maxLimit))
	q.limit = int(number("limit", uint64(max(defaultLimit, q.count)), 1, maxLimit))
	if text := q.Get("wait"); text != "" {
		if strings.Trim(text, "0123456789.") == "" {
			text += "s"
		}
		var err error
		if q.wait, err = time.ParseDuration(text); err != nil || q.wait < 0 || q.wait > maxWait {
			problems = append(problems, errors.New("wait must be a time of up to 5m, such as 10s"))
		}
	}
	for _, name := range []string{"endpoint", "event", "path", "status", "signature", "attempts", "ended", "restored", "q"} { // the dearest last
		if value := q.Get(name); value != "" {
			test, err := filter(name, value)
			q.tests, problems = append(q.tests, test), append(problems, err)
		}
	}
	return q, errors.Join(problems...)
}

func (q *query) match(r *simulator.Request) bool {
	if r.Seq <= q.cursor {
		return false
	}
	for _, test := range q.tests {
		if !test(r) {
			return false
		}
	}
	return true
}

func filter(name, value string) (func(*simulator.Request) bool, error) {
	switch name {
	case "endpoint":
		return func(r *simulator.Request) bool { return r.Endpoint == value }, nil
	case "event":
		return func(r *simulator.Request) bool { return r.Event == value }, nil
	case "path":
		return func(r *simulator.Request) bool { return r.Path == value }, nil
	case "status":
		digits, width := strings.TrimSuffix(strings.ToLower(value), "xx"), 1
		if len(digits) == 1 {
			width = 100
		}
		n, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || len(value) != 3 {
			return nil, errors.New("status must be like 503 or 5xx")
		}
		return func(r *simulator.Request) bool { return r.Status/width == int(n) }, nil
	case "signature":
		if value != "valid" && value != "invalid" && value != "unchecked" {
			return nil, errors.New("signature must be valid, invalid or unchecked")
		}
		return func(r *simulator.Request) bool { return verdict(r) == value }, nil
	case "attempts", "ended", "restored":
		want, err := strconv.ParseBool(value)
		if err != nil {
			return nil, fmt.Errorf("%s must be true or false", name)
		}
		is := map[string]func(*simulator.Request) bool{
			"attempts": (*simulator.Request).IsAttempt, "ended": (*simulator.Request).HasEnded, "restored": isRestored,
		}[name]
		return func(r *simulator.Request) bool { return is(r) == want }, nil
	}
	if len(value) > maxSearch {
		return nil, fmt.Errorf("q may have at most %d bytes", maxSearch)
	}
	return search(value), nil
}

func isRestored(r *simulator.Request) bool { return r.Restored }

func verdict(r *simulator.Request) string {
	switch {
	case !r.Signature.Checked():
		return "unchecked"
	case r.Signature.Valid:
		return "valid"
	}
	return "invalid"
}

// search looks for text in a record's head, body, step and problem, in any letter case.
func search(text string) func(*simulator.Request) bool {
	needle := bytes.ToLower([]byte(text))
	var window []byte
	holds := func(haystack []byte) bool {
		window = window[:0]
		for text := range pieces(haystack) {
			// The end of the last piece stays, for a match that spans two.
			window = appendLower(append(window[:0], window[max(0, len(window)-len(needle)):]...), text)
			if bytes.Contains(window, needle) {
				return true
			}
		}
		return false
	}
	return func(r *simulator.Request) bool {
		return holds(head(r)) || holds(r.Body) || holds([]byte(r.Path+" "+r.Event+" "+r.Step+" "+string(r.Problem)))
	}
}

// appendLower is bytes.ToLower with no allocation for ASCII.
func appendLower(to, text []byte) []byte {
	start := len(to)
	to = append(to, text...)
	lower := to[start:]
	for i, c := range lower {
		if c >= utf8.RuneSelf {
			return append(to[:start+i], bytes.ToLower(text[i:])...)
		} else if c-'A' <= 'Z'-'A' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return to
}
