package simulator

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// A Fault is a way of not answering, named for what the sender sees.
type Fault string

// The faults. HTTP/2 shares one connection between requests, so there Reset ends only the stream, and DripHeaders is Hang.
const (
	Hang        Fault = "hang"         // no answer, until the peer hangs up
	DripHeaders Fault = "drip-headers" // a head that never ends, a byte at a time
	Reset       Fault = "reset"        // a TCP reset
	Close       Fault = "close"        // a silent close
	Garbage     Fault = "garbage"      // bytes that are not HTTP
)

// A Payload is a kind of body that is generated as it is sent.
type Payload string

// The payloads.
const (
	Endless  Payload = "endless"  // as fast as the peer reads, until it hangs up
	Gzip     Payload = "gzip"     // inflates to the step's Size
	Binary   Payload = "binary"   // NULs and invalid UTF-8
	Drip     Payload = "drip"     // a byte at a time, until the peer hangs up
	Truncate Payload = "truncate" // half of the declared length, then a close
)

// A Step is one answer. The zero Step answers 200.
type Step struct {
	Status int   // 200 to 599
	Fault  Fault // in place of a status
	Times  int   // how many attempts get this step; 0 means 1

	Delay          time.Duration // before anything is sent
	RetryAfter     string        // the Retry-After header, as it is
	RetryAfterDate bool          // RetryAfter is in seconds, and is sent as the first date at least that far ahead
	To             string        // the Location header
	Loop           bool          // Location is the request's own URL
	Header         http.Header
	Disconnect     bool // close the connection after the answer

	Body    string
	Size    int64 // the length of a generated body
	Payload Payload
	Every   time.Duration // the pace of a drip; 100 ms if zero
	Cap     int64         // give up on a generated body after this many bytes, and close; 0 means never
}

func (f Fault) known() bool {
	return f == Hang || f == DripHeaders || f == Reset || f == Close || f == Garbage
}

func (s *Step) status() int {
	if s.Status == 0 {
		return http.StatusOK
	}
	return s.Status
}

func (s *Step) generated() bool { return s.Size > 0 || s.Payload != "" }

// TakesBody reports whether the step can be given a Body: it answers, with a status that allows one, and generates none.
func (s *Step) TakesBody() bool { return s.Fault == "" && !s.generated() && !bodiless(s.status()) }

func bodiless(status int) bool { return status == http.StatusResetContent || endsAtHead(status) }

// endsAtHead reports whether an answer declares no length. A 205 has no body either, but must say so.
func endsAtHead(status int) bool {
	return status == http.StatusNoContent || status == http.StatusNotModified
}

// check refuses a step that could not be played as it is written.
func (s *Step) check() error {
	status, hasBody := s.status(), s.generated() || s.Body != ""
	redirects := s.To != "" || s.Loop
	switch {
	case s.Fault != "" && !s.Fault.known():
		return fmt.Errorf("unknown fault %q", s.Fault)
	case !slices.Contains([]Payload{"", Endless, Gzip, Binary, Drip, Truncate}, s.Payload):
		return fmt.Errorf("unknown payload %q", s.Payload)
	case s.Fault != "" && (s.Status != 0 || hasBody || redirects || s.RetryAfter != "" || len(s.Header) > 0):
		return fmt.Errorf("%s sends no answer, so it takes no status, header or body", s.Fault)
	case status < 200 || status > 599:
		return errors.New("a status is from 200 to 599")
	case hasBody && bodiless(status):
		return fmt.Errorf("a %d has no body", status)
	case s.Body != "" && s.generated():
		return errors.New("a body is either given or generated")
	case s.Size > 0 && (s.Payload == Endless || s.Payload == Drip):
		return fmt.Errorf("%s has no size; cap ends it", s.Payload)
	case redirects && status/100 != 3:
		return errors.New("to and loop need a 3xx status")
	case s.To != "" && s.Loop:
		return errors.New("a redirect has either to or loop")
	case s.Every != 0 && s.Payload != Drip && s.Fault != DripHeaders:
		return errors.New("every needs drip or drip-headers")
	case s.Cap != 0 && !s.generated():
		return errors.New("cap needs a generated body")
	case strings.ContainsFunc(s.To+s.RetryAfter, unicode.IsControl):
		return errors.New("a header cannot hold a control character")
	}
	for name, values := range s.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%.80q is not a header name", name)
		}
		if strings.EqualFold(name, "Content-Length") || strings.EqualFold(name, "Transfer-Encoding") {
			return fmt.Errorf("%s follows from the body; truncate declares a wrong length", name)
		}
		if strings.ContainsAny(strings.Join(values, ""), "\r\n\x00") {
			return fmt.Errorf("the header %s holds a line break or NUL", name)
		}
	}
	return nil
}

// String spells the step as ParseScript reads it.
func (s Step) String() string {
	text := string(s.Fault)
	if text == "" {
		text = strconv.Itoa(s.status())
	}
	if s.Times > 0 {
		text += "x" + strconv.Itoa(s.Times)
	}
	if s.RetryAfter != "" {
		name := ":retry-after="
		if _, err := strconv.ParseUint(s.RetryAfter, 10, 31); err != nil {
			name = ":retry-after-raw="
		} else if s.RetryAfterDate {
			name = ":retry-after-date="
		}
		text += name + s.RetryAfter
	}
	if s.Delay > 0 {
		text += ":delay=" + s.Delay.String()
	}
	if s.Payload != "" {
		text += ":" + string(s.Payload)
	}
	if s.Size > 0 {
		if s.Payload != Gzip {
			text += ":size"
		}
		text += "=" + formatSize(s.Size)
	}
	if s.Every > 0 {
		text += ":every=" + s.Every.String()
	}
	if s.Cap > 0 {
		text += ":cap=" + formatSize(s.Cap)
	}
	if s.Disconnect {
		text += ":disconnect"
	}
	if s.Loop {
		text += ":loop"
	}
	if strings.HasPrefix(s.To, "/") && !strings.ContainsAny(s.To, ",:") && s.To == strings.TrimSpace(s.To) {
		text += ":to=" + s.To
	} else if s.To != "" {
		text += ":to=" + strings.ReplaceAll(url.PathEscape(s.To), ":", "%3A")
	}
	return text
}
